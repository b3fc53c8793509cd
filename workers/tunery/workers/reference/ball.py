"""Values with a bound on how far an honest kernel may be from them.

Running a reference formula on balls derives its error bound step by step, so cancellation, steep activations and
long chains of post-ops need no rule of their own.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tunery.native.tensors import LARGEST
from tunery.primitives.dtypes import NUMPY_TYPES
from tunery.workers.reference.activations import activate, slope
from tunery.workers.reference.arithmetic import SMALLEST_NORMAL, Reals, add_up, join, rearrange

# The largest relative error of one rounding, and the largest absolute one near zero.
UNIT = {"f32": 2.0**-24, "f16": 2.0**-11, "bf16": 2.0**-8}
UNDERFLOW = {"f32": SMALLEST_NORMAL, "f16": 2.0**-25, "bf16": SMALLEST_NORMAL}

FUNCTION_ERROR = 1e-6  # allowed to an approximated function: relative, and also absolute for activations
PIECEWISE_LINEAR = ("relu", "clip", "clip_v2", "linear")
_GATE_SATURATES = 16  # past this, a smooth gate is 0 or 1 in f32
_WITH_A_DIP = ("gelu_erf", "gelu_tanh", "swish", "hardswish")


@dataclass(frozen=True, eq=False)
class Ball(NDArrayOperatorsMixin):
    """`value` is float64's result. A kernel that computes in `precision` is within `radius` of it.

    A radius of None says that no step has rounded yet. One that is not finite says that nothing is known.
    """

    value: Reals
    radius: Any = None
    precision: str = "f32"

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.value)

    @property
    def reach(self) -> Any:
        return 0.0 if self.radius is None else self.radius

    def reshape(self, shape: tuple[int, ...]) -> "Ball":
        return _rearrange(self, lambda values: values.reshape(shape))

    def widened(self, extra: Any) -> "Ball":
        return Ball(self.value, extra + self.reach, self.precision)

    def rounded(self) -> "Ball":
        """After one rounding, charged twice over so that a kernel may reorder or fuse neighbouring steps."""
        if self.radius is None and np.array_equal(self.value.astype(NUMPY_TYPES[self.precision]), self.value):
            return self
        size = np.abs(self.value)
        size += self.reach
        radius = size * (2 * UNIT[self.precision])
        radius += self.reach
        radius += UNDERFLOW[self.precision]
        if not size.max() < LARGEST[self.precision]:
            radius = np.where(size < LARGEST[self.precision], radius, np.inf)
        return Ball(self.value, radius, self.precision)

    def through(self, function: Callable[[Reals], Reals]) -> "Ball":
        """The image under a function that is monotonic, or convex or concave, across the ball."""
        value = np.asarray(function(self.value))
        if self.radius is None:
            return Ball(value, None, self.precision)
        below, above = function(self.value - self.radius), function(self.value + self.radius)
        radius = np.maximum(np.abs(below - value), np.abs(above - value))
        return Ball(value, np.where(np.isfinite(self.radius), radius, np.inf), self.precision)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc not in _UFUNCS:
            return NotImplemented
        return _UFUNCS[ufunc](*(x if isinstance(x, Ball) else _constant(x, self.precision) for x in inputs))


def _constant(value: Any, precision: str) -> Ball:
    held = Ball(np.asarray(value, np.float64)).rounded()
    return Ball(held.value, held.radius, precision)


def _result(a: Ball, b: Ball, value: Any, radius: Callable[[], Any]) -> Ball:
    return Ball(np.asarray(value), None if a.radius is None and b.radius is None else radius(), a.precision)


def _add(ufunc: np.ufunc, a: Ball, b: Ball) -> Ball:
    return _result(a, b, ufunc(a.value, b.value), lambda: a.reach + b.reach).rounded()


def _multiply(a: Ball, b: Ball) -> Ball:
    def radius() -> Any:
        from_a = a.reach * (np.abs(b.value) + b.reach)
        return from_a if b.radius is None else from_a + np.abs(a.value) * b.radius

    return _result(a, b, a.value * b.value, radius).rounded()


def _divide(a: Ball, b: Ball) -> Ball:
    """Kernels may multiply by the reciprocal."""
    may_be_zero = np.where(np.abs(b.value) > b.reach, 0, np.inf)
    reciprocal = b.through(np.reciprocal).rounded()
    return _multiply(a, reciprocal.widened(may_be_zero) if may_be_zero.any() else reciprocal)


def _select(ufunc: np.ufunc, a: Ball, b: Ball) -> Ball:
    value = ufunc(a.value, b.value)

    def radius() -> Any:
        below, above = ufunc(a.value - a.reach, b.value - b.reach), ufunc(a.value + a.reach, b.value + b.reach)
        return np.where(np.isfinite(a.reach + b.reach), np.maximum(value - below, above - value), np.inf)

    return _result(a, b, value, radius)


def _greater(a: Ball, b: Ball) -> Ball:
    return a.through(lambda values: np.asarray(values > b.value, np.float64))


def _approximated(x: Ball, function: Callable[[Reals], Reals], floor: float = 0.0) -> Ball:
    image = x.through(function)
    return image.widened(FUNCTION_ERROR * (np.abs(image.value) + image.reach + floor)).rounded()


def _power(base: Ball, exponent: Ball) -> Ball:
    """Kernels may take exp(exponent * log(base)), which magnifies the logarithm's error."""
    image = _approximated(base, lambda values: np.maximum(values, 0) ** exponent.value)
    return image.widened(FUNCTION_ERROR / 4 * image.value * np.abs(np.log(image.value + SMALLEST_NORMAL)))


