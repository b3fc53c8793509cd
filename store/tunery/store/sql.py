"""The little that SQLite and PostgreSQL spell differently. SQLite gets no RETURNING, which it lacks before 3.35."""

import functools
import json
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp
from sqlalchemy import ColumnElement, Connection, Double, Insert, Table, Text, TypeDecorator, bindparam, dialects
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement


class _Now(FunctionElement[float]):
    type = Double()
    inherit_cache = True


@compiles(_Now, "sqlite")
def _now_in_sqlite(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400)"


@compiles(_Now, "postgresql")
def _now_in_postgresql(*_: Any, **__: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


NOW = _Now()


class _Texts(TypeDecorator[list[str]]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: list[str] | None, _: object) -> str:
        return json.dumps(value)


class _IsOneOf(FunctionElement[bool]):
    inherit_cache = True


@compiles(_IsOneOf, "sqlite")
def _is_one_of_in_sqlite(element: _IsOneOf, compiler: Any, **options: Any) -> str:
    column, values = (compiler.process(each, **options) for each in element.clauses)
    return f"{column} IN (SELECT value FROM json_each({values}))"


@compiles(_IsOneOf, "postgresql")
def _is_one_of_in_postgresql(element: _IsOneOf, compiler: Any, **options: Any) -> str:
    column, values = (compiler.process(each, **options) for each in element.clauses)
    return f"{column} = ANY(ARRAY(SELECT json_array_elements_text(CAST({values} AS JSON))))"


def is_one_of(column: ColumnElement[str], parameter: str) -> ColumnElement[bool]:
    """Takes its list as one parameter, so the statement is prepared once. `in_` makes a new one for every length."""
    return _IsOneOf(column, bindparam(parameter, type_=_Texts))


# One row of a result. SQLAlchemy 2.0 and 2.1 disagree on how to spell its type.
Row = Any


def as_dict(connection: Connection, two_columns: Any) -> dict[Any, Any]:
    return {row[0]: row[1] for row in connection.execute(two_columns)}


def upsert(connection: Connection, table: Table) -> Any:
    """An INSERT that has the `on_conflict_...` methods."""
    return getattr(dialects, connection.dialect.name).insert(table)


def insert_one(connection: Connection, statement: Insert, row: dict[str, Any] | None = None) -> int:
    """Returns the new row's id."""
    key: Any = connection.execute(statement, row).inserted_primary_key
    return int(key[0])


def insert_new(connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    """Leaves out the rows that are there already."""
    if rows:
        connection.execute(_insert_new(connection.dialect.name, table), rows)


@functools.cache
def _insert_new(dialect: str, table: Table) -> Any:
    return getattr(dialects, dialect).insert(table).on_conflict_do_nothing()


def timestamp(seconds: float | None) -> Timestamp | None:
    return None if seconds is None else Timestamp(seconds=int(seconds), nanos=int(seconds % 1 * 1e6) * 1000)
