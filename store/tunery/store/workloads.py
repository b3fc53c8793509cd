"""Named workloads, with the stored winners that their standings are made of. A workload is the newest job of a name."""

import collections
import functools
import itertools
from collections.abc import Mapping
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select

from tunery.primitives import wire
from tunery.primitives.wire import fields
from tunery.proto.problems_pb2 import Problem
from tunery.proto.results_pb2 import Target, Worker
from tunery.proto.tuning_pb2 import ListWorkloadsRequest, ListWorkloadsResponse, State, Workload
from tunery.store import results as result_store
from tunery.store import workers as worker_store
from tunery.store.database import Database
from tunery.store.errors import NotFound
from tunery.store.misses import JOB_NAME
from tunery.store.paging import Page
from tunery.store.sql import Row, as_dict
from tunery.store.standings import Item, Measured, Measurements
from tunery.store.tables import (
    DONE,
    FAILED,
    IS_WINNER,
    entries,
    jobs,
    misses,
    problems,
    results,
    targets,
    tasks,
    workers,
)

FOLLOW_UP = "follow-up"  # names a job for a part of a workload, which must not take the whole's place
MAX_PARTS = 100

_MAX_PAGE_SIZE = 20
_FLOPS_PER_BYTE = 10  # about what a processor computes in the time that it takes to fetch one
# A job that `tunery tune` names after a descriptor or standard input starts with a dash.
_HAS_NAME = jobs.c.name.not_in(("", JOB_NAME, "retune", FOLLOW_UP)) & ~jobs.c.name.startswith("-")
_NEWEST = select(func.max(jobs.c.id)).where(_HAS_NAME).group_by(jobs.c.name)


def list_workloads(database: Database, request: ListWorkloadsRequest, server: str | None) -> ListWorkloadsResponse:
    """`server` is the private one that asks."""
    asked = wire.build_from_proto(request.toolchain) if request.HasField("toolchain") else None
    page = Page(min(request.page_size or _MAX_PAGE_SIZE, _MAX_PAGE_SIZE), request.page_token)
    part_count = fields.number("parts", request.parts, 0, MAX_PARTS)
    chosen = jobs.c.id == request.job_id if request.job_id else jobs.c.id.in_(_NEWEST)
    with database.read() as connection:
        rows, token = page.after(connection, select(*jobs.c["id", "name"]).where(chosen), jobs.c.id, descending=True)
        if request.job_id and not rows:
            raise NotFound(f"there is no job {request.job_id}")
        is_current = result_store.is_current(connection, asked, bool(server))
        found = [_workload(connection, job, is_current, part_count) for job in rows]
        fleet = worker_store.live(connection, server)
    for standing in itertools.chain.from_iterable(workload.targets for workload in found):
        target = wire.target_from_proto(standing.target)
        standing.workers = len(worker_store.serving(fleet, target.hardware.name, target.threads))
    return ListWorkloadsResponse(workloads=found, next_page_token=token)


def _workload(connection: Connection, job: Row, is_current: ColumnElement[bool], part_count: int) -> Workload:
    keys = select(entries.c.key).where(entries.c.job_id == job.id)
    stored = connection.execute(select(*problems.c["key", "op", "message"]).where(problems.c.key.in_(keys))).all()
    messages = {key: message for key, _, message in stored}
    items = _items(connection, job.id, {key: op for key, op, _ in stored})
    winners = _winners(connection, keys, is_current)
    measurements = Measurements(items, winners, lambda key: _work(messages[key]))
    workload = Workload(name=job.name, job_id=job.id, problems=len(items))
    for name, target in _targets(connection, job.id, keys, set(winners)).items():
        standing, parts = measurements.standing(name, part_count)
        _complete(connection, name, parts, messages, winners.get(name, {}))
        standing.MergeFrom(Workload.Standing(target=target, parts=parts.values()))
        workload.targets.append(standing)
    return workload


