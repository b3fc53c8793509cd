"""What every primitive computes, in float64 NumPy that shares no code with the kernels."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tunery.primitives.problem import Problem
from tunery.workers.reference import contraction, eltwise, movement, norm, pool
from tunery.workers.reference.arithmetic import Operands, Reals, stored

__all__ = ["FORMULAS", "evaluate", "stored"]

FORMULAS: dict[str, Callable[[Any, Operands], Operands]] = {
    "conv": contraction.contraction,
    "deconv": contraction.contraction,
    "matmul": contraction.contraction,
    "ip": contraction.contraction,
    "eltwise": eltwise.eltwise,
    "softmax": eltwise.softmax,
    "pool": pool.pool,
    "bnorm": norm.batch_norm,
    "lnorm": norm.layer_norm,
    "lrn": norm.lrn,
    "concat": movement.concat,
    "split": movement.split,
    "reorder": movement.reorder,
}


def evaluate(problem: Problem, arrays: Mapping[str, Any]) -> dict[str, Reals]:
    """Every output, before it is rounded to its type. `arrays` has the inputs, and the old `dst` for a sum post-op."""
    specs = {**problem.inputs, **({"dst": problem.outputs["dst"]} if problem.reads_dst else {})}
    operands = {
        name: np.asarray(arrays[name] if name in arrays else spec.dtype.type(spec.default), np.float64).reshape(
            spec.shape
        )
        for name, spec in specs.items()
        if name in arrays or spec.default is not None
    }
    with np.errstate(all="ignore"):
        results = FORMULAS[problem.op](problem, operands)
    return {name: np.asarray(results[name], np.float64) for name in problem.outputs}
