"""The three ways in which a worker ends an attempt. Each says whether it was accepted, also when it is repeated."""

from sqlalchemy import Connection, bindparam, exists, insert, select, update

from tunery.proto.dispatch_pb2 import Lease
from tunery.proto.results_pb2 import Winner, Worker
from tunery.store import jobs, leases, trials, winners
from tunery.store.database import Database
from tunery.store.errors import Conflict
from tunery.store.leases import IS_HELD, UNHELD, lease_parameters
from tunery.store.similarity import Place
from tunery.store.sql import NOW, Row, insert_one
from tunery.store.tables import (
    DONE,
    FAILED,
    IS_WANTED,
    IS_WINNER,
    QUEUED,
    entries,
    misses,
    problems,
    results,
    tasks,
    workers,
)

_SPENT_BEFORE = select(results.c.seconds).where(
    IS_WINNER, results.c.key == tasks.c.key, results.c.target == tasks.c.target, results.c.build == workers.c.build
)
_HELD_TASK = (
    select(
        *tasks.c["id", "key", "target", "hardware", "threads", "build", "seconds", "force"],
        *problems.c["flops", *Place._fields],
        *workers.c["name", "message"],
        _SPENT_BEFORE.scalar_subquery().label("spent_before"),
        exists().where(misses.c.key == tasks.c.key, misses.c.target == tasks.c.target).label("missed"),
        NOW.label("now"),
    )
    .select_from(tasks.join(problems).join(workers))
    .where(IS_HELD)
    .with_for_update(key_share=True, of=tasks)
)
_END_TASK = update(tasks).where(IS_HELD).values(state=DONE, ended_at=NOW, **UNHELD)
_WAITING = (entries.c.task_id == bindparam("task")) & IS_WANTED
_SATISFY = (
    update(entries)
    .where(_WAITING, entries.c.seconds <= bindparam("spent"), ~entries.c.force | bindparam("forced"))
    .values(outcome=DONE, result_id=bindparam("result"))
)
_WAITING_JOBS = select(entries.c.job_id).where(_WAITING)


def finish(database: Database, lease: Lease, winner: Winner) -> bool:
    """Stores the task's end and its winner together. Raises Conflict unless the winner was a correct trial."""
    with database.read() as connection:
        if not trials.was_correct(connection, lease.task_id, winner.choice) and leases.is_held(connection, lease):
            raise Conflict("the winner is not among this task's correct trials")
    with database.write(shared=True) as connection:
        task = connection.execute(_HELD_TASK, lease_parameters(lease)).first()
        if task is None:
            return _has_ended(connection, lease, DONE)
        stamped = _with_provenance(winner, task)
        row = winners.result_row(task._mapping, task.target, task.hardware, stamped)
        if task.spent_before is not None or task.missed:
            winners.make_way(connection, [row])
        result_id = insert_one(connection, insert(results), row | {"task_id": task.id})
        connection.execute(_END_TASK, lease_parameters(lease))
        outcome = {"task": task.id, "spent": stamped.seconds, "forced": task.force, "result": result_id}
        waiting = connection.scalars(_WAITING_JOBS, {"task": task.id}).all()
        if connection.execute(_SATISFY, outcome).rowcount < len(waiting):
            _follow_up(connection, task)
        if database.path:
            jobs.settle(connection, waiting)
            return True
    # Where endings run beside each other, a job's last two tasks could each see the other as open before the commit.
    with database.write_aside() as connection:
        jobs.settle(connection, waiting)
    return True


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


def _with_provenance(winner: Winner, task: Row) -> Winner:
    stamped = Winner()
    stamped.CopyFrom(winner)
    stamped.seconds = max(task.seconds, task.spent_before or 0)
    stamped.toolchain.CopyFrom(Worker.FromString(task.message).toolchain)
    stamped.worker = task.name
    stamped.measured_at.FromMicroseconds(round(task.now * 1e6))
    return stamped


def _follow_up(connection: Connection, task: Row) -> None:
    """Jobs that joined while it ran, and asked for more than it was claimed with, move to a new task."""
    same = {name: getattr(task, name) for name in ("key", "target", "hardware", "threads", "build")}
    new = insert(tasks).values(state=QUEUED, priority=jobs.highest_priority(task.id), **same)
    new_id = insert_one(connection, new)
    connection.execute(update(entries).where(_WAITING).values(task_id=new_id), {"task": task.id})
