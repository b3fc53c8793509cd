"""Checks a large problem, in every element, for the price of a small one.

Along some axes, such as a convolution's batch and output channels, a result depends only on inputs at its own index.
If the inputs repeat a few random slices along such an axis, the results repeat in the same order. So the reference
is needed only for the distinct slices. The order is random, and so has no period for a wrong stride to hide in.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunery.primitives.conv import Conv
from tunery.primitives.eltwise import Softmax
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.movement import Concat, Split
from tunery.primitives.norm import LRN, BatchNorm, LayerNorm
from tunery.primitives.pool import Pool
from tunery.primitives.problem import BACKWARD_DATA, FORWARD, Problem
from tunery.primitives.window import Window

WORK = 1 << 20  # what a reference should cost at most, in elements
_FLOPS_PER_ELEMENT = 400
_STRETCH = 6  # times the work that is spent rather than crop an image or keep too few results
_FEWEST_RESULTS = 512
_FEWEST_SLICES = 5
_LEAST_SAVING = 0.15  # of the work, for which a step gives up distinct slices

Indices = Mapping[int, NDArray[np.intp]]  # for each folded axis of a tensor, the distinct slice at each position


@dataclass(frozen=True)
class _Axis:
    size: int
    resize: Callable[[Any, int], Problem]


@dataclass(frozen=True)
class _Crop:
    """Whole periods are removed from one tensor's spatial axis, past a margin that no padding reaches beyond."""

    margin: int
    period: int
    removed: int

    def times(self, stride: int) -> "_Crop":
        return _Crop(self.margin * stride, self.period * stride, self.removed * stride)

    def index(self, size: int) -> NDArray[np.intp]:
        index = np.arange(size)
        index[self.margin + self.removed :] -= self.removed
        index[self.margin : self.margin + self.removed] = self.margin + np.arange(self.removed) % self.period
        return index


@dataclass(frozen=True)
class Fold:
    """`problem` is the small one. Its first input must repeat with these periods on these axes."""

    problem: Problem
    indices: Mapping[str, Indices]
    periods: Mapping[int, int]


def fold(problem: Problem, random: np.random.Generator, period: int, work: int = WORK) -> Fold:
    """`period` is that of an image which is too large even once its batch and channels are folded."""
    small, sizes, crops = shrink(problem, period, work)
    indices: dict[str, dict[int, NDArray[np.intp]]] = {name: {} for name in problem.tensors}
    for axis, distinct in sizes.items():
        # Steps of 1 to distinct - 1 make neighbours differ.
        steps = random.integers(1, distinct, axis.size)
        steps[:distinct] = 1
        order = (np.cumsum(steps) - 1) % distinct
        resized = axis.resize(problem, distinct).tensors
        for name, spec in problem.tensors.items():
            for position, (before, after) in enumerate(zip(spec.shape, resized[name].shape, strict=True)):
                if before != after:
                    width = before // axis.size  # the channels of a group
                    indices[name][position] = (order[:, None] * width + np.arange(width)).ravel()
    for position, by_side in crops.items():
        for name, spec in problem.tensors.items():
            if spec.shape[position:][:1] != small.tensors[name].shape[position:][:1]:
                indices[name][position] = by_side[_side(name)].index(spec.shape[position])
    first_side = _side(next(iter(problem.inputs)))
    return Fold(small, indices, {position: by_side[first_side].period for position, by_side in crops.items()})


def shrink(
    problem: Problem, period: int, work: int = WORK
) -> tuple[Problem, dict[_Axis, int], dict[int, dict[str, _Crop]]]:
    """The small problem, how many distinct slices it keeps of each folded axis, and how its images are cropped."""
    small, sizes = _with_fewer_slices(problem, work)
    slides = isinstance(problem, Window) and problem.direction in (FORWARD, BACKWARD_DATA)
    if not slides or _work(small) <= _STRETCH * work:
        return small, sizes, {}
    cropped, crops = _cropped(problem, period)
    return *_with_fewer_slices(cropped, work), crops


