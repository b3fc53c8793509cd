"""Lays the distinct slices of a folded tensor over the whole tensor, in its layout and at the speed of memory."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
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
    """A whole tensor's storage, made piece by piece along its outermost axis so that it is never held at once."""

    def __init__(self, small: NDArray[Any], indices: Indices, spec: TensorSpec, padding: float = 0) -> None:
        self._small, self._indices, self._padding = small, dict(indices), padding
        self._layout = layout_of(spec)
        outermost = next((axis for axis in self._layout.order if spec.shape[axis] > 1), None)
        self._axis = None if outermost is None or self._layout.block(outermost) > 1 else outermost
        if self._axis is not None:
            self._order = self._indices.pop(self._axis, None)
            self._step = max(1, _PIECE * spec.shape[self._axis] // math.prod(spec.shape))

    def pieces(self, memory: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any], NDArray[Any]]]:
        """Consecutive pieces of `memory`, each with its offset and with the values that belong there."""
        flat, offset = memory.reshape(-1), 0
        for run in self._runs():
            for values in np.array_split(run.reshape(-1), max(1, run.size // _PIECE)):
                yield offset, flat[offset : offset + len(values)], values
                offset += len(values)

    def _runs(self) -> Iterator[NDArray[Any]]:
        if self._axis is None:
            yield self._expanded(self._small)
        elif self._order is None:
            starts = range(self._step, self._small.shape[self._axis], self._step)
            yield from map(self._expanded, np.split(self._small, starts, self._axis))
        else:
            for start in range(0, len(self._order), self._step):
                rows = self._order[start : start + self._step]
                yield self._distinct_rows[rows[0] if len(rows) == 1 else rows]

    @cached_property
    def _distinct_rows(self) -> NDArray[Any]:
        return self._expanded(self._small).reshape(self._small.shape[self._axis or 0], -1)

    def _expanded(self, values: NDArray[Any]) -> NDArray[Any]:
        """Unfolded along every axis but the outermost, and in storage order."""
        layout = self._layout
        for axis, index in self._indices.items():
            if layout.block(axis) > 1:
                values = values.take(index, axis)
        values = _laid_out(values, layout, self._padding)
        for place, axis in reversed(list(enumerate(layout.order))):
            if axis in self._indices and layout.block(axis) == 1:
                values = values.take(self._indices[axis], place)
        return values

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
