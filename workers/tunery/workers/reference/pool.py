"""Max and average pooling."""

import math

import numpy as np

from tunery.primitives.pool import Pool
from tunery.workers.reference.arithmetic import Operands, Reals, add_up, rearrange
from tunery.workers.reference.window import taps


def pool(problem: Pool, operands: Operands) -> Operands:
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
