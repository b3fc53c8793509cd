"""How alike two problems are, in a form that an index can search.

Configs carry over only within a `family`. There a problem is a point: the logarithms of four sizes. Its `position`
interleaves their bits (a Z-order curve), so that an index scan to either side finds points close by, however many are
stored. The values are stored, so a change here needs a migration that recomputes them.
"""

import math
import zlib
from typing import Any, NamedTuple

from tunery.primitives.problem import Problem

_STEPS_PER_DOUBLING = 4
_OTHER_VARIANT = 2.0


class Place(NamedTuple):
    family: int
    position: int
    sizes: int  # a byte for each
    variant: int  # what else is in the descriptor: layouts, post-ops, modes


def place_of(problem: Problem) -> Place:
    likeness = problem.likeness
    steps = [min(255, round(math.log2(max(size, 1)) * _STEPS_PER_DOUBLING)) for size in likeness.sizes]
    position = int("".join(map("".join, zip(*(f"{step:08b}" for step in steps), strict=True))), 2)
    family, variant = (problem.op, problem.direction, *likeness.family), (problem.reads_dst, *likeness.variant)
    return Place(_digest(family), position, int.from_bytes(bytes(steps)), _digest(variant))


def distance(place: Place, sizes: int, variant: int) -> float:
    """In doublings of one size."""
    steps = sum(abs(a - b) for a, b in zip(place.sizes.to_bytes(4), sizes.to_bytes(4), strict=True))
    return steps / _STEPS_PER_DOUBLING + (variant != place.variant) * _OTHER_VARIANT


def _digest(value: tuple[Any, ...]) -> int:
    return zlib.crc32(repr(value).encode())
