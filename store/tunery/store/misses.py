"""Lookups that found no winner, and the background jobs that they start."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, select

from tunery.primitives.builds import Build
from tunery.primitives.problem import Problem
from tunery.primitives.target import Target
from tunery.proto import problems_pb2, results_pb2, tuning_pb2
from tunery.store import jobs
from tunery.store.catalog import Catalog, in_classes
from tunery.store.database import Database
from tunery.store.paging import Page
from tunery.store.sql import NOW, timestamp, upsert
from tunery.store.tables import DONE, IS_WINNER, misses, problems, results, targets, tasks

JOB_NAME = "misses"
# After a task has failed or was cancelled, misses leave its problem alone for this long.
_RESPITE_SECONDS = 3600


@dataclass
class Missed:
    problem: Problem
    target: Target
    lookups: int = 0
    tune_for: tuple[str, Build] | None = None  # the owner and build of a lookup that asked for tuning


def record(database: Database, missed: Sequence[Missed], seconds: float, quota: int) -> int:
    """Counts misses of distinct keys and targets. Returns how many tasks they queued, within each owner's `quota`."""
    catalog = Catalog((each.problem for each in missed), (each.target for each in missed))
    with database.write() as connection:
        won = select(results.c.key, results.c.target).where(IS_WINNER, results.c.key.in_(catalog.problems))
        answered = {(key, target) for key, target in connection.execute(won)}
        missed = [each for each in missed if (each.problem.key, each.target.name) not in answered]
        if not missed:
            return 0
        catalog.store(connection)
        new = upsert(connection, misses).values(last_at=NOW)
        added = {"lookups": misses.c.lookups + new.excluded.lookups, "last_at": NOW}
        rows = [{"key": each.problem.key, "target": each.target.name, "lookups": each.lookups} for each in missed]
        connection.execute(new.on_conflict_do_update(index_elements=misses.primary_key.columns, set_=added), rows)
        return _queue(connection, missed, seconds, quota)


def _queue(connection: Connection, missed: Sequence[Missed], seconds: float, quota: int) -> int:
    recent = tasks.c.ended_at.is_(None) | ((tasks.c.ended_at > NOW - _RESPITE_SECONDS) & (tasks.c.state != DONE))
    keys = {each.problem.key for each in missed if each.tune_for}
    tried = select(tasks.c.key, tasks.c.target).where(tasks.c.key.in_(keys), tasks.c.only_solvers == "", recent)
    taken = {(key, target) for key, target in connection.execute(tried)}
    by_asker = collections.defaultdict(list)
    for each in missed:
        if each.tune_for and (each.problem.key, each.target.name) not in taken:
            by_asker[each.tune_for].append(each)
    queued = 0
    for (owner, build), asked in by_asker.items():
        room = max(0, quota - jobs.count_waiting(connection, owner))
        wanted = [jobs.Wanted(each.problem, each.target, seconds, item) for item, each in enumerate(asked[:room])]
        if wanted:
            jobs.create(connection, jobs.Request(wanted, build, priority=jobs.BACKGROUND, name=JOB_NAME, owner=owner))
        queued += len(wanted)
    return queued


def list_misses(
    database: Database, page: Page, classes: Sequence[str] = (), key: str = ""
) -> tuple[list[tuning_pb2.Miss], str]:
    query = (
        select(misses.c.key, misses.c.lookups, misses.c.last_at, problems.c.message, targets.c.message)
        .select_from(misses.join(problems).join(targets))
        .where(in_classes(targets.c.hardware, classes), *([misses.c.key == key] if key else []))
        .order_by(misses.c.lookups.desc(), misses.c.key, misses.c.target)
    )
    with database.read() as connection:
        rows, token = page.offset(connection, query)
    found = [
        tuning_pb2.Miss(
            problem=problems_pb2.Problem.FromString(problem),
            key=key,
            target=results_pb2.Target.FromString(target),
            count=lookups,
            last_at=timestamp(last_at),
        )
        for key, lookups, last_at, problem, target in rows
    ]
    return found, token
