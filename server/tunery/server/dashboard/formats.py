"""How templates spell numbers and times. Each takes None for something that was not measured."""

import itertools
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from markupsafe import Markup, escape

from tunery.reports.records import format_time

_AGES = ((86400, "d"), (3600, "h"), (60, "min"))


def time(microseconds: float) -> str:
    return format_time(microseconds).replace("us", "µs")


def _age(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    return next((f"{seconds // length:.0f} {unit} ago" for length, unit in _AGES if seconds >= length), "just now")


def _share(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def _change(ratio: float) -> str:
    return f"{ratio - 1:+.1%}" if ratio < 10 else f"{ratio:,.0f}\N{MULTIPLICATION SIGN}"


def _label_cells(rows: Markup, columns: Sequence[str]) -> Markup:
    """On a phone a row becomes a card, where each cell needs its column's name. Users' text holds no bare `<`."""
    labels = itertools.cycle(escape(column.removeprefix("#")) for column in columns)
    return Markup(re.sub("<td", lambda _: f'<td data-label="{next(labels)}"', str(rows)))


def _or_dash(spell: Callable[[Any], str]) -> Callable[[Any], str]:
    return lambda value: "\N{EN DASH}" if value is None else spell(value)


_SPELLINGS: dict[str, Callable[[Any], str]] = {
    "time": time,
    "added_time": lambda microseconds: ("-" if microseconds < 0 else "+") + time(abs(microseconds)),
    "age": _age,
    "amount": "{:,.0f}".format,
    "rate": "{:,.1f}".format,
    "gain": "{:.2f}\N{MULTIPLICATION SIGN}".format,
    "change": _change,
    "share": _share,
    "error": lambda error: f"{error:.0e}" if error else "0",
}
FILTERS: dict[str, Callable[..., str]] = {name: _or_dash(spell) for name, spell in _SPELLINGS.items()}
FILTERS["label_cells"] = _label_cells
