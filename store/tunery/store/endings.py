"""The ways in which a worker ends an attempt. Each says whether it was accepted, also when it is repeated."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, exists, func, insert, select, update

from tunery.primitives import wire
from tunery.primitives.builds import Build
from tunery.proto.dispatch_pb2 import Lease
from tunery.proto.results_pb2 import TRIAL_STATUS_CORRECT, Trial, Winner
from tunery.store import history, jobs, leases, trials, winners
from tunery.store.database import Database
from tunery.store.errors import Conflict
from tunery.store.leases import IS_HELD, UNHELD, lease_parameters
from tunery.store.similarity import Place
from tunery.store.sql import NOW, Row, insert_one
from tunery.store.tables import (
    DONE,
    FAILED,
    IS_WANTED,
    QUEUED,
    attempts,
    entries,
    misses,
    problems,
    results,
    tasks,
    workers,
)
from tunery.store.workers import build_in

_HELD_TASK = (
    select(
        *tasks.c["id", "key", "target", "hardware", "threads", "build", "only_solvers", "offer", "seconds", "force"],
        *problems.c["op", "flops", *Place._fields],
        *workers.c["name", "message"],
        exists().where(results.c.key == tasks.c.key, results.c.target == tasks.c.target).label("has_results"),
        exists().where(misses.c.key == tasks.c.key, misses.c.target == tasks.c.target).label("missed"),
        NOW.label("now"),
    )
    .select_from(tasks.join(problems).join(workers))
    .where(IS_HELD)
    .with_for_update(key_share=True, of=tasks)
)
_OF_THE_WORK = ("key", "target", "hardware", "threads", "build", "only_solvers", "offer")
_ADD_RESULT = insert(results)
_END_TASK = update(tasks).where(IS_HELD).values(state=DONE, ended_at=NOW, **UNHELD)
_WAITING = (entries.c.task_id == bindparam("task")) & IS_WANTED
_SATISFY = (
    update(entries)
    .where(_WAITING, entries.c.seconds <= bindparam("spent"), ~entries.c.force | bindparam("forced"))
    .values(outcome=DONE, result_id=bindparam("result"))
)
_WAITING_JOBS = select(entries.c.job_id).where(_WAITING)


class _Answered(NamedTuple):
    result_id: int
    seconds: float  # the budget that counts as spent
    moved: Mapping[str, object] = {}  # columns that change in the entries that it answers


def finish(database: Database, lease: Lease, winner: Winner, just_stored: Sequence[Trial] = ()) -> bool:
    """Stores the task's end and its winner together. Raises Conflict unless the winner was a correct trial.

    It is usually among the trials that were `just_stored`, which spares reading the others.
    """
    if not any(trial.status == TRIAL_STATUS_CORRECT and trial.choice == winner.choice for trial in just_stored):
        with database.read() as connection:
            if not trials.was_correct(connection, lease.task_id, winner.choice) and leases.is_held(connection, lease):
                raise Conflict("the winner is not among this task's correct trials")
    return _end_with(database, lease, lambda connection, task: _store(connection, task, winner))


def uphold(database: Database, lease: Lease, result_id: int) -> bool:
    """The worker found that no solver which changed applies to the problem, so its earlier winner is current again."""
    return _end_with(database, lease, lambda connection, task: _renew_edition(connection, task, result_id))


def refer(database: Database, lease: Lease, key: str, build: Build) -> bool:
    """The worker called an offered kernel, whose winner was stored under its own key as any caller's is."""
    return _end_with(database, lease, lambda connection, task: _refer(connection, task, key, build))


def fail(database: Database, lease: Lease, reason: str) -> bool:
    with database.write() as connection:
        if not leases.is_held(connection, lease):
            return _has_ended(connection, lease, FAILED)
        leases.fail(connection, lease.task_id, reason)
    return True


def release(database: Database, lease: Lease) -> bool:
    """Puts the task back without counting a try."""
    with database.write() as connection:
        connection.execute(update(tasks).where(IS_HELD).values(state=QUEUED, **UNHELD), lease_parameters(lease))
        return _has_ended(connection, lease, QUEUED)


def _has_ended(connection: Connection, lease: Lease, state: str) -> bool:
    same = exists().where(tasks.c.id == lease.task_id, tasks.c.attempt == lease.attempt, tasks.c.state == state)
    return bool(connection.scalar(select(same)))


