"""What a worker needs to know about the task that it has claimed."""

from sqlalchemy import bindparam, exists, select

from tunery.primitives import wire
from tunery.proto.dispatch_pb2 import Assignment, Lease
from tunery.proto.problems_pb2 import Problem
from tunery.proto.results_pb2 import Target, Winner
from tunery.store import history, trials, winners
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
        by_key = history.rounds_of(connection, [claim.key], claim.target, claim.only_solvers) if has_results else {}
    assignment = Assignment(
        lease=Lease(task_id=claim.task_id, attempt=claim.attempt),
        problem=Problem.FromString(problem_message),
        target=Target.FromString(target_message),
        seconds=claim.seconds,
        force=claim.force,
        solvers=claim.only_solvers.splitlines(),
    )
    problem, target = wire.problem_from_proto(assignment.problem), wire.target_from_proto(assignment.target)
    _add_history(assignment, claim, by_key.get(claim.key, []))
    similar = winners.nearest(database, problem, target, claim.build, _SIMILAR_WINNERS)
    assignment.similar.extend(winner.choice for winner in similar)
    if has_trials:
        own, others = trials.known(database, claim, _KNOWN_TRIALS, _KNOWN_BYTES)
        assignment.own_trials.extend(own)
        assignment.other_trials.extend(others)
    return assignment


def _add_history(assignment: Assignment, claim: Claim, rounds: list[history.Round]) -> None:
    """A disturbed winner was never proved: it is a hint, not an incumbent, and its budget counts as unspent."""
    standing = history.standing(rounds, claim.build)
    if standing and standing.disturbed:
        assignment.similar.append(Winner.FromString(standing.message).choice)
    incumbent = standing if standing and not standing.disturbed else history.latest_sound(rounds)
    if incumbent is None:
        return
    winner = Winner.FromString(incumbent.message)
    assignment.incumbent.CopyFrom(winner.choice)
    if claim.force:
        return
    if incumbent is standing:
        if incumbent.seconds < claim.seconds:
            assignment.seconds -= incumbent.seconds
    elif incumbent.seconds >= claim.seconds and not claim.only_solvers:
        assignment.doubted.CopyFrom(winner)
        assignment.doubted_id = incumbent.id
