"""Hands tasks to workers for a short while, and takes them back from those that fall silent."""

import contextlib
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, case, exists, insert, literal_column, or_, select, update
from sqlalchemy.exc import IntegrityError

from tunery.primitives.builds import Build
from tunery.proto.dispatch_pb2 import Lease
from tunery.store import jobs as job_store
from tunery.store.database import Database
from tunery.store.errors import NotFound
from tunery.store.sql import NOW, Row
from tunery.store.tables import FAILED, IS_WANTED, QUEUED, RUNNING, attempts, entries, jobs, offers, tasks, workers
from tunery.store.workers import IN_FLEET, IS_LIVE, LIVE, STOPPED, build_in, is_users

MAX_TRIES = 5
_FRESH = 0.9  # a lease with this share left, as at an attempt's first heartbeat, is not worth a write

IS_HELD = (tasks.c.id == bindparam("task")) & (tasks.c.attempt == bindparam("try")) & (tasks.c.state == RUNNING)
UNHELD = {"worker_id": None, "lease_ends_at": None}

_ASKER, _HOLDING = workers.alias("asker"), tasks.alias("holding")
_WANTING = (entries.c.task_id == tasks.c.id) & IS_WANTED
_FOR_ITS_SERVER = exists().where(_WANTING, jobs.c.id == entries.c.job_id, jobs.c.server == _ASKER.c.server)
_HAS_WORKER_OF_ITS_BUILD = exists().where(
    IS_LIVE,
    IN_FLEET,
    workers.c.hardware == tasks.c.hardware,
    workers.c.threads >= tasks.c.threads,
    workers.c.build == tasks.c.build,
)
_IS_OFFERED = exists().where(offers.c.name == tasks.c.offer, offers.c.worker_id == _ASKER.c.id)
_NEXT_TASK = (
    select(tasks.c.id)
    .where(
        _ASKER.c.state == LIVE,
        tasks.c.state == QUEUED,
        tasks.c.hardware == _ASKER.c.hardware,
        tasks.c.threads <= _ASKER.c.threads,
        ~is_users(tasks.c.build),
        _ASKER.c.lists_solvers | (tasks.c.only_solvers == ""),
        case(
            (_ASKER.c.server.is_not(None), _FOR_ITS_SERVER.correlate(tasks, _ASKER)),
            (tasks.c.offer != "", _IS_OFFERED.correlate(tasks, _ASKER)),
            else_=(tasks.c.build == _ASKER.c.build) | ~_HAS_WORKER_OF_ITS_BUILD,
        ),
    )
    .order_by(tasks.c.priority.desc(), tasks.c.id)
    .limit(literal_column("1"))
    .correlate(_ASKER)
)
_WORKER = (
    select(_ASKER.c.host, _ASKER.c.message, _HOLDING.c.id.label("held"), _NEXT_TASK.scalar_subquery().label("next"))
    .select_from(_ASKER.outerjoin(_HOLDING, _HOLDING.c.worker_id == _ASKER.c.id))
    .where(_ASKER.c.id == bindparam("worker"))
)
_LOCK_NEXT_TASK = (
    select(_NEXT_TASK.with_for_update(skip_locked=True, key_share=True, of=tasks).scalar_subquery())
    .select_from(_ASKER)
    .where(_ASKER.c.id == bindparam("worker"), ~exists().where(_HOLDING.c.worker_id == _ASKER.c.id))
)
_LEASE_END = NOW + bindparam("lease_seconds")
_TAKE = (
    update(tasks)
    .where(tasks.c.id == bindparam("task"))
    .values(
        state=RUNNING,
        attempt=tasks.c.attempt + 1,
        worker_id=bindparam("worker"),
        lease_ends_at=_LEASE_END,
        seconds=select(entries.c.seconds).where(_WANTING).order_by(entries.c.seconds.desc()).limit(1).scalar_subquery(),
        force=exists().where(_WANTING, entries.c.force),
    )
)
_TAKEN = select(*tasks.c["id", "attempt", "key", "target", "seconds", "force", "only_solvers"]).where(
    tasks.c.id == bindparam("task")
)
_BEGIN_ATTEMPT = insert(attempts).values(started_at=NOW)
_RENEW = update(tasks).where(IS_HELD).values(lease_ends_at=_LEASE_END)
_TIME_LEFT = select(tasks.c.lease_ends_at - NOW).where(IS_HELD)


class Claim(NamedTuple):
    task_id: int
    attempt: int
    key: str
    target: str
    seconds: float  # the whole budget, with what earlier tasks spent
    force: bool
    only_solvers: str
    host: str
    build: Build


def lease_parameters(lease: Lease) -> dict[str, Any]:
    return {"task": lease.task_id, "try": lease.attempt}


