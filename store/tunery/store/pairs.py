"""Pairs the winners of two builds or two targets. The database ranks and sums them, so a page reads only its own."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Double, cast, exists, func, literal, select

from tunery.primitives import wire
from tunery.proto.problems_pb2 import Problem
from tunery.proto.results_pb2 import Result, Target, Trial, Winner
from tunery.proto.tuning_pb2 import PairResultsRequest, PairResultsResponse
from tunery.store import first_release
from tunery.store.catalog import in_classes
from tunery.store.database import Database
from tunery.store.errors import NotFound
from tunery.store.paging import Page
from tunery.store.tables import entries, jobs, problems, results, targets, trials

_OLD, _NEW, _LATER = (results.alias(name) for name in ("old_side", "new_side", "later"))


def pair_results(database: Database, request: PairResultsRequest) -> PairResultsResponse:
    with database.read() as connection:
        if request.job_id and not connection.scalar(select(exists().where(jobs.c.id == request.job_id))):
            raise NotFound(f"there is no job {request.job_id}")
        rows, token = Page(request.page_size, request.page_token).offset(connection, _ranked(request))
        response = PairResultsResponse(next_page_token=token)
        if not rows:
            return response
        first = rows[0]
        response.total, response.unpaired = first.total, first.unpaired
        response.old_microseconds, response.new_microseconds = first.old_sum, first.new_sum
        found = _results(connection, [side for row in rows for side in (row.old_id, row.new_id)])
        for row in rows:
            response.pairs.add(old=found[row.old_id], new=found[row.new_id], calls=row.calls)
        if request.HasField("builds"):
            _add_carried(connection, response, [row.new_id for row in rows])
    return response


def _ranked(request: PairResultsRequest) -> Any:
    of_old, of_new = _sides(request)
    source: Any = _OLD
    calls: Any = literal(1.0, Double)
    if request.keys:
        of_old.append(_OLD.c.key.in_(request.keys))
    if request.job_id:
        of_job = select(*entries.c["item", "key", "calls"]).where(entries.c.job_id == request.job_id)
        items = of_job.distinct().subquery()  # an item has an entry for each target
        summed = func.sum(cast(items.c.calls, Double)).label("calls")
        workload = select(items.c.key, summed).group_by(items.c.key).subquery()
        source, calls = workload.join(_OLD, _OLD.c.key == workload.c.key), workload.c.calls
    paired = (
        select(
            _OLD.c.id.label("old_id"),
            _NEW.c.id.label("new_id"),
            calls.label("calls"),
            (calls * _OLD.c.microseconds).label("old_time"),
            (calls * _NEW.c.microseconds).label("new_time"),
        )
        .select_from(source.outerjoin(_NEW, (_NEW.c.key == _OLD.c.key) & ~_NEW.c.superseded & of_new))
        .where(~_OLD.c.superseded, *of_old)
        .cte("paired")
    )
    sums = select(
        func.count(paired.c.new_id).label("total"),
        (func.count() - func.count(paired.c.new_id)).label("unpaired"),
        func.sum(paired.c.old_time).filter(paired.c.new_id.is_not(None)).label("old_sum"),
        func.sum(paired.c.new_time).label("new_sum"),
    ).subquery()
    query = select(*paired.c["old_id", "new_id", "calls"], sums).join_from(sums, paired, paired.c.new_id.is_not(None))
    return query.order_by(func.abs(paired.c.new_time - paired.c.old_time).desc(), paired.c.old_id)


def _sides(request: PairResultsRequest) -> tuple[list[Any], Any]:
    if request.HasField("builds"):
        old, new = (wire.build_of(wire.toolchain_from_proto(each)) for each in (request.builds.old, request.builds.new))
        chosen = select(targets.c.name).where(in_classes(targets.c.hardware, request.builds.hardware_classes))
        return [_OLD.c.build == old, _OLD.c.target.in_(chosen)], (_NEW.c.build == new) & (
            _NEW.c.target == _OLD.c.target
        )
    if request.HasField("targets"):
        old, new = (wire.target_from_proto(each).name for each in (request.targets.old, request.targets.new))
        readable = [] if request.targets.every_problem else [first_release.can_read(_OLD)]
        return [_OLD.c.target == old, _is_latest(_OLD), *readable], (_NEW.c.target == new) & _is_latest(_NEW)
    raise wire.InvalidMessage("name two builds or two targets")


def _is_latest(side: Any) -> Any:
    same = (_LATER.c.target == side.c.target) & (_LATER.c.key == side.c.key)
    return ~exists().where(~_LATER.c.superseded, same, _LATER.c.id > side.c.id).correlate(side)


def _results(connection: Connection, ids: Sequence[int]) -> dict[int, Result]:
    query: Any = select(*results.c["id", "key", "task_id", "message"], problems.c.message, targets.c.message)
    query = query.select_from(results.join(problems).join(targets)).where(results.c.id.in_(ids))
    return {
        number: Result(
            problem=Problem.FromString(problem),
            target=Target.FromString(target),
            winner=Winner.FromString(winner),
            key=key,
            task_id=task_id,
        )
        for number, key, task_id, winner, problem, target in connection.execute(query)
    }


def _add_carried(connection: Connection, response: PairResultsResponse, new_ids: Sequence[int]) -> None:
    """Retuning times the old winner among its finalists. After a second retuning that round is a superseded one's."""
    same = (results.c.key == _NEW.c.key) & (results.c.target == _NEW.c.target) & (results.c.build == _NEW.c.build)
    finalists = (
        select(_NEW.c.id, trials.c.message)
        .select_from(_NEW.join(results, same).join(trials, trials.c.task_id == results.c.task_id))
        .where(_NEW.c.id.in_(new_ids), trials.c.finalist)
        .order_by(*trials.c["task_id", "attempt", "sequence"])
    )
    pairs = dict(zip(new_ids, response.pairs, strict=True))
    for new_id, message in connection.execute(finalists):
        trial, old = Trial.FromString(message), pairs[new_id].old.winner.choice
        if (trial.choice.solver, trial.choice.config) == (old.solver, old.config):
            pairs[new_id].carried.CopyFrom(trial)
