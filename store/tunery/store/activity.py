"""Tells cheaply which of many jobs may have changed, so that those who follow them need not read them all."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import bindparam, func, select, update

from tunery.store import workers
from tunery.store.database import Database
from tunery.store.tables import IS_WANTED, RUNNING, attempts, entries, jobs, tasks

# Written into the statement, since there may be more of them than an old SQLite takes as parameters.
_IDS = bindparam("ids", expanding=True, literal_execute=True, type_=jobs.c.id.type)
_ENDED_JOBS = select(jobs.c.id).where(jobs.c.id.in_(_IDS), jobs.c.outcome.is_not(None))
_ENDED_ENTRIES = (
    select(entries.c.job_id, func.count().label("ended"))
    .where(entries.c.job_id.in_(_IDS), ~IS_WANTED)
    .group_by(entries.c.job_id)
)
_RUNNING = (
    select(entries.c.job_id, entries.c.number, attempts.c.attempt, attempts.c.trials)
    .select_from(tasks)
    .join(attempts, (attempts.c.task_id == tasks.c.id) & (attempts.c.attempt == tasks.c.attempt))
    .join(entries, entries.c.task_id == tasks.c.id)
    .where(tasks.c.state == RUNNING, IS_WANTED)
)


class Mark(NamedTuple):
    """Changes whenever its job does."""

    has_ended: bool = False
    ended_tasks: int = 0
    running: frozenset[tuple[int, int, int]] = frozenset()  # each task's index, attempt and trials


class Activity(NamedTuple):
    marks: dict[int, Mark]  # none for a job on which nothing has begun
    fleet: frozenset[tuple[str, int]]  # the classes and thread counts of the live workers


def activity(database: Database, job_ids: Collection[int]) -> Activity:
    ids = {"ids": list(job_ids)}
    running = defaultdict(set)
    with database.read() as connection:
        ended_jobs = set(connection.scalars(_ENDED_JOBS, ids))
        ended_tasks = {row.job_id: row.ended for row in connection.execute(_ENDED_ENTRIES, ids)}
        for job_id, index, attempt, trials in connection.execute(_RUNNING):
            running[job_id].add((index, attempt, trials))
        fleet = frozenset((worker.hardware, worker.threads) for worker in workers.live(connection))
    marks = {
        job_id: Mark(job_id in ended_jobs, ended_tasks.get(job_id, 0), frozenset(running.get(job_id, ())))
        for job_id in {*ended_jobs, *ended_tasks, *running}
    }
    return Activity(marks, fleet)


def try_writing(database: Database, job_id: int) -> None:
    """Raises if the job could not be changed. It is changed and changed back, as SQLite would skip equal bytes."""
    negate = update(jobs).where(jobs.c.id == job_id).values(created_at=-jobs.c.created_at)
    with database.write(shared=True) as connection:
        connection.execute(negate)
        connection.execute(negate)