def _end_with(database: Database, lease: Lease, answer: Callable[[Connection, Row], _Answered]) -> bool:
    def end(connection: Connection) -> Sequence[int] | None:
        task = connection.execute(_HELD_TASK, lease_parameters(lease)).first()
        return None if task is None else _end(connection, lease, task, answer(connection, task))

    if (waiting := database.change(end)) is None:
        with database.read() as connection:
            return _has_ended(connection, lease, DONE)
    # Where endings run beside each other, a job's last two tasks could each see the other as open before the commit.
    jobs.settle_finished(database, waiting)
    return True


def _renew_edition(connection: Connection, task: Row, result_id: int) -> _Answered:
    rounds = history.rounds_of(connection, [task.key], task.target, task.only_solvers)[task.key]
    upheld = next((each for each in rounds if each.id == result_id and not each.disturbed), None)
    edition = build_in(task.message).editions.get(task.op)
    if upheld is None or edition is None or task.force or upheld.seconds < task.seconds:
        raise Conflict(f"result {result_id} cannot stand for this task")
    connection.execute(update(results).where(results.c.id == result_id).values(edition=edition))
    return _Answered(result_id, upheld.seconds)


def _refer(connection: Connection, task: Row, key: str, build: Build) -> _Answered:
    winner = history.standing(history.rounds_of(connection, [key], task.target, "")[key], build)
    if winner is None or not task.offer:
        raise Conflict(f"no winner of {key} on {task.target} can stand for this task")
    began = select(func.min(attempts.c.started_at)).where(attempts.c.task_id == task.id).scalar_subquery()
    measured_by = connection.scalar(
        select(results.c.task_id).where(results.c.id == winner.id, results.c.measured_at >= began)
    )
    return _Answered(winner.id, task.seconds, {"key": key, "task_id": measured_by})


def _store(connection: Connection, task: Row, winner: Winner) -> _Answered:
    """A sound winner stays if this round was disturbed."""
    build = build_in(task.message)
    by_key = history.rounds_of(connection, [task.key], task.target, task.only_solvers) if task.has_results else {}
    standing = history.standing(by_key.get(task.key, []), build)
    sound = standing if standing and not standing.disturbed else None
    spent = max(task.seconds, sound.seconds if sound else 0)
    kept = sound if winner.disturbed else None
    stamped = _with_provenance(winner, task, build, task.seconds if kept else spent)
    row = winners.result_row(task._mapping, task.target, task.hardware, stamped)
    if task.only_solvers:  # so that the same request finds it again
        row["edition"] = build.editions.get(task.op, "")
    row |= {"task_id": task.id, "only_solvers": task.only_solvers, "superseded": bool(kept or task.only_solvers)}
    if not row["superseded"] and (task.has_results or task.missed):
        winners.make_way(connection, [row])
    result_id = insert_one(connection, _ADD_RESULT, row)
    return _Answered(kept.id if kept else result_id, spent)


def _with_provenance(winner: Winner, task: Row, build: Build, seconds: float) -> Winner:
    stamped = Winner()
    stamped.CopyFrom(winner)
    stamped.seconds = seconds
    stamped.toolchain.CopyFrom(wire.toolchain_to_proto(build.toolchain))
    stamped.worker = task.name
    stamped.measured_at.FromMicroseconds(round(task.now * 1e6))
    only = task.only_solvers.splitlines()
    stamped.restricted = bool(only)
    stamped.solvers.clear()
    for solver, revision in build.lineups.get(task.op, {}).items():
        if solver in only or not only:
            stamped.solvers[solver] = revision
    return stamped


def _end(connection: Connection, lease: Lease, task: Row, answered: _Answered) -> Sequence[int]:
    """Returns the ids of the jobs that waited for the task."""
    connection.execute(_END_TASK, lease_parameters(lease))
    waiting = connection.scalars(_WAITING_JOBS, {"task": task.id}).all()
    outcome = {"task": task.id, "spent": answered.seconds, "forced": task.force, "result": answered.result_id}
    satisfy = _SATISFY.values(answered.moved) if answered.moved else _SATISFY
    if connection.execute(satisfy, outcome).rowcount < len(waiting):
        _follow_up(connection, task)
    return waiting


def _follow_up(connection: Connection, task: Row) -> None:
    """Jobs that joined while it ran, and asked for more than it was claimed with, move to a new task."""
    same = {name: getattr(task, name) for name in _OF_THE_WORK}
    new = insert(tasks).values(state=QUEUED, priority=jobs.highest_priority(task.id), **same)
    new_id = insert_one(connection, new)
    connection.execute(update(entries).where(_WAITING).values(task_id=new_id), {"task": task.id})
