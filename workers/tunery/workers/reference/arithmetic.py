"""The arithmetic that formulas are written in.

A formula uses only operators, NumPy's ufuncs, `reshape` and functions that dispatch on their first argument. So it
runs on float64 arrays and also on the checker's balls, which carry an error bound through the same steps.
"""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tunery.primitives.dtypes import FLOAT_TYPES, INTEGER_RANGES, NUMPY_TYPES

Reals: TypeAlias = NDArray[np.float64]
Operand: TypeAlias = Any  # float64 values, or a ball around them
Operands: TypeAlias = Mapping[str, Operand]

SMALLEST_NORMAL = 2.0**-126


def single(constant: float) -> float:
    """A descriptor's constant as kernels hold it."""
    return float(np.float32(constant))


@functools.singledispatch
def rearrange(x: Operand, move: Callable[[Reals], Reals]) -> Operand:
    """`move(x)`, where each result is one element of x or the largest of several."""
    return move(x)


@functools.singledispatch
def join(first: Operand, others: list[Operand], axis: int) -> Operand:
    return np.concatenate([first, *others], axis)


@functools.singledispatch
def add_up(x: Operand, total: Callable[[Reals], Reals], terms: int) -> Operand:
    """`total(x)`, where each result is the sum of at most `terms` elements of x."""
    return total(x)


def sum_over(x: Operand, axes: tuple[int, ...]) -> Operand:
    return add_up(x, lambda values: values.sum(axes, keepdims=True), math.prod(x.shape[axis] for axis in axes))


def mean_over(x: Operand, axes: tuple[int, ...]) -> Operand:
    return sum_over(x, axes) / math.prod(x.shape[axis] for axis in axes)


def stored(values: NDArray[Any], type_name: str) -> NDArray[Any]:
    """What a kernel stores for these results: it rounds to even, saturates integers and flushes subnormal bf16."""
    dtype = NUMPY_TYPES[type_name]
    with np.errstate(all="ignore"):
        if type_name not in FLOAT_TYPES:
            whole = np.rint(np.asarray(values, np.float64))
            return np.asarray(np.clip(whole, *INTEGER_RANGES[type_name])).astype(dtype)
        singles = np.asarray(values, np.float32)
        if type_name == "bf16":
            singles = np.where(np.abs(singles) < SMALLEST_NORMAL, singles * 0, singles)
        return singles.astype(dtype, copy=False)
