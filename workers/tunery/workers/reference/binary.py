"""An operation on two tensors, element by element."""

import functools
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunery.primitives.binary import SOURCES, BinaryOp
from tunery.primitives.dtypes import FLOAT_TYPES
from tunery.primitives.problem import TensorSpec
from tunery.workers.reference.arithmetic import Operand, Operands
from tunery.workers.reference.attributes import BINARY_UFUNCS, apply_post_ops, dequantized
from tunery.workers.reference.axes import Axis, resized
from tunery.workers.reference.ball import Ball
from tunery.workers.reference.base import Reference
from tunery.workers.reference.data import Sampler

_COMPARISONS: dict[str, np.ufunc] = {
    "ge": np.greater_equal,
    "gt": np.greater,
    "le": np.less_equal,
    "lt": np.less,
    "eq": np.equal,
    "ne": np.not_equal,
}
_LARGEST_INTEGER = 1 << 12  # so that a product is exact in f32


class BinaryReference(Reference[BinaryOp]):
    def formula(self, operands: Operands) -> Operands:
        algorithm = self.problem.algorithm
        first, second = (dequantized(self.problem, operands, name) for name in SOURCES)
        if algorithm in _COMPARISONS:
            result = _compare(first, second, _COMPARISONS[algorithm])
        else:
            result = BINARY_UFUNCS[algorithm](first, second)
        return {"dst": apply_post_ops(self.problem.post_ops, operands, result)}

    def independent_axes(self) -> Iterable[Axis]:
        return (Axis(size, functools.partial(_with_size, axis)) for axis, size in enumerate(self.problem.dst_shape))

    def draw(self, name: str, spec: TensorSpec, sampler: Sampler) -> NDArray[Any]:
        """No source holds a zero to divide by. Whole ones are so few that comparisons meet ties."""
        if name not in SOURCES:
            return super().draw(name, spec, sampler)
        if sampler.whole or spec.type in FLOAT_TYPES:
            return sampler.values(spec, 1.0 if self.problem.dst_type in FLOAT_TYPES else 8.0)
        values = sampler.full_range(spec, _LARGEST_INTEGER)
        return np.where(values == 0, spec.dtype.type(1), values)


def _with_size(axis: int, problem: BinaryOp, size: int) -> BinaryOp:
    return replace(problem, shapes=tuple(resized(shape, axis, size) for shape in problem.shapes))


@functools.singledispatch
def _compare(first: Operand, second: Operand, holds: np.ufunc) -> Operand:
    return holds(first, second).astype(first.dtype)


@_compare.register
def _compare_balls(first: Ball, second: Ball, holds: np.ufunc) -> Ball:
    """Either answer is right where the roundings of the scales could decide it."""
    value, reach = holds(first.value, second.value).astype(np.float64), first.reach + second.reach
    undecided = np.abs(first.value - second.value) < reach
    return Ball(value, undecided.astype(np.float64) if undecided.any() else None)