def claim(database: Database, worker_id: str, lease_seconds: float) -> Claim | None:
    """The most urgent, then the oldest task that the worker can serve. One that it still holds counts as lost."""
    with database.read() as connection:
        worker = connection.execute(_WORKER, {"worker": worker_id}).first()
    if worker is None:
        raise NotFound(f"the worker {worker_id} has not announced itself")
    if worker.held:
        with database.write() as connection:
            _take_back(connection, tasks.c.worker_id == worker_id, "asked for another task without finishing it")
    elif not worker.next:
        return None
    # Of two claims by one worker at once, the unique index on `worker_id` lets one through.
    with contextlib.suppress(IntegrityError):
        if task := database.change(lambda connection: _take_next(connection, worker_id, lease_seconds)):
            return Claim._make((*task, worker.host, build_in(worker.message)))
    return None


def _take_next(connection: Connection, worker_id: str, lease_seconds: float) -> Row | None:
    if not (task_id := connection.scalar(_LOCK_NEXT_TASK, {"worker": worker_id})):
        return None
    connection.execute(_TAKE, {"task": task_id, "worker": worker_id, "lease_seconds": lease_seconds})
    task = connection.execute(_TAKEN, {"task": task_id}).one()
    connection.execute(_BEGIN_ATTEMPT, {"task_id": task_id, "attempt": task.attempt, "worker_id": worker_id})
    return task


def renew(database: Database, lease: Lease, lease_seconds: float) -> bool:
    """Whether the attempt is still the current one."""
    with database.read() as connection:
        left = connection.scalar(_TIME_LEFT, lease_parameters(lease))
    if left is None or left > _FRESH * lease_seconds:
        return left is not None
    return bool(database.change_rows(_RENEW, {**lease_parameters(lease), "lease_seconds": lease_seconds}))


def is_held(connection: Connection, lease: Lease) -> bool:
    return connection.scalar(_TIME_LEFT, lease_parameters(lease)) is not None


def abandon(database: Database, lease: Lease) -> bool:
    """For a worker that went away without a word. Returns whether it still held the task."""
    held = (tasks.c.id == lease.task_id) & (tasks.c.attempt == lease.attempt)
    with database.read() as connection:
        if not is_held(connection, lease):
            return False
    with database.write() as connection:
        return bool(_take_back(connection, held, "died or lost its connection"))


def release_all(database: Database, worker_id: str) -> bool:
    """For a worker that has left in good order, perhaps just as it was given a task. Returns whether it had one."""
    with database.write() as connection:
        freed = update(tasks).where(tasks.c.worker_id == worker_id).values(state=QUEUED, **UNHELD)
        return bool(connection.execute(freed).rowcount)


def expire(database: Database) -> list[int]:
    """Takes back the tasks whose leases have ended, and returns their ids."""
    expired = (tasks.c.state == RUNNING) & (tasks.c.lease_ends_at < NOW)
    with database.read() as connection:
        if not connection.scalar(select(exists().where(expired))):
            return []
    with database.write() as connection:
        return _take_back(connection, expired, "stopped answering")


def private_servers(database: Database) -> set[str]:
    """Those that have a job or a worker that has not ended."""
    of_jobs = select(jobs.c.server).where(jobs.c.outcome.is_(None), jobs.c.server.is_not(None))
    running = select(tasks.c.worker_id).where(tasks.c.state == RUNNING)
    active = or_((workers.c.lost_at > NOW) & (workers.c.state != STOPPED), workers.c.id.in_(running))
    with database.read() as connection:
        return set(connection.scalars(of_jobs.union(select(workers.c.server).where(active, ~IN_FLEET))))


def retire_servers(database: Database, servers: Collection[str]) -> None:
    """Cancels the jobs of private servers that are gone, and frees the tasks that their workers held for others."""
    theirs = workers.c.server.in_(servers)
    with database.write() as connection:
        job_store.cancel_where(connection, jobs.c.server.in_(servers))
        held = tasks.c.worker_id.in_(select(workers.c.id).where(theirs))
        connection.execute(update(tasks).where(held).values(state=QUEUED, **UNHELD))
        connection.execute(update(workers).where(theirs).values(state=STOPPED))


def _take_back(connection: Connection, which: ColumnElement[bool], what_happened: str) -> list[int]:
    lost = connection.execute(select(tasks.c.id, tasks.c.losses, workers.c.name).join(workers).where(which)).all()
    for task_id, losses, worker in lost:
        connection.execute(update(tasks).where(tasks.c.id == task_id).values(state=QUEUED, losses=losses + 1, **UNHELD))
        if losses + 1 >= MAX_TRIES:
            fail(connection, task_id, f"given up after {MAX_TRIES} tries; the last worker, {worker}, {what_happened}")
    return [task.id for task in lost]


def fail(connection: Connection, task_id: int, reason: str) -> None:
    ended = {"state": FAILED, "failure": reason, "ended_at": NOW, **UNHELD}
    connection.execute(update(tasks).where(tasks.c.id == task_id).values(ended))
    waiting = (entries.c.task_id == task_id) & IS_WANTED
    job_ids = connection.scalars(select(entries.c.job_id).where(waiting)).all()
    connection.execute(update(entries).where(waiting).values(outcome=FAILED))
    job_store.settle(connection, job_ids)
