"""Tasks for users' own kernels. No job wants one: it lasts while the caller that claimed it is measuring."""

import uuid
from typing import NamedTuple

from sqlalchemy import Connection, exists, insert, select, update

from tunery.primitives import wire
from tunery.primitives.builds import Build
from tunery.primitives.problem import Problem
from tunery.primitives.target import Target
from tunery.proto.results_pb2 import Winner, Worker
from tunery.store import history, jobs
from tunery.store.catalog import Catalog
from tunery.store.database import Database
from tunery.store.leases import Claim
from tunery.store.sql import NOW, insert_one
from tunery.store.tables import CANCELLED, QUEUED, RUNNING, attempts, tasks, workers
from tunery.store.workers import STOPPED, is_users

_IS_UNHELD = (tasks.c.state == QUEUED) & is_users(tasks.c.build)
_CANCEL_UNHELD = update(tasks).where(_IS_UNHELD).values(state=CANCELLED, ended_at=NOW)


class Caller(NamedTuple):
    problem: Problem
    target: Target
    build: Build
    seconds: float
    host: str
    name: str
    server: str | None  # the private one that it belongs to
    force: bool = False


def claim(database: Database, caller: Caller, lease_seconds: float) -> Winner | Claim | None:
    """The winner, or else the task of finding it. None while another caller has that."""
    with database.read() as connection:
        if (winner := _winner(connection, caller)) or _is_taken(connection, caller):
            return winner
    catalog = Catalog([caller.problem], [caller.target], [caller.build.toolchain])
    with database.write() as connection:
        if (winner := _winner(connection, caller)) or _is_taken(connection, caller):
            return winner
        catalog.store(connection)
        connection.execute(_CANCEL_UNHELD)
        return _begin(connection, caller, lease_seconds)


def is_users_task(database: Database, task_id: int) -> bool:
    with database.read() as connection:
        return bool(connection.scalar(select(exists().where(tasks.c.id == task_id, is_users(tasks.c.build)))))


def cancel_unheld(database: Database) -> None:
    """Ends the tasks whose callers are gone. The next to ask starts from their trials."""
    with database.read() as connection:
        found = connection.scalar(select(exists().where(_IS_UNHELD)))
    if found:
        with database.write() as connection:
            connection.execute(_CANCEL_UNHELD)


def _winner(connection: Connection, caller: Caller) -> Winner | None:
    """A disturbed one will do, or callers that start together would each measure, and disagree."""
    if caller.force:
        return None
    key = caller.problem.key
    rounds = history.rounds_of(connection, [key], caller.target.name, "")[key]
    had_budget = any(each.build == caller.build.name and each.seconds >= caller.seconds for each in rounds)
    standing = history.standing(rounds, caller.build)
    return Winner.FromString(standing.message) if standing and had_budget else None


def _is_taken(connection: Connection, caller: Caller) -> bool:
    same = (tasks.c.key == caller.problem.key) & (tasks.c.target == caller.target.name)
    return bool(connection.scalar(select(exists().where(same, tasks.c.state == RUNNING))))


def _begin(connection: Connection, caller: Caller, lease_seconds: float) -> Claim:
    """Trials and results name their worker, so the caller is stored as one: one that never was live."""
    key, target, worker_id = caller.problem.key, caller.target, uuid.uuid4().hex
    place = {"hardware": target.hardware.name, "threads": target.threads, "build": caller.build.name}
    who = {"id": worker_id, "name": caller.name, "host": caller.host}
    message = Worker(id=worker_id, toolchain=wire.build_to_proto(caller.build)).SerializeToString()
    times = dict.fromkeys(("started_at", "seen_at", "lost_at"), NOW)
    connection.execute(
        insert(workers).values(state=STOPPED, server=caller.server, message=message, **who, **place, **times)
    )
    held = {"state": RUNNING, "attempt": 1, "worker_id": worker_id, "lease_ends_at": NOW + lease_seconds}
    work = {"key": key, "target": target.name, "seconds": caller.seconds, "force": caller.force}
    task_id = insert_one(connection, insert(tasks).values(priority=jobs.INTERACTIVE, **work, **place, **held))
    connection.execute(insert(attempts).values(task_id=task_id, attempt=1, worker_id=worker_id, started_at=NOW))
    return Claim(task_id, 1, key, target.name, caller.seconds, caller.force, "", caller.host, caller.build)
