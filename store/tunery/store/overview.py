"""Counts for each target: what is tuned, what is missing and what is waiting."""

import collections
from typing import Any, NamedTuple

from sqlalchemy import case, distinct, exists, func, select

from tunery.primitives.builds import Build
from tunery.proto.results_pb2 import Target, Toolchain
from tunery.proto.tuning_pb2 import Overview
from tunery.store import workers
from tunery.store.database import Database
from tunery.store.results import is_current
from tunery.store.tables import IS_WINNER, QUEUED, RUNNING, misses, results, targets, tasks, toolchains

_OPEN_TASKS = (
    select(tasks.c.target, tasks.c.state, func.count())
    .where(tasks.c.state.in_((QUEUED, RUNNING)))
    .group_by(tasks.c.target, tasks.c.state)
)


class Backlog(NamedTuple):
    """The live workers of one class and thread count, and the most urgent tasks that they could claim."""

    hardware: str
    threads: int
    workers: int
    task_ids: list[int]


def overview(
    database: Database, asked_build: Build | None = None, server: str | None = None, skip_counts: bool = False
) -> Overview:
    counts = {} if skip_counts else _counts(database, asked_build, bool(server))
    with database.read() as connection:
        fleet = workers.live(connection, server)
        found = Overview()
        for row in connection.execute(select(targets).order_by(targets.c.name)):
            serving = len(workers.serving(fleet, row.hardware, row.threads))
            found.targets.add(target=Target.FromString(row.message), workers=serving, **counts.get(row.name, {}))
        used = select(toolchains.c.message).where(exists().where(results.c.build == toolchains.c.build))
        found.toolchains.extend(map(Toolchain.FromString, connection.scalars(used.order_by(toolchains.c.name))))
    return found


def _counts(database: Database, asked_build: Build | None, private: bool) -> dict[str, dict[str, Any]]:
    counts: dict[str, dict[str, Any]] = collections.defaultdict(dict)
    for (name, state), count in open_tasks(database).items():
        counts[name][state] = count
    with database.read() as connection:
        current_key = case((is_current(connection, asked_build, private), results.c.key))
        won = select(results.c.target, func.count(distinct(results.c.key)), func.count(distinct(current_key)))
        for name, keys, tuned in connection.execute(won.where(IS_WINNER).group_by(results.c.target)):
            counts[name] |= {"tuned": tuned, "stale": keys - tuned}
        for name, count in connection.execute(select(misses.c.target, func.count()).group_by(misses.c.target)):
            counts[name]["missed"] = count
    return counts


def open_tasks(database: Database) -> dict[tuple[str, str], int]:
    """How many there are for each target's name and state."""
    with database.read() as connection:
        return {(target, state): count for target, state, count in connection.execute(_OPEN_TASKS)}


def has_queued_tasks(database: Database) -> bool:
    with database.read() as connection:
        return connection.scalar(select(tasks.c.id).where(tasks.c.state == QUEUED).limit(1)) is not None


def backlogs(database: Database, per_worker: int) -> list[Backlog]:
    urgent = select(tasks.c.id).where(tasks.c.state == QUEUED).order_by(tasks.c.priority.desc(), tasks.c.id)
    found = []
    with database.read() as connection:
        groups = [(worker.hardware, worker.threads) for worker in workers.live(connection)]
        for hardware, threads in dict.fromkeys(groups):
            count = groups.count((hardware, threads))
            fitting = urgent.where(tasks.c.hardware == hardware, tasks.c.threads <= threads).limit(count * per_worker)
            found.append(Backlog(hardware, threads, count, list(connection.scalars(fitting))))
    return found
