"""Describes element-by-element work to movement/pointwise.cpp."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from tunery.native.params.dtype import DType
from tunery.native.params.pointwise import LoopNestParams, OperandParams, PointwiseParams
from tunery.native.params.steps import StepParams
from tunery.native.plan import slots
from tunery.native.post_ops import step_params
from tunery.native.solvers.boxes import Axis, Loop, axes_of, boxes, count_boxes
from tunery.primitives.attributes import Binary, Sum, broadcast_shape
from tunery.primitives.layouts import PLAIN, parse_layout
from tunery.primitives.problem import Problem

# Only blocks that do not divide one another, on several axes at once, come near this.
MAX_BOXES = 1 << 16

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

    @classmethod
    def spread(cls, problem: Problem, name: str) -> Self:
        """An input that repeats along its axes of size one."""
        shape = problem.inputs[name].shape
        return cls.broadcast(problem, name, (1 << len(shape)) - 1, shape)

    def starting_at(self, axis: int, start: int) -> Self:
        return replace(self, axes=(*self.axes[:axis], replace(self.axes[axis], start=start), *self.axes[axis + 1 :]))


Step = tuple[StepParams, Operand | None]


@dataclass(frozen=True)
class Walk:
    """The operands are the kernel's own, and then one for each step but an activation. Loops follow the first."""

    ranges: tuple[range, ...]
    operands: tuple[Operand, ...]
    steps: tuple[StepParams, ...] = ()

    @classmethod
    def over(cls, shape: tuple[int, ...], operands: Iterable[Operand], steps: Iterable[Step]) -> Self:
        steps = list(steps)
        of_steps = (operand for _, operand in steps if operand)
        return cls(tuple(map(range, shape)), (*operands, *of_steps), tuple(params for params, _ in steps))

    @property
    def box_count(self) -> int:
        return count_boxes([operand.axes for operand in self.operands], self.ranges)


def post_op_steps(problem: Problem) -> Iterator[Step]:
    names = (name for name in problem.inputs if name.startswith("post_"))
    for post_op in problem.attributes.post_ops:
        if isinstance(post_op, Binary):
            yield step_params(post_op), Operand.spread(problem, next(names))
        elif isinstance(post_op, Sum):
            dst = Operand.whole(problem, "dst")
            yield step_params(post_op), replace(dst, type=post_op.dtype or dst.type)
        else:
            yield step_params(post_op), None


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
