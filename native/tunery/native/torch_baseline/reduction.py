"""Reductions."""

import functools

import torch

from tunery.native.torch_baseline.common import Call, Tensors, Ways, then
from tunery.primitives.reduction import Reduction

_FUNCTIONS = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin}


def reduction_ways(p: Reduction) -> Ways:
    is_plain_norm = p.algorithm in ("norm_lp_max", "norm_lp_sum") and not p.epsilon
    ordinary = p.axes and p.src_type == p.dst_type  # to PyTorch, no axes mean all of them
    return {"eager": _reduction} if ordinary and (p.algorithm in _FUNCTIONS or is_plain_norm) else {}


def _reduction(p: Reduction, t: Tensors) -> Call:
    function = _FUNCTIONS.get(p.algorithm) or functools.partial(torch.linalg.vector_norm, ord=p.p)
    return then(functools.partial(function, t["src"], dim=p.axes, keepdim=True), p.post_ops, t)
