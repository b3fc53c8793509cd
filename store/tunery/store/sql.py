"""The little that SQLite and PostgreSQL spell differently. Nothing uses RETURNING, which SQLite lacks before 3.35."""

import functools
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp
from sqlalchemy import Connection, Double, Insert, Table, dialects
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
