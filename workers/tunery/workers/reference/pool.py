"""Max and average pooling."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tunery.primitives.pool import Pool
from tunery.workers.reference.arithmetic import Operands, Reals, add_up, rearrange
from tunery.workers.reference.axes import Axis, field_axis
from tunery.workers.reference.base import Reference
from tunery.workers.reference.data import Sampler
from tunery.workers.reference.window import taps


class PoolReference(Reference[Pool]):
    def formula(self, operands: Operands) -> Operands:
        problem = self.problem

        def combine(values: Reals, ufunc: np.ufunc = np.add, start: float = 0.0) -> Reals:
            result = np.full((*values.shape[:2], *problem.output), start)
            for _, src, dst in taps(problem):
                region = result[dst]
                ufunc(region, values[src], out=region)
            return result

        if problem.algorithm == "max":
            return {"dst": rearrange(operands["src"], lambda values: combine(values, np.maximum, -math.inf))}
        size = math.prod(problem.kernel)
        divisor = size if problem.algorithm == "avg_include_padding" else combine(np.ones((1, 1, *problem.input)))
        return {"dst": add_up(operands["src"], combine, size) / divisor}

    def independent_axes(self) -> Iterable[Axis]:
        return (field_axis(self.problem, name) for name in ("batch", "channels"))

    @property
    def slides(self) -> bool:
        return True

    def activations(self, shape: tuple[int, ...], sampler: Sampler) -> Any:
        # A window of negative values shows whether max pooling counts its padding.
        return np.rint(sampler.uniform(shape, -200, 20)) / 2 if sampler.whole else super().activations(shape, sampler)
