"""Batch and layer normalization."""

import functools
import itertools
from typing import Any

import torch
import torch.nn.functional as F

from tunery.native.torch_baseline.common import (
    Call,
    Tensors,
    Ways,
    aten,
    then,
)
from tunery.primitives.attributes import Activation
from tunery.primitives.norm import BatchNorm, LayerNorm
from tunery.primitives.problem import FORWARD

_GRADIENTS = ("diff_src", "diff_scale", "diff_shift")


def batch_norm_ways(p: BatchNorm) -> Ways:
    if p.direction == FORWARD:
        return {"eager": _batch_norm}
    return {} if p.global_stats else {"eager": _batch_norm_gradient}


def layer_norm_ways(p: LayerNorm) -> Ways:
    if p.global_stats or p.src_type != p.dst_type or (p.rms and (p.shift or p.direction != FORWARD)):
        return {}
    return {"eager": _layer_norm if p.direction == FORWARD else _layer_norm_gradient}


def _batch_norm(p: BatchNorm, t: Tensors) -> Call:
    operands = (t.get(name) for name in ("src", "mean", "variance", "scale", "shift"))
    normalize = functools.partial(F.batch_norm, *operands, not p.global_stats, eps=p.epsilon)
    return then(normalize, (Activation("relu"),) * p.relu, t)


def _batch_norm_gradient(p: BatchNorm, t: Tensors) -> Call:
    """By the library that PyTorch picks for the forward pass."""
    src, scale = t["src"], t["scale"] if p.scale else torch.ones_like(t["mean"])
    *_, reserve, library = aten._batch_norm_impl_index.default(src, scale, scale, None, None, True, 0, p.epsilon, True)
    saved = scale, None, None, t["mean"], (t["variance"] + p.epsilon).rsqrt(), True, p.epsilon
    wanted = [name in p.outputs for name in _GRADIENTS]
    positive = t["workspace"].to(src.dtype) if p.relu else None

    def run() -> Any:
        gradient = aten.threshold_backward.default(t["diff_dst"], positive, 0) if p.relu else t["diff_dst"]
        found = aten._batch_norm_impl_index_backward.default(library, src, gradient, *saved, wanted, reserve)
        return tuple(itertools.compress(found, wanted))

    return run


def _layer_norm(p: LayerNorm, t: Tensors) -> Call:
    scale, shift = (t[name].to(t["src"].dtype) if name in t else None for name in ("scale", "shift"))
    if p.rms:
        return functools.partial(F.rms_norm, t["src"], p.shape[-1:], scale, p.epsilon)
    return functools.partial(F.layer_norm, t["src"], p.shape[-1:], scale, shift, p.epsilon)


def _layer_norm_gradient(p: LayerNorm, t: Tensors) -> Call:
    scale, shift = (t[name].to(t["src"].dtype) if name in t else None for name in ("scale", "diff_shift"))
    statistics = t["mean"].unsqueeze(-1), (t["variance"] + p.epsilon).rsqrt().unsqueeze(-1)
    wanted = [name in p.outputs for name in _GRADIENTS]
    arguments = t["diff_dst"], t["src"], p.shape[-1:], *statistics, scale, shift, wanted
    return lambda: tuple(itertools.compress(aten.native_layer_norm_backward.default(*arguments), wanted))
