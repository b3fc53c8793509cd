"""Describes element-by-element work to movement/pointwise.cpp."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from tunery.native.solvers.boxes import Axis, Box, Loop, axes_of, boxes, count_boxes
from tunery.primitives.attributes import broadcast_shape
from tunery.primitives.layouts import PLAIN, parse_layout
from tunery.primitives.problem import Problem

Params = dict[str, Any]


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
    steps: tuple[Params, ...] = ()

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


def pointwise_params(problem: Problem, walks: Sequence[Walk], threads: int, tile: int, width: int) -> Params:
    """A tile has about `tile` elements, and where it is transposed, at most `width` adjacent ones in dst."""
    slots = {name: index for index, name in enumerate(problem.tensors)}
    described = []
    for walk in walks:
        for box in boxes([operand.axes for operand in walk.operands], walk.ranges):
            loops, extents = _tiled(box, tile, width)
            operands = [
                {
                    "slot": slots[operand.name],
                    "type": operand.type,
                    "offset": box.offsets[index],
                    "strides": [loop.strides[index] for loop in loops],
                }
                for index, operand in enumerate(walk.operands)
            ]
            counts = [loop.trips for loop in loops]
            described.append({"counts": counts, "tile": extents, "operands": operands, "steps": walk.steps})
    return {"threads": threads, "boxes": described}


def _tiled(box: Box, tile: int, width: int) -> tuple[list[Loop], list[int]]:
    """The loops, ending with a tile's rows and columns, and a tile's extent along each."""
    once = Loop(1, (1,) * len(box.offsets))
    *outer, columns = [once] * (2 - len(box.loops)) + list(box.loops)
    # If an operand is contiguous along another loop than dst, that one makes the rows, and the tile is transposed.
    crossing = (
        place
        for index, stride in enumerate(columns.strides)
        for place, loop in enumerate(outer)
        if stride > 1 and loop.strides[index] == 1 and loop.trips > 1
    )
    place = next(crossing, None)
    rows = outer.pop(-1 if place is None else place)
    if place is None:
        wide = min(columns.trips, tile)
        high = tile // wide
    else:
        wide = min(columns.trips, max(width, tile // rows.trips // 16 * 16))
        high = max(tile // wide // 16, 1) * 16
    return [*outer, rows, columns], [*[1] * len(outer), min(rows.trips, high), wide]
