"""A client of tunery 0.1.0 fails on a listing with a problem that came later, so it is shown none of those."""

from typing import Any

from sqlalchemy import ColumnElement, exists

from tunery.store.tables import problems


def can_read(of: Any) -> ColumnElement[bool]:
    """`of` is the table of results."""
    known = problems.alias()
    return exists().where(known.c.key == of.c.key, known.c.in_first_release)
