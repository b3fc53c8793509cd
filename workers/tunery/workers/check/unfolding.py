"""Lays the distinct slices of a folded tensor over the whole tensor, in its layout and at the speed of memory."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunery.native.tensors import Blocked, Tensor, storage
from tunery.primitives.layouts import ANY, PLAIN, Layout, parse_layout
from tunery.primitives.problem import TensorSpec
from tunery.workers.check.folding import Indices

_PIECE = 1 << 16  # elements: few enough to stay in the cache, and enough to hide Python's overhead
_LONGEST_ROW = 1 << 18  # that is made in one go
HELD_ELEMENTS = 1 << 23  # at most, of rows that are made once and used wherever they repeat


def layout_of(spec: TensorSpec) -> Layout:
    return parse_layout(PLAIN if spec.layout == ANY else spec.layout, len(spec.shape)) if spec.shape else Layout(())


def in_memory_order(tensor: Tensor, spec: TensorSpec) -> NDArray[Any]:
    """A contiguous view of the tensor's storage, padding included."""
    return storage(tensor) if isinstance(tensor, Blocked) else tensor.transpose(layout_of(spec).order)


class Unfolded:
    """A whole tensor's storage, made piece by piece so that it is never held at once."""

    def __init__(self, small: NDArray[Any], indices: Indices, spec: TensorSpec, padding: float = 0) -> None:
        self._small, self._indices, self._shape, self._padding = small, indices, spec.shape, padding
        self._layout = layout_of(spec)
        self._axes = [axis for axis in self._layout.order if spec.shape[axis] > 1]
        self._distinct_rows = None
        if self._axes and (outer := self._axes[0]) in indices and self._layout.block(outer) == 1:
            count = small.shape[outer]
            if count * self._size(self._axes[1:]) <= HELD_ELEMENTS:
                self._distinct_rows = self._expanded(small, self._axes[1:]).reshape(count, -1)

    def pieces(self, memory: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any], NDArray[Any]]]:
        """Consecutive pieces of `memory`, each with its offset and with the values that belong there."""
        flat, offset = memory.reshape(-1), 0
        for run in self._runs(self._small, self._axes):
            for values in np.array_split(run.reshape(-1), max(1, run.size // _PIECE)):
                yield offset, flat[offset : offset + len(values)], values
                offset += len(values)

    def write(self, memory: NDArray[Any]) -> None:
        for _, piece, values in self.pieces(memory):
            piece[...] = values

    def _runs(self, values: NDArray[Any], axes: list[int]) -> Iterator[NDArray[Any]]:
        """Unfolds `axes`, which lie in memory in this order."""
        if len(axes) < 2 and self._size(axes) <= _PIECE:
            yield self._expanded(values, axes)
            return
        axis, *inner = axes
        block, row = self._layout.block(axis), self._size(inner)
        step = block * max(1, _PIECE // (block * row))
        for start in range(0, self._shape[axis], step):
            stop = min(start + step, self._shape[axis])
            rows = self._indices[axis][start:stop] if axis in self._indices else np.arange(start, stop)
            if self._distinct_rows is not None:
                yield self._distinct_rows[rows[0] if len(rows) == 1 else rows]
            elif row > _LONGEST_ROW:
                yield from self._runs(_taken(values, rows, axis), inner)
            else:
                yield self._expanded(_taken(values, rows, axis), inner)

    def _size(self, axes: list[int]) -> int:
        return math.prod(self._shape[axis] for axis in axes)

    def _expanded(self, values: NDArray[Any], axes: list[int]) -> NDArray[Any]:
        """Unfolded along `axes`, and in storage order."""
        layout, folded = self._layout, [axis for axis in reversed(axes) if axis in self._indices]
        for axis in folded:
            if layout.block(axis) > 1:
                values = _taken(values, self._indices[axis], axis)
        values = _laid_out(values, layout, self._padding)
        for axis in folded:
            if layout.block(axis) == 1:
                values = values.take(self._indices[axis], layout.order.index(axis))
        return values


def _taken(values: NDArray[Any], index: NDArray[np.intp], axis: int) -> NDArray[Any]:
    """Unlike `take`, it does not first copy a strided array whole."""
    return values[(slice(None),) * axis + (index,)]


def _laid_out(values: NDArray[Any], layout: Layout, padding: float) -> NDArray[Any]:
    """Logical values in storage order. This shares nothing with `Blocked`, so that each checks the other."""
    if not layout.blocks:
        return np.ascontiguousarray(values.transpose(layout.order))
    padded = np.full(
        [size + -size % layout.block(axis) for axis, size in enumerate(values.shape)], padding, values.dtype
    )
    padded[tuple(map(slice, values.shape))] = values
    parts = _parts(layout, values.shape)
    by_axis = sorted(range(len(parts)), key=lambda part: parts[part][0])
    return np.ascontiguousarray(padded.reshape([parts[part][1] for part in by_axis]).transpose(np.argsort(by_axis)))


def _parts(layout: Layout, shape: tuple[int, ...]) -> list[tuple[int, int]]:
    """The logical axis and the size of each storage axis."""
    owners = [*layout.order, *(axis for axis, _ in layout.blocks)]
    return list(zip(owners, layout.storage_shape(shape), strict=True))


def position(spec: TensorSpec, offset: int) -> tuple[int, ...]:
    """The logical index of an element of the storage. In padding it lies outside the shape."""
    parts = _parts(layout_of(spec), spec.shape)
    index = [0] * len(spec.shape)
    for (axis, size), digit in zip(parts, np.unravel_index(offset, [size for _, size in parts]), strict=True):
        index[axis] = index[axis] * size + int(digit)
    return tuple(index)


def distinct_slices(tensor: Tensor, spec: TensorSpec, indices: Indices) -> NDArray[Any]:
    """The small tensor, from the first place at which each of its slices occurs."""
    layout = layout_of(spec)
    firsts = {axis: np.unique(index, return_index=True)[1] for axis, index in indices.items()}
    extent = tuple(int(firsts[axis][-1]) + 1 if axis in firsts else size for axis, size in enumerate(spec.shape))
    memory = in_memory_order(tensor, spec)[tuple(map(slice, layout.storage_shape(extent)))]
    for axis, first in firsts.items():
        if len(first) < extent[axis]:  # only on an axis that a window slides along, which is never blocked
            memory = _taken(memory, first, layout.order.index(axis))
    shape = tuple(len(firsts[axis]) if axis in firsts else size for axis, size in enumerate(spec.shape))
    return np.asarray(Blocked(memory, shape, layout.tag))
