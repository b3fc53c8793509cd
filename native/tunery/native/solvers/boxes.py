"""Cuts a walk over tensors in different layouts into boxes: loop nests in which every tensor has constant strides."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tunery.primitives.layouts import parse_layout
from tunery.primitives.problem import TensorSpec


class Digit(NamedTuple):
    """An index i along one axis adds `i // period % radix * stride` to an element's offset."""

    period: int
    radix: int
    stride: int


@dataclass(frozen=True)
class Axis:
    """Where one tensor keeps the elements along an axis of the walk. With no digits it is broadcast."""

    digits: tuple[Digit, ...] = ()
    start: int = 0

    def offset(self, index: int) -> int:
        return sum((self.start + index) // period % radix * stride for period, radix, stride in self.digits)

    def cuts(self, begin: int, end: int) -> Iterator[range]:
        """For each level of blocks that has some, the indices inside (begin, end) where a block starts."""
        for period, _, _ in self.digits:
            if period > 1 and (starts := range(begin + period - (self.start + begin) % period, end, period)):
                yield starts


class Loop(NamedTuple):
    trips: int
    strides: tuple[int, ...]  # one per tensor


class Box(NamedTuple):
    offsets: tuple[int, ...]  # one per tensor
    loops: tuple[Loop, ...]


def axes_of(spec: TensorSpec) -> tuple[Axis, ...]:
    layout = parse_layout(spec.layout, len(spec.shape))
    storage = layout.storage_shape(spec.shape)
    digits: list[list[Digit]] = [[] for _ in spec.shape]
    for place, axis in reversed(list(enumerate([*layout.order, *(axis for axis, _ in layout.blocks)]))):
        period = math.prod(digit.radix for digit in digits[axis])
        digits[axis].append(Digit(period, storage[place], math.prod(storage[place + 1 :])))
    return tuple(Axis(tuple(axis_digits)) for axis_digits in digits)


def count_boxes(tensors: Sequence[Sequence[Axis]], ranges: Sequence[range]) -> int:
    return math.prod(map(len, _pieces_by_axis(tensors, ranges)))


def boxes(tensors: Sequence[Sequence[Axis]], ranges: Sequence[range]) -> Iterator[Box]:
    """Boxes that cover `ranges` exactly once. Loops are in the first tensor's memory order, and as few as can be."""
    for pieces in itertools.product(*_pieces_by_axis(tensors, ranges)):
        offsets = tuple(map(sum, zip(*(piece.offsets for piece in pieces), strict=True)))
        loops = sorted((loop for piece in pieces for loop in piece.loops), key=lambda loop: -loop.strides[0])
        yield Box(offsets, _merged(loops))


def _pieces_by_axis(tensors: Sequence[Sequence[Axis]], ranges: Sequence[range]) -> list[list[Box]]:
    return [list(_pieces(axes, indices.start, indices.stop)) for indices, *axes in zip(ranges, *tensors, strict=True)]


def _pieces(axes: Sequence[Axis], begin: int, end: int) -> Iterator[Box]:
    """The boxes of one axis. Offsets repeat with the blocks' common period, so only one period needs cutting."""
    if begin == end:
        return
    cuts = [starts for axis in axes for starts in axis.cuts(begin, end)]
    period = math.lcm(*(starts.step for starts in cuts))
    if end - begin == 1:
        yield Box(tuple(axis.offset(begin) for axis in axes), ())
    elif (repeats := (end - begin) // period) > 1:
        outer = Loop(repeats, tuple(axis.offset(begin + period) - axis.offset(begin) for axis in axes))
        for piece in _pieces(axes, begin, begin + period):
            yield Box(piece.offsets, (outer, *piece.loops))
        yield from _pieces(axes, begin + repeats * period, end)
    else:
        for first, last in itertools.pairwise([begin, *max(cuts, key=lambda starts: starts.step), end]):
            yield from _pieces(axes, first, last)


def _merged(loops: Sequence[Loop]) -> tuple[Loop, ...]:
    merged: list[Loop] = []
    for loop in loops:
        if merged and merged[-1].strides == tuple(stride * loop.trips for stride in loop.strides):
            merged[-1] = Loop(merged[-1].trips * loop.trips, loop.strides)
        else:
            merged.append(loop)
    return tuple(merged)
