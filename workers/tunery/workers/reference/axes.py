"""The axes along which a problem's results do not depend on each other, so that a check may repeat a few slices."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from tunery.primitives.problem import Problem


@dataclass(frozen=True)
class Axis:
    """`resize(problem, size)` is the problem with another size on this axis."""

    size: int
    resize: Callable[[Any, int], Problem]


def resized(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    """An axis of size one broadcasts, and so stays."""
    return tuple(size if index == axis and extent > 1 else extent for index, extent in enumerate(shape))


def field_axis(problem: Problem, name: str) -> Axis:
    """The axis whose size is this field."""
    return Axis(getattr(problem, name), lambda problem, size: replace(problem, **{name: size}))


def shape_axis(size: int, axis: int, fields: Collection[str]) -> Axis:
    """An axis that the shapes in these fields have in common."""

    def resize(problem: Any, size: int) -> Any:
        return replace(problem, **{name: resized(getattr(problem, name), axis, size) for name in fields})

    return Axis(size, resize)


def axes_but(
    shape: tuple[int, ...], coupled: Collection[int] = (), fields: Collection[str] = ("shape",)
) -> Iterator[Axis]:
    """All axes of a shape but those along which a result depends on inputs at other indices."""
    return (shape_axis(size, axis, fields) for axis, size in enumerate(shape) if axis not in coupled)
