"""Lists, counts and imports results. A result is stale unless the current build of its target accepts it."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, exists, insert, or_, select, true, tuple_

from tunery.primitives import wire
from tunery.primitives.builds import Build
from tunery.primitives.results import Answer
from tunery.proto.problems_pb2 import DataType, Direction, Problem
from tunery.proto.results_pb2 import Result, Target, Winner
from tunery.proto.tuning_pb2 import ListResultsRequest, ResultFilter
from tunery.store import first_release, search, winners
from tunery.store import workers as worker_store
from tunery.store.catalog import Catalog, in_classes
from tunery.store.database import Database
from tunery.store.errors import NotFound
from tunery.store.paging import Page
from tunery.store.sql import as_dict
from tunery.store.tables import IS_WINNER, problems, results, targets

_FEW_PROBLEMS = 2000
_OTHER = results.alias("other")
_HAS_RIVAL = exists().where(~_OTHER.c.superseded, _OTHER.c.target == results.c.target, _OTHER.c.key == results.c.key)


def list_results(database: Database, request: ListResultsRequest, private: bool = False) -> tuple[list[Result], str]:
    """On a `private` server the caller's build is the current one, whatever other workers share the database."""
    asked = wire.build_from_proto(request.toolchain) if request.HasField("toolchain") else None
    page = Page(request.page_size, request.page_token)
    with database.read() as connection:
        current, rival_is_current = (is_current(connection, asked, private, of) for of in (results, _OTHER))
        stale = ~current
        replaced = _HAS_RIVAL.where(_precedence(_OTHER, rival_is_current) > _precedence(results, current))
        query = select(*results.c["id", "key", "target", "task_id", "superseded", "message"], stale.label("stale"))
        query = query.where(*_conditions(connection, request.filter))
        if asked and not asked.solvers:  # only tunery 0.1.0 lists none
            query = query.where(first_release.can_read(results))
        if request.needs_retuning or not request.history:
            query = query.where(IS_WINNER)
        if request.needs_retuning:
            query = query.where(stale, ~replaced)
        if order := wire.enum_name(ListResultsRequest.Order, request.order):
            columns = (column.desc() if request.descending else column for column in results.c[order, "id"])
            rows, token = page.offset(connection, query.order_by(*columns))
        else:
            rows, token = page.after(connection, query, results.c.id, descending=request.descending)
        winning = [row.id for row in rows if not row.superseded]
        replaced_ids = set(connection.scalars(select(results.c.id).where(results.c.id.in_(winning), replaced)))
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
            replaced=row.id in replaced_ids,
        )
        for row in rows
    ]
    return found, token


def _precedence(of: Any, current: ColumnElement[bool]) -> Any:
    """Of a key's winners on one target, a lookup gets the highest."""
    return tuple_(case((current, 1), else_=0), case((of.c.disturbed, 0), else_=1), of.c.measured_at, of.c.id)


def get_problem(database: Database, key: str) -> Problem:
    with database.read() as connection:
        if found := _messages(connection, problems.c.key, {key}):
            return Problem.FromString(found[key])
    raise NotFound(f"no problem has the key {key}")


def _messages(connection: Connection, column: Any, values: set[str]) -> dict[str, bytes]:
    return as_dict(connection, select(column, column.table.c.message).where(column.in_(values)))


def is_current(connection: Connection, asked: Build | None, private: bool, of: Any = results) -> ColumnElement[bool]:
    """For a row of `results`, or `of` an alias. One key may have several current winners, of different builds.

    With no caller's build, that of the class's newest worker is the current one, or else the row's own.
    Only its caller knows what is current for a user's kernel, so none of those is stale here.
    """
    fleet = worker_store.live(connection) if asked and not private else []
    newest = {} if asked else worker_store.newest_builds(connection)
    by_build: dict[Build | None, list[str]] = collections.defaultdict(list)
    for name, hardware, threads in connection.execute(select(*targets.c["name", "hardware", "threads"])):
        build = worker_store.current_build(fleet, hardware, threads, asked) if asked else newest.get(hardware)
        by_build[build].append(name)

    def is_accepted(build: Build | None) -> Any:
        return (of.c.build == build.name) | of.c.edition.in_(list(build.editions.values())) if build else true()

    accepted = (of.c.target.in_(names) & is_accepted(build) for build, names in by_build.items())
    return or_(*accepted, worker_store.is_users(of.c.build))


def _conditions(connection: Connection, which: ResultFilter) -> list[ColumnElement[bool]]:
    directions = [wire.enum_name(Direction, value) for value in which.directions]
    types = [wire.enum_name(DataType, value) for value in which.types]
    of_problem = _given(
        (which.ops, problems.c.op.in_(which.ops)),
        (directions, problems.c.direction.in_(directions)),
        (types, problems.c.type.in_(types)),
        (which.text, problems.c.descriptor.icontains(which.text, autoescape=True)),
        (which.HasField("search"), search.matches(which.search)),
    )
    of_target = _given(
        (which.hardware_classes, in_classes(targets.c.hardware, which.hardware_classes)),
        (which.targets, targets.c.name.in_(which.targets)),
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
    """Each answer comes with the message to store for it. Returns how many became winners."""
    measured = [(answer, winner) for answer, winner in measured if not answer.restricted]
    answers = [answer for answer, _ in measured]
    toolchains = (answer.toolchain for answer in answers if answer.toolchain)
    catalog = Catalog((answer.problem for answer in answers), (answer.target for answer in answers), toolchains)
    rows = [
        winners.result_row(
            catalog.problems[answer.problem.key], answer.target.name, answer.target.hardware.name, winner
        )
        for answer, winner in measured
    ]
    best = {(row["key"], row["target"], row["build"]): row for row in sorted(rows, key=_merit)}
    stored = select(*results.c["key", "target", "build", "disturbed", "measured_at"]).where(IS_WINNER)
    with database.write() as connection:
        catalog.store(connection)
        for winner in connection.execute(stored.where(results.c.key.in_(catalog.problems))).mappings().all():
            place = winner["key"], winner["target"], winner["build"]
            if place in best and _merit(best[place]) <= _merit(winner):
                del best[place]
        if best:
            winners.make_way(connection, list(best.values()))
            connection.execute(insert(results), list(best.values()))
    return len(best)


def _merit(row: Mapping[Any, Any]) -> tuple[bool, float]:
    return not row["disturbed"], row["measured_at"]
