"""How jobs and their tasks stand."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, case, exists, func, select

from tunery.primitives import wire
from tunery.proto.problems_pb2 import Problem
from tunery.proto.results_pb2 import Target, Winner
from tunery.proto.tuning_pb2 import Job, State, Task
from tunery.store import workers
from tunery.store.database import Database
from tunery.store.errors import NotFound
from tunery.store.paging import Page, Rows
from tunery.store.sql import Row, timestamp
from tunery.store.tables import FAILED, QUEUED, RUNNING, attempts, entries, jobs, problems, results, targets, tasks

_WITH_TASKS = entries.outerjoin(tasks, tasks.c.id == entries.c.task_id)
_ENTRY_STATE = func.coalesce(entries.c.outcome, tasks.c.state)
_HAS_BEGUN = exists().where(entries.c.job_id == jobs.c.id, tasks.c.id == entries.c.task_id, tasks.c.attempt > 0)
_JOB_STATE = func.coalesce(jobs.c.outcome, case((_HAS_BEGUN, RUNNING), else_=QUEUED))
_JOBS = select(jobs, _JOB_STATE.label("state"))
_OF_TASK = attempts.c.task_id == entries.c.task_id
_IS_OF_ANOTHER_BUILD = (results.c.build != jobs.c.build) & results.c.edition.is_distinct_from(entries.c.edition)
_TASKS = select(
    entries,
    _ENTRY_STATE.label("state"),
    tasks.c.attempt,
    tasks.c.failure,
    select(func.sum(attempts.c.trials)).where(_OF_TASK).scalar_subquery().label("trials"),
    select(func.min(attempts.c.best_microseconds)).where(_OF_TASK).scalar_subquery().label("best"),
    problems.c.message.label("problem_message"),
    targets.c.message.label("target_message"),
    results.c.message.label("winner"),
    (_IS_OF_ANOTHER_BUILD & ~workers.is_users(results.c.build)).label("stale"),
).select_from(
    _WITH_TASKS.join(jobs, jobs.c.id == entries.c.job_id)
    .join(problems, problems.c.key == entries.c.key)
    .join(targets, targets.c.name == entries.c.target)
    .outerjoin(results, results.c.id == entries.c.result_id)
)


def get_job(database: Database, job_id: int) -> Job:
    with database.read() as connection:
        rows = connection.execute(_JOBS.where(jobs.c.id == job_id)).all()
        if not rows:
            raise NotFound(f"there is no job {job_id}")
        return _jobs(connection, rows)[0]


def list_jobs(database: Database, page: Page, states: Sequence[str] = ()) -> tuple[list[Job], str]:
    query = _JOBS.where(_JOB_STATE.in_(states)) if states else _JOBS
    with database.read() as connection:
        rows, token = page.after(connection, query, jobs.c.id, descending=True)
        return _jobs(connection, rows), token


def list_tasks(database: Database, job_id: int, page: Page) -> tuple[list[Task], str]:
    with database.read() as connection:
        if not connection.scalar(select(exists().where(jobs.c.id == job_id))):
            raise NotFound(f"there is no job {job_id}")
        rows, token = page.after(connection, _TASKS.where(entries.c.job_id == job_id), entries.c.number)
    return [_task(row) for row in rows], token


def get_tasks(database: Database, job_id: int, indexes: Collection[int]) -> list[Task]:
    query = _TASKS.where(entries.c.job_id == job_id, entries.c.number.in_(indexes)).order_by(entries.c.number)
    with database.read() as connection:
        return [_task(row) for row in connection.execute(query)]


def running_indexes(database: Database, job_id: int) -> set[int]:
    running = select(tasks.c.id).where(tasks.c.state == RUNNING)
    return _indexes(database, job_id, entries.c.task_id.in_(running))


def ended_indexes(database: Database, job_id: int) -> set[int]:
    return _indexes(database, job_id, entries.c.outcome.is_not(None))


def _indexes(database: Database, job_id: int, condition: Any) -> set[int]:
    with database.read() as connection:
        return set(connection.scalars(select(entries.c.number).where(entries.c.job_id == job_id, condition)))


def _jobs(connection: Connection, rows: Rows) -> list[Job]:
    found = {
        row.id: Job(
            id=row.id,
            name=row.name,
            state=wire.enum_number(State, row.state),
            priority=row.priority,
            owner=row.owner,
            created_at=timestamp(row.created_at),
            ended_at=timestamp(row.ended_at),
        )
        for row in rows
    }
    groups = entries.c.job_id, entries.c.target, tasks.c.offer, _ENTRY_STATE.label("state")
    counts = select(*groups, func.count().label("count")).select_from(_WITH_TASKS).where(entries.c.job_id.in_(found))
    counted = counts.group_by(*groups).subquery()
    query = select(counted, *targets.c["hardware", "threads", "message"]).join(
        targets, targets.c.name == counted.c.target
    )
    servers = {row.id: row.server for row in rows}
    fleet: list[workers.Live] | None = None
    groups_found = connection.execute(query.order_by(targets.c.name)).all()
    for job_id, _, offer, state, count, hardware, threads, message in groups_found:
        job = found[job_id]
        job.total += count
        setattr(job, state, getattr(job, state) + count)
        # A private server's client starts the worker itself.
        if state == QUEUED and not servers[job_id]:
            fleet = workers.live(connection) if fleet is None else fleet
            target = Target.FromString(message)
            if not workers.serving(fleet, hardware, threads, offer) and target not in job.unserved:
                job.unserved.append(target)
    return list(found.values())


def _task(row: Row) -> Task:
    return Task(
        index=row.number,
        item=row.item,
        id=row.task_id,
        problem=Problem.FromString(row.problem_message),
        target=Target.FromString(row.target_message),
        name=row.name,
        count=row.calls,
        seconds=row.seconds,
        state=wire.enum_number(State, row.state),
        attempts=row.attempt,
        trials=row.trials,
        best_microseconds=row.best,
        winner=row.winner and Winner.FromString(row.winner),
        stale=row.stale,
        failure=row.failure if row.state == FAILED else "",
    )
