"""Activations as primitives of their own, and softmax."""

import numpy as np

from tunery.primitives.eltwise import Eltwise, Softmax
from tunery.primitives.problem import FORWARD
from tunery.workers.reference.activations import activate, slope
from tunery.workers.reference.arithmetic import Operands, rearrange, sum_over
from tunery.workers.reference.attributes import apply_post_ops


def eltwise(problem: Eltwise, operands: Operands) -> Operands:
    function = problem.algorithm, problem.alpha, problem.beta
    if problem.direction == FORWARD:
        return {"dst": apply_post_ops(problem.post_ops, operands, activate(operands["src"], *function))}
    saved = operands["dst" if problem.from_dst else "src"]
    return {"diff_src": slope(saved, *function, problem.from_dst) * operands["diff_dst"]}


def softmax(problem: Softmax, operands: Operands) -> Operands:
    src = operands["src"]
    shifted = src - rearrange(src, lambda values: values.max(problem.axis, keepdims=True))
    powers = np.exp(shifted)
    total = sum_over(powers, (problem.axis,))
    return {"dst": shifted - np.log(total) if problem.log else powers / total}
