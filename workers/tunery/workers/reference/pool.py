"""Max and average pooling."""

import functools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tunery.primitives.pool import Pool
from tunery.primitives.problem import FORWARD
from tunery.workers.reference.arithmetic import Operands, Reals, add_up, rearrange
from tunery.workers.reference.axes import Axis, field_axis
from tunery.workers.reference.ball import Ball
from tunery.workers.reference.base import Reference
from tunery.workers.reference.data import Sampler
from tunery.workers.reference.window import taps


class PoolReference(Reference[Pool]):
    def formula(self, operands: Operands) -> Operands:
        problem, size = self.problem, math.prod(self.problem.kernel)
        if problem.algorithm == "max":
            if problem.direction == FORWARD:
                return {"dst": rearrange(operands["src"], self._largest)}
            src = operands["src"].value if isinstance(operands["src"], Ball) else operands["src"]
            return {"diff_src": add_up(operands["diff_dst"], functools.partial(self._to_first_largest, src), size)}
        counts_padding = problem.algorithm == "avg_include_padding"
        divisor = size if counts_padding else self._combine(np.ones((1, 1, *problem.input)))
        if problem.direction == FORWARD:
            return {"dst": add_up(operands["src"], self._combine, size) / divisor}
        return {"diff_src": add_up(operands["diff_dst"] / divisor, self._spread, size)}

    def _combine(self, values: Reals, ufunc: np.ufunc = np.add, start: float = 0.0) -> Reals:
        result = np.full((*values.shape[:2], *self.problem.output), start)
        for _, src, dst in taps(self.problem):
            region = result[dst]
            ufunc(region, values[src], out=region)
        return result

    def _largest(self, values: Reals) -> Reals:
        return self._combine(values, np.maximum, -math.inf)

    def _spread(self, shares: Reals) -> Reals:
        result = np.zeros((*shares.shape[:2], *self.problem.input))
        for _, src, dst in taps(self.problem):
            result[src] += shares[dst]
        return result

    def _to_first_largest(self, values: Reals, gradient: Reals) -> Reals:
        """A NaN counts as the largest."""
        largest, result = self._largest(values), np.zeros(values.shape)
        waiting = np.ones(largest.shape, bool)
        for _, src, dst in taps(self.problem):
            takes = waiting[dst] & ((values[src] == largest[dst]) | np.isnan(values[src]))
            result[src] += np.where(takes, gradient[dst], 0)
            waiting[dst] &= ~takes
        return result

    def independent_axes(self) -> Iterable[Axis]:
        return (field_axis(self.problem, name) for name in ("batch", "channels"))

    @property
    def slides(self) -> bool:
        return self.problem.direction == FORWARD

    def activations(self, shape: tuple[int, ...], sampler: Sampler) -> Any:
        # A window of negative values shows whether max pooling counts its padding.
        return np.rint(sampler.uniform(shape, -200, 20)) / 2 if sampler.whole else super().activations(shape, sampler)