def _with_fewer_slices(problem: Problem, work: int) -> tuple[Problem, dict[_Axis, int]]:
    axes = list(_independent_axes(problem))
    sizes: dict[_Axis, int] = {}
    while _work(problem) > work:
        for axis in sorted(axes, key=lambda axis: -sizes.get(axis, axis.size)):
            size = max(_FEWEST_SLICES, sizes.get(axis, axis.size) // 2 | 1)
            if size < axis.size and _is_worth(problem, smaller := axis.resize(problem, size), work):
                problem, sizes[axis] = smaller, size
                break
        else:
            break
    return problem, sizes


def _is_worth(problem: Problem, smaller: Problem, work: int) -> bool:
    """A fault below the output's rounding shows only in some results, so a long reduction keeps enough of them."""
    results = math.prod(next(iter(smaller.outputs.values())).shape)
    affordable = _work(problem) <= _STRETCH * work
    return _work(smaller) < (1 - _LEAST_SAVING) * _work(problem) and (results >= _FEWEST_RESULTS or not affordable)


def _cropped(problem: Any, period: int) -> tuple[Problem, dict[int, dict[str, _Crop]]]:
    """Away from its edges, a window that slides over a periodic image gives a periodic result."""
    crops, sizes = {}, list(problem.input)
    transposed = getattr(problem, "transposed", False)
    for axis, positions in enumerate(problem.input if transposed else problem.output):
        stride = problem.stride[axis]
        margin = (problem.span[axis] + abs(problem.padding[axis]) + abs(problem.padding_end[axis])) // stride + 2
        dense = _Crop(margin, period, (positions - 2 * margin - period) // period * period)
        if dense.removed > 0:
            src, dst = (dense, dense.times(stride)) if transposed else (dense.times(stride), dense)
            crops[axis + 2] = {"src": src, "dst": dst}
            sizes[axis] -= src.removed
    return replace(problem, input=tuple(sizes)) if crops else problem, crops


def _side(name: str) -> str:
    return "src" if name in ("src", "diff_src") else "dst"


def _work(problem: Problem) -> float:
    return sum(math.prod(spec.shape) for spec in problem.tensors.values()) + problem.flops / _FLOPS_PER_ELEMENT


def _independent_axes(problem: Any) -> Iterator[_Axis]:
    if isinstance(problem, Conv | InnerProduct):
        reduced = {FORWARD: "in_channels", BACKWARD_DATA: "out_channels"}.get(problem.direction, "batch")
        free = [name for name in ("batch", "in_channels", "out_channels") if name != reduced]
        if isinstance(problem, Conv) and problem.groups > 1:
            free = [name for name in free if name == "batch"]
            yield _Axis(problem.groups, _with_groups)
        yield from (_field(problem, name) for name in free)
    elif isinstance(problem, Pool):
        yield from (_field(problem, name) for name in ("batch", "channels"))
    elif isinstance(problem, Matmul):
        grouped = any(entry.groups[1:] > (1,) for entry in problem.scales + problem.zero_points)
        yield from (_matmul_axis(problem, axis) for axis in range(len(problem.dst_shape) - grouped))
    else:
        shape = problem.dst_shape if isinstance(problem, Concat) else problem.shape
        yield from (_shape_axis(shape, axis) for axis in range(len(shape)) if not _couples(problem, axis))


def _couples(problem: Problem, axis: int) -> bool:
    """Whether a result depends on inputs at other indices of this axis."""
    if isinstance(problem, Softmax | Concat | Split):
        return axis == problem.axis
    if isinstance(problem, BatchNorm):
        return axis != 1 and not (problem.global_stats and problem.direction in (FORWARD, BACKWARD_DATA))
    if isinstance(problem, LayerNorm):
        return axis == len(problem.shape) - 1
    return isinstance(problem, LRN) and (axis > 1 if problem.within else axis == 1)


def _field(problem: Problem, name: str) -> _Axis:
    return _Axis(getattr(problem, name), lambda problem, size: replace(problem, **{name: size}))


def _with_groups(problem: Conv, groups: int) -> Conv:
    inputs, outputs = problem.in_channels // problem.groups, problem.out_channels // problem.groups
    return replace(problem, groups=groups, in_channels=inputs * groups, out_channels=outputs * groups)


def _resized(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    """An axis of size one broadcasts, and so stays."""
    return tuple(size if index == axis and extent > 1 else extent for index, extent in enumerate(shape))


def _matmul_axis(problem: Matmul, axis: int) -> _Axis:
    last = len(problem.dst_shape) - 1

    def resize(problem: Matmul, size: int) -> Matmul:
        src = problem.src_shape if axis == last else _resized(problem.src_shape, axis, size)
        weights = problem.weights_shape if axis == last - 1 else _resized(problem.weights_shape, axis, size)
        return replace(problem, src_shape=src, weights_shape=weights)

    return _Axis(problem.dst_shape[axis], resize)


def _shape_axis(shape: tuple[int, ...], axis: int) -> _Axis:
    def resize(problem: Any, size: int) -> Any:
        if isinstance(problem, Concat):
            return replace(problem, shapes=tuple(_resized(part, axis, size) for part in problem.shapes))
        return replace(problem, shape=_resized(problem.shape, axis, size))

    return _Axis(shape[axis], resize)
