"""How templates spell numbers and times. Each takes None for something that was not measured."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from tunery.reports.records import format_time

_AGES = ((86400, "d"), (3600, "h"), (60, "min"))


def time(microseconds: float) -> str:
    return format_time(microseconds).replace("us", "µs")


def _age(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    return next((f"{seconds // length:.0f} {unit} ago" for length, unit in _AGES if seconds >= length), "just now")


def _or_dash(spell: Callable[[Any], str]) -> Callable[[Any], str]:
    return lambda value: "\N{EN DASH}" if value is None else spell(value)


_SPELLINGS: dict[str, Callable[[Any], str]] = {
    "time": time,
    "added_time": lambda microseconds: ("-" if microseconds < 0 else "+") + time(abs(microseconds)),
    "age": _age,
    "amount": "{:,.0f}".format,
    "rate": "{:,.1f}".format,
    "gain": "{:.2f}\N{MULTIPLICATION SIGN}".format,
    "change": lambda ratio: f"{ratio - 1:+.1%}",
    "error": lambda error: f"{error:.0e}" if error else "0",
}
FILTERS = {name: _or_dash(spell) for name, spell in _SPELLINGS.items()}
