"""Starts and ends jobs. A job has an entry per problem and target, and entries for the same work share a task."""

import collections
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, case, exists, func, insert, select, update

from tunery.primitives.builds import Build
from tunery.primitives.problem import Problem
from tunery.primitives.target import Target
from tunery.store import history, workers
from tunery.store.catalog import Catalog
from tunery.store.database import Database
from tunery.store.errors import NotFound, OverQuota
from tunery.store.sql import NOW, as_dict, insert_one
from tunery.store.tables import CANCELLED, DONE, FAILED, IS_WANTED, QUEUED, entries, jobs, tasks

BACKGROUND, INTERACTIVE = 1, 2

_OF_JOB = entries.c.job_id == jobs.c.id
_IS_OVER = jobs.c.outcome.is_(None) & ~exists().where(_OF_JOB, IS_WANTED)
_OVER = select(jobs.c.id).where(jobs.c.id == bindparam("job"), _IS_OVER)
_SETTLE = (
    update(jobs)
    .where(jobs.c.id == bindparam("job"), _IS_OVER)
    .values(outcome=case((exists().where(_OF_JOB, entries.c.outcome == FAILED), FAILED), else_=DONE), ended_at=NOW)
)


@dataclass(frozen=True)
class Wanted:
    problem: Problem
    target: Target
    seconds: float
    item: int = 0
    name: str = ""
    calls: int = 1


@dataclass(frozen=True)
class Request:
    wanted: Sequence[Wanted]
    build: Build
    force: bool = False
    priority: int = INTERACTIVE
    name: str = ""
    owner: str = ""
    request_id: str | None = None
    server: str | None = None  # a private server, whose end cancels the job
    solvers: Collection[str] = ()  # the only ones to try

    @property
    def only_solvers(self) -> str:
        return "\n".join(sorted(set(self.solvers)))


def submit(database: Database, request: Request, quota: int) -> int:
    """Returns the job's id. Raises OverQuota if its owner would then wait for more than `quota` tasks."""
    catalog = Catalog((each.problem for each in request.wanted), (each.target for each in request.wanted))
    with database.write() as connection:
        if request.request_id:
            repeated = (jobs.c.owner == request.owner) & (jobs.c.request_id == request.request_id)
            if job_id := connection.scalar(select(jobs.c.id).where(repeated)):
                return int(job_id)
        catalog.store(connection)
        job_id = create(connection, request)
        if (waiting := count_waiting(connection, request.owner)) > quota:
            raise OverQuota(f"this job would leave {waiting} tasks waiting for one token; the limit is {quota}")
    return job_id


def create(connection: Connection, request: Request) -> int:
    """The problems and targets must be in the catalog."""
    columns = {name: getattr(request, name) for name in ("name", "priority", "owner", "request_id", "server")}
    job_id = insert_one(connection, insert(jobs).values(created_at=NOW, build=request.build.name, **columns))
    by_target, offers = collections.defaultdict(list), {each.problem.key: each.problem.offer for each in request.wanted}
    for number, each in enumerate(request.wanted):
        row = {"job_id": job_id, "number": number, "key": each.problem.key, "target": each.target.name}
        row |= {"item": each.item, "name": each.name, "calls": each.calls, "seconds": each.seconds}
        row["edition"] = request.build.editions.get(each.problem.op)
        by_target[each.target].append(row | {"force": request.force, "task_id": None, "result_id": None})
    fleet = [] if request.server else workers.live(connection)
    if request.solvers:
        fleet = _having_solvers(fleet, request)
    for target, rows in by_target.items():
        build = workers.current_build(fleet, target.hardware.name, target.threads, request.build)
        if not request.force:
            _reuse_winners(connection, rows, target, build, request)
        _join_tasks(connection, [row for row in rows if not row["result_id"]], target, build, request, offers)
        connection.execute(insert(entries), [row | {"outcome": DONE if row["result_id"] else None} for row in rows])
    settle(connection, [job_id])
    return job_id


def _having_solvers(fleet: list[workers.Live], request: Request) -> list[workers.Live]:
    """Those that have any of the request's solvers. Raises NotFound for a name that nobody knows."""
    known = {solver.id for build in (request.build, *(worker.build for worker in fleet)) for solver in build.solvers}
    if known and (unknown := set(request.solvers) - known):
        raise NotFound(f"there is no solver {min(unknown)!r}; known: {', '.join(sorted(known))}")
    return [worker for worker in fleet if any(solver.id in request.solvers for solver in worker.build.solvers)]


