"""What a worker needs to know about the task that it has claimed."""

from sqlalchemy import bindparam, exists, select

from tunery.primitives import wire
from tunery.proto.dispatch_pb2 import Assignment, Lease
from tunery.proto.problems_pb2 import Problem
from tunery.proto.results_pb2 import Target, Winner
from tunery.store import trials, winners
from tunery.store.database import Database
from tunery.store.leases import Claim
from tunery.store.tables import attempts, problems, results, targets, tasks

_SIMILAR_WINNERS = 6
_KNOWN_TRIALS = 5000
_KNOWN_BYTES = 3 << 20

_BASICS = select(
    select(problems.c.message).where(problems.c.key == bindparam("key")).scalar_subquery(),
    select(targets.c.message).where(targets.c.name == bindparam("target")).scalar_subquery(),
    exists().where(results.c.key == bindparam("key")),
    exists().where(tasks.c.key == bindparam("key"), attempts.c.task_id == tasks.c.id, attempts.c.trials > 0),
)


def assignment_of(database: Database, claim: Claim) -> Assignment:
    with database.read() as connection:
        problem_message, target_message, has_results, has_trials = connection.execute(_BASICS, claim._asdict()).one()
    assignment = Assignment(
        lease=Lease(task_id=claim.task_id, attempt=claim.attempt),
        problem=Problem.FromString(problem_message),
        target=Target.FromString(target_message),
        seconds=claim.seconds,
        force=claim.force,
    )
    problem, target = wire.problem_from_proto(assignment.problem), wire.target_from_proto(assignment.target)
    if has_results and (by_build := winners.find(database, [claim.key], target).get(claim.key)):
        incumbent = Winner.FromString(by_build.get(claim.build) or next(iter(by_build.values())))
        assignment.incumbent.CopyFrom(incumbent.choice)
        if claim.build in by_build and not claim.force and incumbent.seconds < claim.seconds:
            assignment.seconds -= incumbent.seconds
    similar = winners.nearest(database, problem, target, claim.build, _SIMILAR_WINNERS)
    assignment.similar.extend(winner.choice for winner in similar)
    if has_trials:
        own, others = trials.known(database, claim, _KNOWN_TRIALS, _KNOWN_BYTES)
        assignment.own_trials.extend(own)
        assignment.other_trials.extend(others)
    return assignment
