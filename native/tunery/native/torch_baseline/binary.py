"""An operation on two tensors."""

import functools

import torch

from tunery.native.torch_baseline.common import Call, Tensors, Ways, then
from tunery.primitives.binary import COMPARISONS, BinaryOp

_NAMES = {"min": "minimum", "max": "maximum"}  # the others are PyTorch's too


def binary_ways(p: BinaryOp) -> Ways:
    return {"eager": _binary} if len({*p.src_types, p.dst_type}) == 1 else {}


def _binary(p: BinaryOp, t: Tensors) -> Call:
    function = getattr(torch, _NAMES.get(p.algorithm, p.algorithm))
    if p.algorithm in COMPARISONS:
        return then(lambda: function(t["src_0"], t["src_1"]).to(t["dst"].dtype), p.post_ops, t)
    return then(functools.partial(function, t["src_0"], t["src_1"]), p.post_ops, t)
