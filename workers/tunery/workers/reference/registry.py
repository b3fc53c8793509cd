"""The reference of every primitive that has one."""

from typing import Any

from tunery.primitives.errors import Unsupported
from tunery.primitives.problem import Problem
from tunery.workers.reference import (
    attention,
    binary,
    conv,
    eltwise,
    group_norm,
    matmul,
    movement,
    norm,
    pool,
    reduction,
    rotary,
)
from tunery.workers.reference.base import Reference

REFERENCES: dict[str, type[Reference[Any]]] = {
    "conv": conv.ConvReference,
    "deconv": conv.ConvReference,
    "matmul": matmul.MatmulReference,
    "ip": matmul.InnerProductReference,
    "eltwise": eltwise.EltwiseReference,
    "softmax": eltwise.SoftmaxReference,
    "pool": pool.PoolReference,
    "bnorm": norm.BatchNormReference,
    "lnorm": norm.LayerNormReference,
    "lrn": norm.LrnReference,
    "concat": movement.ConcatReference,
    "split": movement.SplitReference,
    "reorder": movement.ReorderReference,
    "binary": binary.BinaryReference,
    "reduction": reduction.ReductionReference,
    "gnorm": group_norm.GroupNormReference,
    "attention": attention.AttentionReference,
    "rotary": rotary.RotaryReference,
}


def reference_for(problem: Problem) -> Reference[Any]:
    if problem.op not in REFERENCES:
        raise Unsupported(f"tunery has no float64 reference for this {problem.op}")
    return REFERENCES[problem.op](problem)
