"""Sums, means, extremes, products and norms along some axes."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunery.primitives.dtypes import FLOAT_TYPES
from tunery.primitives.problem import TensorSpec
from tunery.primitives.reduction import NORMS, Reduction
from tunery.workers.reference.arithmetic import Operand, Operands, Reals, single, stored, sum_over
from tunery.workers.reference.attributes import apply_post_ops
from tunery.workers.reference.axes import Axis, axes_but
from tunery.workers.reference.ball import UNIT, Ball
from tunery.workers.reference.base import Reference
from tunery.workers.reference.data import Sampler

_FOLDS: dict[str, np.ufunc] = {"max": np.maximum, "min": np.minimum, "mul": np.multiply}  # the others add
_EXACT_IN_F32 = 1 / UNIT["f32"]


class ReductionReference(Reference[Reduction]):
    def formula(self, operands: Operands) -> Operands:
        return self._finish(operands, self._fold(self._terms(operands["src"])))

    def _terms(self, src: Reals) -> Reals:
        return np.abs(src) ** self.problem.p if self.problem.algorithm in NORMS else src

    def _fold(self, terms: Reals) -> Reals:
        return np.asarray(_FOLDS.get(self.problem.algorithm, np.add).reduce(terms, self.problem.axes, keepdims=True))

    def _finish(self, operands: Operands, total: Operand) -> Operands:
        problem = self.problem
        if problem.algorithm == "mean":
            total = total / problem.terms
        elif problem.algorithm in NORMS:
            total = (np.maximum if problem.algorithm.endswith("max") else np.add)(total, single(problem.epsilon))
            if problem.p != 1 and "power_p" not in problem.algorithm:
                total = total ** (1 / problem.p)
        return {"dst": apply_post_ops(problem.post_ops, operands, total)}

    def independent_axes(self) -> Iterable[Axis]:
        return axes_but(self.problem.src_shape, self.problem.axes, ("src_shape", "dst_shape"))

    def bounds(self, balls: Operands) -> Operands:
        """A sum of small integers must be exact, so one term that is lost among millions shows."""
        algorithm, terms = self.problem.algorithm, self._terms(balls["src"].value)
        total = Ball(self._fold(terms))
        if algorithm == "mul":
            total = total.widened(np.abs(total.value) * UNIT["f32"] * 8 * math.sqrt(self.problem.terms))
        elif algorithm not in _FOLDS and not self._adds_exactly(terms):
            total = sum_over(Ball(terms).rounded(), self.problem.axes)
        return self._finish(balls, total)

    def _adds_exactly(self, terms: Reals) -> bool:
        return np.array_equal(terms, np.rint(terms)) and self._fold(np.abs(terms)).max() <= _EXACT_IN_F32

    def draw(self, name: str, spec: TensorSpec, sampler: Sampler) -> NDArray[Any]:
        if name != "src":
            return super().draw(name, spec, sampler)
        if self.problem.algorithm == "mul":
            return stored(self._factors(spec, sampler), spec.type)
        if self.problem.algorithm in _FOLDS and sampler.whole:
            return stored(self._with_one_extreme(spec, sampler), spec.type)
        return sampler.values(spec, 1.0 if spec.type in FLOAT_TYPES else 30.0)

    def _factors(self, spec: TensorSpec, sampler: Sampler) -> Any:
        """No partial product leaves f32's range. Whole ones are mostly -1, so that a lost one flips the sign."""
        if spec.type in FLOAT_TYPES and not sampler.whole:
            sizes = np.exp(sampler.uniform(spec.shape, -1, 1) / math.sqrt(self.problem.terms))
            return sizes * sampler.choice(spec.shape, [-1, 1])
        doubled = sampler.uniform(spec.shape, 0, 1) < min(0.5, 3 / self.problem.terms)
        return np.where(doubled, 2, 1 if spec.type == "u8" else -1)

    def _with_one_extreme(self, spec: TensorSpec, sampler: Sampler) -> Any:
        """Each result is its last term or its first, where loops go wrong. A zero from padding would beat them all."""
        problem = self.problem
        values = np.rint(sampler.uniform(spec.shape, 60, 120))
        results = np.arange(math.prod(problem.dst_shape)).reshape(problem.dst_shape)
        extremes = np.rint(sampler.uniform(problem.dst_shape, 1, 50))
        for turn, end in enumerate((slice(-1, None), slice(1))):
            corner = tuple(end if axis in problem.axes else slice(None) for axis in range(len(spec.shape)))
            values[corner] = np.where(results % 2 == turn, extremes, values[corner])
        return values if problem.algorithm == "min" else 255 - values if spec.type == "u8" else -values
