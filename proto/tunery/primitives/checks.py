"""Validation of single descriptor fields. Each check returns the field's canonical value."""

import numbers
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from tunery.primitives.errors import InvalidProblem, Unsupported

MAX_EXTENT = 2**31 - 1
MAX_RANK = 6
MAX_ELEMENTS = 2**40
_MAX_F32 = float(np.finfo(np.float32).max)


def settle(frozen: object, **fields: Any) -> None:
    """Stores canonical values in a frozen dataclass that is being constructed."""
    for name, value in fields.items():
        object.__setattr__(frozen, name, value)


def integer(name: str, value: object, least: int = 1, most: int = MAX_EXTENT) -> int:
    if type(value) is int and least <= value <= most:  # asking an abstract class takes ten times as long
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InvalidProblem(f"{name} must be an integer, not {value!r}")
    if not least <= int(value) <= most:
        failure = Unsupported if int(value) > most == MAX_EXTENT else InvalidProblem  # valid, but too large for tunery
        raise failure(f"{name} must be between {least} and {most}, not {value}")
    return int(value)


def sequence(name: str, values: object, of: str) -> tuple[Any, ...]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InvalidProblem(f"{name} must be a sequence of {of}, not {values!r}")
    return tuple(values)


def integers(name: str, values: object, least: int = 1) -> tuple[int, ...]:
    return tuple(integer(name, value, least) for value in sequence(name, values, "integers"))


def shape(name: str, values: object, least_rank: int = 1, most_rank: int = MAX_RANK) -> tuple[int, ...]:
    extents = integers(name, values)
    if not least_rank <= len(extents) <= most_rank:
        failure = Unsupported if len(extents) > most_rank else InvalidProblem
        raise failure(f"{name} must have {least_rank} to {most_rank} axes, not {len(extents)}")
    return extents


def axis(value: object, rank: int) -> int:
    return integer("axis", value, -rank, rank - 1) % rank


def real(name: str, value: object) -> float:
    """The shortest decimal that gives the same f32, since kernels hold their constants in f32."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InvalidProblem(f"{name} must be a number, not {value!r}")
    if not abs(value if isinstance(value, int) else float(value)) <= _MAX_F32 * (1 + 2**-25):
        raise InvalidProblem(f"{name} must be finite in f32, not {value}")
    return float(str(np.float32(float(value)))) + 0.0


def epsilon(value: object) -> float:
    if real("epsilon", value) < 0:
        raise InvalidProblem(f"epsilon cannot be negative, as {value} is")
    return real("epsilon", value)


def choice(name: str, value: object, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise Unsupported(f"{name} {value!r} is not supported here; use one of {', '.join(allowed)}")
    return value