_UFUNCS: dict[np.ufunc, Callable[..., Ball]] = {
    np.add: functools.partial(_add, np.add),
    np.subtract: functools.partial(_add, np.subtract),
    np.multiply: _multiply,
    np.divide: _divide,
    np.minimum: functools.partial(_select, np.minimum),
    np.maximum: functools.partial(_select, np.maximum),
    np.greater: _greater,
    np.power: _power,
    np.exp: lambda x: _approximated(x, np.exp),
    np.log: lambda x: _approximated(x, np.log, floor=1.0),
}


@rearrange.register
def _rearrange(x: Ball, move: Callable[[Reals], Reals]) -> Ball:
    return Ball(move(x.value), None if x.radius is None else move(np.broadcast_to(x.radius, x.shape)), x.precision)


@join.register
def _join(first: Ball, others: list[Ball], axis: int) -> Ball:
    parts = [first, *others]
    value = np.concatenate([part.value for part in parts], axis)
    if all(part.radius is None for part in parts):
        return Ball(value)
    return Ball(value, np.concatenate([np.broadcast_to(part.reach, part.shape) for part in parts], axis))


@add_up.register
def _add_up(x: Ball, total: Callable[[Reals], Reals], terms: int) -> Ball:
    """Roundings add up like a random walk, and a partial sum is within the total plus four deviations."""
    value = total(x.value)
    partial_sums = np.abs(value) + 4 * np.sqrt(total(x.value * x.value))
    inherited = 0.0 if x.radius is None else total(np.broadcast_to(x.radius, x.shape))
    return Ball(value, inherited + 4 * math.sqrt(terms) * UNIT[x.precision] * partial_sums, x.precision)


@activate.register
def _activate(x: Ball, algorithm: str, alpha: float, beta: float) -> Ball:
    def function(values: Reals) -> Any:
        return activate(values, algorithm, alpha, beta)

    if algorithm == "linear":
        return _add(np.add, x * np.float32(alpha), _constant(np.float32(beta), x.precision))
    if algorithm in PIECEWISE_LINEAR:
        return x.through(function).rounded()
    size = np.abs(x.value) + x.reach
    image = _approximated(x, function, floor=max(1.0, abs(alpha)) if algorithm == "elu" else 1.0)
    if algorithm in _WITH_A_DIP:
        # The gate's error is multiplied by x, and a wide ball can hide the dip between its ends and its middle.
        gate = np.minimum(size, _GATE_SATURATES)
        if algorithm == "hardswish" and alpha:
            gate = np.minimum(size, (1 + abs(beta)) / abs(alpha)) * (1 + abs(beta))
        return image.widened(2 * UNIT["f32"] * gate + np.minimum(x.reach, max(1.0, abs(alpha)) * x.reach**2))
    return image


@slope.register
def _slope(x: Ball, algorithm: str, alpha: float, beta: float, from_dst: bool = False) -> Ball:
    if algorithm == "hardswish" and alpha:  # rounding decides on which side of a step its gate falls
        x = x.widened(4 * UNIT["f32"] * (np.abs(x.value) + (1 + abs(beta)) / abs(alpha)))

    def function(values: Reals) -> Any:
        return slope(values, algorithm, alpha, beta, from_dst)

    if algorithm in PIECEWISE_LINEAR:
        return x.through(function)
    return _approximated(x, function, floor=max(1.0, abs(alpha)) if algorithm == "elu" else 1.0)
