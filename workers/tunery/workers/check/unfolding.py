"""Lays the distinct slices of a folded tensor over the whole tensor, in its layout and at the speed of memory."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunery.native.tensors import Blocked, Tensor, storage
from tunery.primitives.layouts import ANY, PLAIN, Layout, parse_layout
from tunery.primitives.problem import TensorSpec
from tunery.workers.check.folding import Indices

_PIECE = 1 << 16  # elements: few enough to stay in the cache, and enough to hide Python's overhead


def layout_of(spec: TensorSpec) -> Layout:
    return parse_layout(PLAIN if spec.layout == ANY else spec.layout, len(spec.shape)) if spec.shape else Layout(())


def in_memory_order(tensor: Tensor, spec: TensorSpec) -> NDArray[Any]:
    """A contiguous view of the tensor's storage, padding included."""
    return storage(tensor) if isinstance(tensor, Blocked) else tensor.transpose(layout_of(spec).order)


class Unfolded:
    """A whole tensor's storage as rows along its outermost axis, of which only the distinct ones are held."""

    def __init__(self, small: NDArray[Any], indices: Indices, spec: TensorSpec, padding: float = 0) -> None:
        layout = layout_of(spec)
        outermost = next((axis for axis in layout.order if spec.shape[axis] > 1), -1)
        repeated = outermost if outermost in indices and layout.block(outermost) == 1 else None
        for axis in indices:
            if layout.block(axis) > 1:
                small = small.take(indices[axis], axis)
        rows = _laid_out(small, layout, padding)
        for axis in reversed(layout.order):
            if axis in indices and axis != repeated and layout.block(axis) == 1:
                rows = rows.take(indices[axis], layout.order.index(axis))
        self._order = None if repeated is None else indices[repeated]
        self._rows = rows.reshape(
            -1 if repeated is None else small.shape[repeated], *([] if repeated is None else [-1])
        )

    def pieces(self, memory: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any], NDArray[Any]]]:
        """Consecutive pieces of `memory`, each with its offset and with the values that belong there."""
        flat, width = memory.reshape(-1), math.prod(self._rows.shape[1:])
        if self._order is not None and width < _PIECE:
            step = _PIECE // width
            for row in range(0, len(self._order), step):
                values = self._rows.take(self._order[row : row + step], 0).reshape(-1)
                yield row * width, flat[row * width : row * width + len(values)], values
            return
        for number, row_values in enumerate(
            [self._rows] if self._order is None else map(self._rows.__getitem__, self._order)
        ):
            for start in range(0, len(row_values), _PIECE):
                values, offset = row_values[start : start + _PIECE], number * len(row_values) + start
                yield offset, flat[offset : offset + len(values)], values

    def write(self, memory: NDArray[Any]) -> None:
        for _, piece, values in self.pieces(memory):
            piece[...] = values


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


def corner(tensor: Tensor, spec: TensorSpec, shape: tuple[int, ...]) -> NDArray[Any]:
    """The leading `shape` of a tensor."""
    if isinstance(tensor, Blocked):
        blocks = tensor.data[tuple(map(slice, layout_of(spec).storage_shape(shape)))]
        return np.asarray(replace(tensor, data=blocks, shape=shape))
    return tensor[tuple(map(slice, shape))]
