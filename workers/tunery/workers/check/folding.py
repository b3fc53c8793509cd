"""Checks a large problem, in every element, for the price of a small one.

Along some axes, such as a convolution's batch and output channels, a result depends only on inputs at its own index.
If the inputs repeat a few random slices along such an axis, the results repeat in the same order. So the reference
is needed only for the distinct slices. The order is random, and so has no period for a wrong stride to hide in.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunery.primitives.problem import Problem
from tunery.workers.reference import reference_for
from tunery.workers.reference.axes import Axis

WORK = 1 << 20  # what a reference should cost at most, in elements
_FLOPS_PER_ELEMENT = 400
_STRETCH = 6  # times the work that is spent rather than crop an image or keep too few results
_FEWEST_RESULTS = 512
_FEWEST_SLICES = 5
_LEAST_SAVING = 0.15  # of the work, for which a step gives up distinct slices

Indices = Mapping[int, NDArray[np.intp]]  # for each folded axis of a tensor, the distinct slice at each position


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
) -> tuple[Problem, dict[Axis, int], dict[int, dict[str, _Crop]]]:
    """The small problem, how many distinct slices it keeps of each folded axis, and how its images are cropped."""
    small, sizes = _with_fewer_slices(problem, work)
    if not reference_for(problem).slides or _work(small) <= _STRETCH * work:
        return small, sizes, {}
    cropped, crops = _cropped(problem, period)
    return *_with_fewer_slices(cropped, work), crops


def _with_fewer_slices(problem: Problem, work: int) -> tuple[Problem, dict[Axis, int]]:
    axes = list(reference_for(problem).independent_axes())
    sizes: dict[Axis, int] = {}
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
    transposed = problem.transposed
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
