"""Memory that layers read and write, and the ways in which a node may see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_lowercase
from typing import Self

from tunery.graph.nodes import Node
from tunery.graph.sizes import Shape, Size, product
from tunery.primitives.dtypes import TYPE_BYTES
from tunery.primitives.layouts import canonical_layout, parse_layout


@dataclass(frozen=True, eq=False)
class Buffer:
    """Dense memory. A layer writes it, or else the framework computes it as `node`.

    One that `grows` is a cache. It goes to the caller in its own layout and with room to spare, so that the next run's
    may be the very memory that it `begins_with`.
    """

    shape: Shape
    type: str
    layout: str
    node: Node | None = None
    grows: bool = False
    begins_with: "Buffer | None" = None

    @cached_property
    def strides(self) -> Shape:
        return strides_of(self.layout, self.shape)

    @cached_property
    def nbytes(self) -> Size:
        return product(self.shape) * TYPE_BYTES[self.type]


@dataclass(frozen=True)
class View:
    """All of a buffer, with its axes permuted, merged or split."""

    buffer: Buffer
    shape: Shape
    strides: Shape

    @classmethod
    def of(cls, buffer: Buffer) -> Self:
        return cls(buffer, buffer.shape, buffer.strides)

    @cached_property
    def order(self) -> list[int]:
        """The axes as they lie in memory, outermost first. Each one's stride is the product of the sizes inside it."""
        left = [axis for axis, size in enumerate(self.shape) if size != 1]
        inside: list[int] = []
        while left:
            stride = product(self.shape[axis] for axis in inside)
            inside.insert(0, next(axis for axis in left if self.strides[axis] == stride))
            left.remove(inside[0])
        return [axis for axis, size in enumerate(self.shape) if size == 1] + inside

    @property
    def layout(self) -> str:
        return layout_of(self.shape, self.order)

    def permuted(self, axes: Sequence[int]) -> "View":
        return View(self.buffer, tuple(self.shape[axis] for axis in axes), tuple(self.strides[axis] for axis in axes))

    def reshaped(self, shape: Shape) -> "View | None":
        """None if it merges axes that are not neighbours in memory."""
        runs = self._runs()
        strides: list[Size] = []
        filled: Size = 1
        for size in reversed(shape):
            length, step = runs[-1] if runs else (1, 1)
            strides.insert(0, filled * step)
            filled = filled * size
            if runs and filled == length:
                runs.pop()
                filled = 1
        return None if runs or filled != 1 else View(self.buffer, shape, tuple(strides))

    def _runs(self) -> list[tuple[Size, Size]]:
        """The length and stride of each group of neighbouring axes that can be walked as one."""
        runs: list[tuple[Size, Size]] = []
        for size, stride in zip(self.shape, self.strides, strict=True):
            if size != 1:
                outer = runs.pop()[0] if runs and runs[-1][1] == size * stride else 1
                runs.append((outer * size, stride))
        return runs


def strides_of(layout: str, shape: Shape) -> Shape:
    order = parse_layout(layout, len(shape)).order
    return tuple(product(shape[inner] for inner in order[order.index(axis) + 1 :]) for axis in range(len(shape)))


def layout_of(shape: Shape, order: Sequence[int]) -> str:
    return canonical("".join(ascii_lowercase[axis] for axis in order), shape)


def canonical(layout: str, shape: Shape) -> str:
    """A symbolic size counts as more than one. A layout that is right for that is right for one as well."""
    return canonical_layout(layout, tuple(1 if size == 1 else 2 for size in shape))


def last_two_swapped(rank: int) -> tuple[int, ...]:
    return (*range(rank - 2), rank - 1, rank - 2)
