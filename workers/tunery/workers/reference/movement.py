"""Concat, split and reorder."""

import functools
import itertools

import numpy as np

from tunery.primitives.movement import Concat, Reorder, Split
from tunery.workers.reference.arithmetic import Operand, Operands, rearrange
from tunery.workers.reference.attributes import apply_post_ops, dequantized, quantized


@functools.singledispatch
def join(first: Operand, others: list[Operand], axis: int) -> Operand:
    return np.concatenate([first, *others], axis)


def concat(problem: Concat, operands: Operands) -> Operands:
    first, *others = (dequantized(problem, operands, f"src_{index}") for index in range(len(problem.shapes)))
    return {"dst": join(first, others, problem.axis)}


def split(problem: Split, operands: Operands) -> Operands:
    ranges = itertools.pairwise(itertools.accumulate(problem.sizes, initial=0))
    return {
        name: rearrange(operands["src"], functools.partial(np.take, indices=np.arange(*ends), axis=problem.axis))
        for name, ends in zip(problem.outputs, ranges, strict=True)
    }


def reorder(problem: Reorder, operands: Operands) -> Operands:
    result = apply_post_ops(problem.post_ops, operands, dequantized(problem, operands, "src"))
    return {"dst": quantized(problem, operands, result)}