def _reuse_winners(
    connection: Connection, rows: list[dict[str, Any]], target: Target, build: Build, request: Request
) -> None:
    """One will do if it is current for the caller, or for the `build` that would measure."""
    by_key = history.rounds_of(connection, _keys(rows), target.name, request.only_solvers)
    for row in rows:
        rounds, seconds = by_key[row["key"]], row["seconds"]
        if winner := history.reusable(rounds, request.build, seconds) or history.reusable(rounds, build, seconds):
            row["result_id"] = winner.id


def _join_tasks(
    connection: Connection,
    rows: list[dict[str, Any]],
    target: Target,
    build: Build,
    request: Request,
    offers: Mapping[str, str],
) -> None:
    if not rows:
        return
    is_open = tasks.c.ended_at.is_(None) & (tasks.c.target == target.name) & tasks.c.key.in_(_keys(rows))
    is_open &= tasks.c.only_solvers == request.only_solvers
    routing = {"priority": request.priority, "build": build.name}
    connection.execute(update(tasks).where(is_open, tasks.c.priority < request.priority).values(routing))
    open_tasks = select(tasks.c.key, tasks.c.id).where(is_open)
    ids = as_dict(connection, open_tasks)
    if missing := [{"key": key, "offer": offers[key]} for key in _keys(rows) if key not in ids]:
        where = {"target": target.name, "hardware": target.hardware.name, "threads": target.threads}
        connection.execute(
            insert(tasks).values(state=QUEUED, only_solvers=request.only_solvers, **routing, **where), missing
        )
        ids = as_dict(connection, open_tasks)
    for row in rows:
        row["task_id"] = ids[row["key"]]


def _keys(rows: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(row["key"] for row in rows))


def count_waiting(connection: Connection, owner: str) -> int:
    query = select(func.count()).select_from(jobs.join(entries))
    return connection.execute(query.where(jobs.c.outcome.is_(None), jobs.c.owner == owner, IS_WANTED)).scalar_one()


def settle(connection: Connection, job_ids: Iterable[int]) -> None:
    """Ends those of the jobs that want nothing more."""
    if distinct := [{"job": job_id} for job_id in set(job_ids)]:
        connection.execute(_SETTLE, distinct)


def settle_finished(database: Database, job_ids: Iterable[int]) -> None:
    """As `settle`, outside a transaction. Most jobs still want something, and for those it only reads."""
    with database.read() as connection:
        over = [job_id for job_id in set(job_ids) if connection.scalar(_OVER, {"job": job_id})]
    for job_id in over:
        database.change_rows(_SETTLE, {"job": job_id})


def settle_overdue(database: Database) -> None:
    """Ends the jobs whose server died just after it had stored their last winner."""
    with database.read() as connection:
        overdue = connection.scalars(select(jobs.c.id).where(_IS_OVER)).all()
    if overdue:
        with database.write() as connection:
            settle(connection, overdue)


def cancel(database: Database, job_id: int) -> None:
    """A job that has ended stays as it is."""
    with database.write() as connection:
        if not connection.scalar(select(exists().where(jobs.c.id == job_id))):
            raise NotFound(f"there is no job {job_id}")
        cancel_where(connection, jobs.c.id == job_id)


def cancel_where(connection: Connection, which: ColumnElement[bool]) -> None:
    chosen = select(jobs.c.id).where(which, jobs.c.outcome.is_(None))
    theirs = entries.c.job_id.in_(chosen)
    connection.execute(update(entries).where(theirs, IS_WANTED).values(outcome=CANCELLED))
    left = update(tasks).where(tasks.c.ended_at.is_(None), tasks.c.id.in_(select(entries.c.task_id).where(theirs)))
    ended = {"state": CANCELLED, "ended_at": NOW, "worker_id": None, "lease_ends_at": None}
    connection.execute(left.where(~exists().where(entries.c.task_id == tasks.c.id, IS_WANTED)).values(ended))
    connection.execute(left.values(priority=highest_priority(tasks.c.id)))
    connection.execute(update(jobs).where(which, jobs.c.outcome.is_(None)).values(outcome=CANCELLED, ended_at=NOW))


def highest_priority(task_id: ColumnElement[int] | int) -> ColumnElement[int]:
    """Among the jobs that still want the task."""
    wanting = select(func.max(jobs.c.priority)).select_from(entries.join(jobs))
    return wanting.where(entries.c.task_id == task_id, IS_WANTED).scalar_subquery()
