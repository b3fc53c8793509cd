"""Numbers and names as descriptors write them. Python's own `int` and `float` accept too much."""

import re
from collections.abc import Mapping
from typing import TypeVar

from tunery.primitives.errors import InvalidProblem

T = TypeVar("T")

NUMBER = r"[-+]?(?:[0-9]{1,60}(?:\.[0-9]{0,60})?|\.[0-9]{1,60})(?:[eE][-+]?[0-9]{1,3})?"
INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
REAL = re.compile(NUMBER)


def integer(name: str, text: str) -> int:
    if not INTEGER.fullmatch(text):
        raise InvalidProblem(f"{name} must be an integer of at most 18 digits, not {text!r}")
    return int(text)


def real(name: str, text: str) -> float:
    if not REAL.fullmatch(text):
        raise InvalidProblem(f"{name} must be a number, not {text!r}")
    return float(text)


def named(name: str, text: str, meanings: Mapping[str, T]) -> T:
    """The meaning of a word, in any letter case."""
    for word, meaning in meanings.items():
        if word.lower() == text.lower():
            return meaning
    raise InvalidProblem(f"{name} must be one of {', '.join(meanings)}, not {text!r}")
