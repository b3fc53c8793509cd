"""How alike two problems are, in a form that an index can search.

Configs carry over only within a `family`. There a problem is a point: the logarithms of four sizes. Its `position`
interleaves their bits (a Z-order curve), so that an index scan to either side finds points close by, however many are
stored. The values are stored, so a change here needs a migration that recomputes them.
"""

import math
import zlib
from typing import Any, NamedTuple

from tunery.primitives.conv import Conv
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.problem import Problem

_STEPS_PER_DOUBLING = 4
_OTHER_VARIANT = 2.0


class Place(NamedTuple):
    family: int
    position: int
    sizes: int  # a byte for each
    variant: int  # what else is in the descriptor: layouts, post-ops, modes


def place_of(problem: Problem) -> Place:
    steps = [min(255, round(math.log2(size) * _STEPS_PER_DOUBLING)) for size in _sizes(problem)]
    position = int("".join(map("".join, zip(*(f"{step:08b}" for step in steps), strict=True))), 2)
    return Place(_digest(_family(problem)), position, int.from_bytes(bytes(steps)), _digest(_variant(problem)))


def distance(place: Place, sizes: int, variant: int) -> float:
    """In doublings of one size."""
    steps = sum(abs(a - b) for a, b in zip(place.sizes.to_bytes(4), sizes.to_bytes(4), strict=True))
    return steps / _STEPS_PER_DOUBLING + (variant != place.variant) * _OTHER_VARIANT


def _sizes(problem: Problem) -> tuple[int, int, int, int]:
    if isinstance(problem, Conv):
        return problem.in_channels, problem.out_channels, math.prod(problem.input), problem.batch
    if isinstance(problem, Matmul):
        *batch, rows, columns = problem.dst_shape
        return problem.reduction, columns, rows, math.prod(batch)
    if isinstance(problem, InnerProduct):
        return problem.in_channels * math.prod(problem.input), problem.out_channels, problem.batch, 1
    shape = next(iter(problem.inputs.values())).shape
    return math.prod(shape), math.prod(shape[1:2]), shape[-1], 1


def _family(problem: Problem) -> tuple[Any, ...]:
    groups = getattr(problem, "groups", 1)
    grouping = "dense" if groups == 1 else "depthwise" if groups == getattr(problem, "in_channels", 0) else "grouped"
    fields = ("type", "src_type", "weights_type", "kernel", "stride")
    return problem.op, problem.direction, grouping, *(getattr(problem, name, None) for name in fields)


def _variant(problem: Problem) -> tuple[Any, ...]:
    fields = ("layout", "src_layout", "weights_layout", "dst_layout", "dst_type", "algorithm", "dilation", "fpmath")
    return problem.reads_dst, *(getattr(problem, name, None) for name in fields)


def _digest(value: tuple[Any, ...]) -> int:
    return zlib.crc32(repr(value).encode())
