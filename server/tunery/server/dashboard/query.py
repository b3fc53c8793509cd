"""What a page is asked: the values in its address."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from tunery.primitives.errors import Error
from tunery.primitives.wire import fields
from tunery.server.dashboard.commands import Store

Data = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class Query:
    """A value that is absent is the same as an empty one, which is what a form sends."""

    values: Mapping[str, str]
    store: Store  # as the one who asks can reach it

    def text(self, name: str) -> str:
        return fields.one_line(self.values.get(name, "")).strip()

    def texts(self, name: str) -> list[str]:
        return [text] if (text := self.text(name)) else []

    def number(self, name: str) -> int:
        if not re.fullmatch(r"[0-9]{0,18}", text := self.text(name)):
            raise Error(f"{name} must be a whole number, not {text!r}")
        return int(text or 0)

    def percent(self, name: str, default: float, most: float) -> float:
        if not (text := self.text(name)):
            return default
        if not (found := re.fullmatch(r"([0-9]{1,18}\.?[0-9]*|\.[0-9]+) ?%?", text)):
            raise Error(f"{name} must be a number of percent, such as 2.5, not {text!r}")
        number = fields.number(name, float(found[1]), 0, most)
        return int(number) if number.is_integer() else number

    def choice(self, name: str, options: Mapping[str, T]) -> T | None:
        if (text := self.text(name)) and text not in options:
            raise Error(f"{name} must be one of {', '.join(options) or 'what is stored'}, not {text!r}")
        return options.get(text)
