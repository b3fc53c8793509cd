"""Lists, counts and imports results. A result is stale if its build is not the current one of its target."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, exists, func, insert, literal, select

from tunery.primitives import wire
from tunery.primitives.results import Answer
from tunery.proto.problems_pb2 import DataType, Direction, Problem
from tunery.proto.results_pb2 import Result, Target, Winner
from tunery.proto.tuning_pb2 import ListResultsRequest, ResultFilter
from tunery.store import winners
from tunery.store import workers as worker_store
from tunery.store.catalog import Catalog, in_classes
from tunery.store.database import Database
from tunery.store.errors import NotFound
from tunery.store.paging import Page
from tunery.store.sql import as_dict
from tunery.store.tables import IS_WINNER, problems, results, targets, workers

_FEW_PROBLEMS = 2000
_OTHER = results.alias("other")
_HAS_RIVAL = exists().where(~_OTHER.c.superseded, _OTHER.c.target == results.c.target, _OTHER.c.key == results.c.key)


def list_results(database: Database, request: ListResultsRequest, private: bool = False) -> tuple[list[Result], str]:
    """On a `private` server the caller's build is the current one, whatever other workers share the database."""
    asked = wire.build_of(wire.toolchain_from_proto(request.toolchain)) if request.HasField("toolchain") else None
    page = Page(request.page_size, request.page_token)
    with database.read() as connection:
        current = current_build(connection, asked, private)
        stale = results.c.build != current
        query = select(*results.c["id", "key", "target", "task_id", "superseded", "message"], stale.label("stale"))
        query = query.where(*_conditions(connection, request.filter))
        if request.needs_retuning or not request.history:
            query = query.where(IS_WINNER)
        if request.needs_retuning:
            query = query.where(stale, ~_HAS_RIVAL.where((_OTHER.c.build == current) | (_OTHER.c.id > results.c.id)))
        if order := wire.enum_name(ListResultsRequest.Order, request.order):
            columns = (column.desc() if request.descending else column for column in results.c[order, "id"])
            rows, token = page.offset(connection, query.order_by(*columns))
        else:
            rows, token = page.after(connection, query, results.c.id, descending=request.descending)
        of_key = _messages(connection, problems.c.key, {row.key for row in rows})
        of_target = _messages(connection, targets.c.name, {row.target for row in rows})
    found = [
        Result(
            problem=Problem.FromString(of_key[row.key]),
            target=Target.FromString(of_target[row.target]),
            winner=Winner.FromString(row.message),
            key=row.key,
            task_id=row.task_id,
            superseded=row.superseded,
            stale=row.stale,
        )
        for row in rows
    ]
    return found, token


def get_problem(database: Database, key: str) -> Problem:
    with database.read() as connection:
        if found := _messages(connection, problems.c.key, {key}):
            return Problem.FromString(found[key])
    raise NotFound(f"no problem has the key {key}")


def _messages(connection: Connection, column: Any, values: set[str]) -> dict[str, bytes]:
    return as_dict(connection, select(column, column.table.c.message).where(column.in_(values)))


def current_build(connection: Connection, asked: str | None, private: bool) -> ColumnElement[str]:
    """For a row of `results`. With no caller's build, it is that of the class's newest worker, or else the row's."""
    if asked:
        fleet = [] if private else worker_store.live(connection)
        rows = connection.execute(select(*targets.c["name", "hardware", "threads"]))
        builds = {name: worker_store.current_build(fleet, hardware, threads, asked) for name, hardware, threads in rows}
        others = {name: build for name, build in builds.items() if build != asked}
        return case(others, value=results.c.target, else_=asked) if others else literal(asked)
    by_age = select(workers.c.hardware, workers.c.build).group_by(workers.c.hardware, workers.c.build)
    newest = as_dict(connection, by_age.order_by(func.max(workers.c.started_at)))
    rows = connection.execute(select(*targets.c["name", "hardware"]))
    builds = {name: newest[hardware] for name, hardware in rows if hardware in newest}
    return case(builds, value=results.c.target, else_=results.c.build) if builds else results.c.build


def _conditions(connection: Connection, which: ResultFilter) -> list[ColumnElement[bool]]:
    directions = [wire.enum_name(Direction, value) for value in which.directions]
    types = [wire.enum_name(DataType, value) for value in which.types]
    of_problem = _given(
        (which.ops, problems.c.op.in_(which.ops)),
        (directions, problems.c.direction.in_(directions)),
        (types, problems.c.type.in_(types)),
        (which.text, problems.c.descriptor.icontains(which.text, autoescape=True)),
    )
    of_target = _given(
        (which.hardware_classes, in_classes(targets.c.hardware, which.hardware_classes)),
        (which.threads, targets.c.threads == which.threads),
        (which.HasField("cold_weights"), targets.c.cold_weights == which.cold_weights),
    )
    build = which.HasField("build") and wire.build_of(wire.toolchain_from_proto(which.build))
    return _given(
        (which.keys, results.c.key.in_(which.keys)),
        (which.solvers, results.c.solver.in_(which.solvers)),
        (build, results.c.build == build),
        (of_target, results.c.target.in_(select(targets.c.name).where(*of_target))),
    ) + ([_of_problems(connection, of_problem)] if of_problem else [])


def _of_problems(connection: Connection, conditions: Sequence[ColumnElement[bool]]) -> ColumnElement[bool]:
    """Walking the results in order soon fills a page if many problems match. If few do, it would visit them all."""
    keys = connection.scalars(select(problems.c.key).where(*conditions).limit(_FEW_PROBLEMS)).all()
    if len(keys) < _FEW_PROBLEMS:
        return results.c.key.in_(keys)
    return exists().where(problems.c.key == results.c.key, *conditions)


def _given(*conditions: tuple[object, ColumnElement[bool]]) -> list[ColumnElement[bool]]:
    return [condition for value, condition in conditions if value]


def import_results(database: Database, measured: Sequence[tuple[Answer, Winner]]) -> int:
    """Each answer comes with the message to store for it. Returns how many were later than the stored winner."""
    answers = [answer for answer, _ in measured]
    toolchains = (answer.toolchain for answer in answers if answer.toolchain)
    catalog = Catalog((answer.problem for answer in answers), (answer.target for answer in answers), toolchains)
    rows = [
        winners.result_row(
            catalog.problems[answer.problem.key], answer.target.name, answer.target.hardware.name, winner
        )
        for answer, winner in measured
    ]
    rows.sort(key=lambda row: row["measured_at"])
    latest = {(row["key"], row["target"], row["build"]): row for row in rows}
    stored = select(*results.c["key", "target", "build", "measured_at"])
    with database.write() as connection:
        catalog.store(connection)
        for key, target, build, at in connection.execute(stored.where(results.c.key.in_(catalog.problems))).all():
            if (key, target, build) in latest and latest[key, target, build]["measured_at"] <= at:
                del latest[key, target, build]
        if latest:
            winners.make_way(connection, list(latest.values()))
            connection.execute(insert(results), list(latest.values()))
    return len(latest)
