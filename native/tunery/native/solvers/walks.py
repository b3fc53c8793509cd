"""Describes element-by-element work to movement/pointwise.cpp."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from tunery.native.params.dtype import DType
from tunery.native.params.pointwise import LoopNestParams, OperandParams, PointwiseParams
from tunery.native.params.steps import StepParams
from tunery.native.plan import slots
from tunery.native.solvers.boxes import Axis, Loop, axes_of, boxes, count_boxes
from tunery.primitives.attributes import broadcast_shape
from tunery.primitives.layouts import PLAIN, parse_layout
from tunery.primitives.problem import Problem

_SQUARE = 16  # the most lanes that are transposed at once
_TRANSPOSED_GROWTH = 8  # each of its many streams must run long enough for the hardware to prefetch it


@dataclass(frozen=True)
class Operand:
    name: str
    type: str
    axes: tuple[Axis, ...]

    @classmethod
    def whole(cls, problem: Problem, name: str) -> Self:
        spec = problem.inputs.get(name) or problem.outputs[name]
        return cls(name, spec.type, axes_of(spec))

    @classmethod
    def broadcast(cls, problem: Problem, name: str, mask: int, shape: tuple[int, ...]) -> Self:
        """An input that varies along the axes of `shape` in `mask`, whether or not it has the others."""
        spec, full = problem.inputs[name], broadcast_shape(mask, shape)
        axes = axes_of(spec if spec.shape == full else replace(spec, shape=full, layout=PLAIN))
        return cls(name, spec.type, tuple(axis if size > 1 else Axis() for axis, size in zip(axes, full, strict=True)))

    def starting_at(self, axis: int, start: int) -> Self:
        return replace(self, axes=(*self.axes[:axis], replace(self.axes[axis], start=start), *self.axes[axis + 1 :]))


@dataclass(frozen=True)
class Walk:
    """The operands are dst, src, and one for each step but an activation. With dst alone, it is zeroed."""

    ranges: tuple[range, ...]
    operands: tuple[Operand, ...]
    steps: tuple[StepParams, ...] = ()

    @property
    def box_count(self) -> int:
        return count_boxes([operand.axes for operand in self.operands], self.ranges)


def padding_walks(problem: Problem) -> Iterator[Walk]:
    """Zeroes the block padding of every output."""
    for name, spec in problem.outputs.items():
        layout = parse_layout(spec.layout, len(spec.shape))
        padded = [size + -size % layout.block(axis) for axis, size in enumerate(spec.shape)]
        for axis, size in enumerate(spec.shape):
            if padded[axis] > size:
                ranges = (*map(range, spec.shape[:axis]), range(size, padded[axis]), *map(range, padded[axis + 1 :]))
                yield Walk(ranges, (Operand.whole(problem, name),))


def pointwise_params(problem: Problem, walks: Sequence[Walk], threads: int, tile: int, width: int) -> PointwiseParams:
    """A tile has about `tile` elements. A transposed one has more, of which about `width` are adjacent in dst."""
    slot = slots(problem)
    described = []
    for walk in walks:
        for box in boxes([operand.axes for operand in walk.operands], walk.ranges):
            loops = (Loop(1, (1,) * len(box.offsets)),) * (2 - len(box.loops)) + box.loops
            operands = [
                OperandParams(
                    slot=slot[operand.name],
                    type=DType[operand.type],
                    offset=box.offsets[index],
                    strides=[loop.strides[index] for loop in loops],
                )
                for index, operand in enumerate(walk.operands)
            ]
            extents, row_loop = _tiling(loops, tile, width)
            counts = [loop.trips for loop in loops]
            described.append(
                LoopNestParams(counts=counts, tile=extents, row_loop=row_loop, operands=operands, steps=walk.steps)
            )
    return PointwiseParams(threads=threads, boxes=described)


def _tiling(loops: Sequence[Loop], tile: int, width: int) -> tuple[list[int], int]:
    """A tile's extent along each loop, and the loop that makes its rows."""
    *outer, columns = loops
    # If an operand is contiguous along another loop than dst, that one makes the rows, and the tile is transposed.
    crossing = [
        place
        for index, stride in enumerate(columns.strides)
        for place, loop in enumerate(outer)
        if stride > 1 and loop.strides[index] == 1 and loop.trips > 1
    ]
    if crossing:
        row_loop, tile = crossing[0], tile * _TRANSPOSED_GROWTH
        wide = min(columns.trips, max(width, tile // outer[row_loop].trips // _SQUARE * _SQUARE))
        high = max(tile // wide // _SQUARE, 1) * _SQUARE
    else:
        wide = min(columns.trips, tile)
        high = tile // wide
        # The innermost loop that fills a good part of a tile.
        row_loop = max(range(len(outer)), key=lambda place: (min(outer[place].trips, high // 4), place))
    extents = [min(loop.trips, high) if place == row_loop else 1 for place, loop in enumerate(outer)]
    return [*extents, wide], row_loop