def _items(connection: Connection, job_id: int, ops: Mapping[str, str]) -> dict[str, Item]:
    """An item has an entry for each target, and several items may share a key."""
    query = select(*entries.c["item", "key", "name", "calls"]).where(entries.c.job_id == job_id)
    items: dict[str, Item] = {}
    for _, key, name, calls in connection.execute(query.distinct().order_by(entries.c.item)).all():
        earlier = items.get(key)
        items[key] = (
            Item(earlier.name or name, ops[key], earlier.calls + calls) if earlier else Item(name, ops[key], calls)
        )
    return items


def _winners(connection: Connection, keys: Any, is_current: ColumnElement[bool]) -> dict[str, dict[str, Measured]]:
    """By target and key: the one that a lookup gives."""
    query = select(*results.c["target", "key", "id"], is_current, *results.c[Measured._fields[2:]])
    found: dict[str, dict[str, Measured]] = collections.defaultdict(dict)
    rows = connection.execute(query.where(IS_WINNER, results.c.key.in_(keys)).order_by(results.c.measured_at)).all()
    for target, key, *columns in rows:
        winner, earlier = Measured(*columns), found[target].get(key)
        if not earlier or (winner.is_current, not winner.disturbed) >= (earlier.is_current, not earlier.disturbed):
            found[target][key] = winner
    return found


def _targets(connection: Connection, job_id: int, keys: Any, measured: set[str]) -> dict[str, Target]:
    """The job's own, then those that measured or missed any of its problems, then the fleet's other classes."""
    own = connection.scalars(select(entries.c.target).where(entries.c.job_id == job_id).distinct()).all()
    missed = connection.scalars(select(misses.c.target).where(misses.c.key.in_(keys)).distinct())
    rows = connection.execute(select(targets).where(targets.c.name.in_({*own, *missed, *measured}))).all()
    rows = sorted(rows, key=lambda row: (row.name not in own, row.hardware, row.threads, row.cold_weights))
    found = {row.name: Target.FromString(row.message) for row in rows}
    classes = {row.hardware for row in rows}
    others = select(*workers.c["hardware", "threads", "message"]).where(
        worker_store.IS_LIVE, worker_store.IN_FLEET, workers.c.hardware.not_in(classes)
    )
    for hardware, threads, message in connection.execute(others.order_by(workers.c.hardware, workers.c.threads.desc())):
        if rows and hardware not in classes:
            classes.add(hardware)
            target = Target(
                hardware=Worker.FromString(message).hardware, threads=threads, cold_weights=rows[0].cold_weights
            )
            found[wire.target_from_proto(target).name] = target
    return found


def _complete(
    connection: Connection,
    target: str,
    parts: Mapping[str, Workload.Part],
    messages: Mapping[str, bytes],
    winners: Mapping[str, Measured],
) -> None:
    """Adds each part's problem and winner, and what became of the last task of one that has a need."""
    ids = [winners[key].id for key in parts if key in winners]
    won = as_dict(connection, select(*results.c["key", "message"]).where(results.c.id.in_(ids)))
    needy = [key for key, part in parts.items() if part.need]
    tried = select(*tasks.c["key", "state", "failure"]).where(tasks.c.key.in_(needy), tasks.c.target == target)
    last = {task.key: task for task in connection.execute(tried.order_by(tasks.c.id))}
    for key, part in parts.items():
        part.problem.ParseFromString(messages[key])
        if key in won:
            part.winner.ParseFromString(won[key])
        if key in last and last[key].state != DONE:
            part.state = wire.enum_number(State, last[key].state)
            part.failure = last[key].failure if last[key].state == FAILED else ""


@functools.lru_cache(maxsize=50_000)
def _work(message: bytes) -> float:
    problem = wire.problem_from_proto(Problem.FromString(message))
    return float(problem.flops + _FLOPS_PER_BYTE * problem.nbytes)
