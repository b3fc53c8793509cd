"""What every primitive computes, in float64 NumPy that shares no code with the kernels, and how to test it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tunery.primitives.problem import Problem
from tunery.workers.reference.arithmetic import Reals, stored
from tunery.workers.reference.registry import reference_for

__all__ = ["evaluate", "reference_for", "stored"]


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
        results = reference_for(problem).formula(operands)
    return {name: np.asarray(results[name], np.float64) for name in problem.outputs}
