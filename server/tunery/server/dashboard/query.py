"""The values in a page's address."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from tunery.primitives.errors import Error
from tunery.primitives.wire import fields

Data = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class Query:
    """A value that is absent is the same as an empty one, which is what a form sends."""

    values: Mapping[str, str]

    def text(self, name: str) -> str:
        return fields.one_line(self.values.get(name, "")).strip()

    def texts(self, name: str) -> list[str]:
        return [text] if (text := self.text(name)) else []

    def number(self, name: str) -> int:
        if not re.fullmatch(r"[0-9]{0,18}", text := self.text(name)):
            raise Error(f"{name} must be a whole number, not {text!r}")
        return int(text or 0)

    def choice(self, name: str, options: Mapping[str, T]) -> T | None:
        if (text := self.text(name)) and text not in options:
            raise Error(f"{name} must be one of {', '.join(options) or 'what is stored'}, not {text!r}")
        return options.get(text)
