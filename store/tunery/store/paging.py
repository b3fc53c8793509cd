"""Pages of a listing. A page token holds the numbers that the next page starts after."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, tuple_

from tunery.primitives.wire import InvalidMessage
from tunery.store.sql import Row

DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000

Rows = Sequence[Row]


@dataclass(frozen=True)
class Page:
    """A size of 0 is the default, and one past the limit is cut down to it."""

    size: int = 0
    token: str = ""

    def after(
        self, connection: Connection, query: Any, *columns: ColumnElement[Any], descending: bool = False
    ) -> tuple[Rows, str]:
        """Rows in the order of unique integer columns, and the next token. Rows added meanwhile shift nothing."""
        if self.token:
            place, start = tuple_(*columns), self._numbers(len(columns))
            query = query.where(place < start if descending else place > start)
        rows, more = self._fetch(connection, query.order_by(*(c.desc() if descending else c for c in columns)))
        return rows, ".".join(str(rows[-1]._mapping[column]) for column in columns) if more else ""

    def offset(self, connection: Connection, ordered_query: Any) -> tuple[Rows, str]:
        (start,) = self._numbers(1) if self.token else (0,)
        rows, more = self._fetch(connection, ordered_query.offset(start))
        return rows, str(start + len(rows)) if more else ""

    def _fetch(self, connection: Connection, query: Any) -> tuple[Rows, bool]:
        if self.size < 0:
            raise InvalidMessage(f"page_size cannot be {self.size}")
        size = min(self.size or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
        rows = connection.execute(query.limit(size + 1)).all()
        return rows[:size], len(rows) > size

    def _numbers(self, count: int) -> tuple[int, ...]:
        if not re.fullmatch(r"\.".join(["[0-9]{1,9}"] * count), self.token):
            raise InvalidMessage("page_token is not from this listing")
        return tuple(map(int, self.token.split(".")))
