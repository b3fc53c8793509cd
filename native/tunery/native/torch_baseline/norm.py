"""Batch and layer normalization."""

import functools

import torch.nn.functional as F

from tunery.native.torch_baseline.common import (
    Call,
    Tensors,
    Ways,
    then,
)
from tunery.primitives.attributes import Activation
from tunery.primitives.norm import BatchNorm, LayerNorm
from tunery.primitives.problem import FORWARD


def batch_norm_ways(p: BatchNorm) -> Ways:
    return {"eager": _batch_norm} if p.direction == FORWARD and not p.training else {}


def layer_norm_ways(p: LayerNorm) -> Ways:
    ordinary = not (p.training or p.global_stats or (p.rms and p.shift)) and p.src_type == p.dst_type
    return {"eager": _layer_norm} if ordinary else {}


def _batch_norm(p: BatchNorm, t: Tensors) -> Call:
    operands = (t.get(name) for name in ("src", "mean", "variance", "scale", "shift"))
    normalize = functools.partial(F.batch_norm, *operands, not p.global_stats, eps=p.epsilon)
    return then(normalize, (Activation("relu"),) * p.relu, t)


def _layer_norm(p: LayerNorm, t: Tensors) -> Call:
    scale, shift = (t[name].to(t["src"].dtype) if name in t else None for name in ("scale", "shift"))
    if p.rms:
        return functools.partial(F.rms_norm, t["src"], p.shape[-1:], scale, p.epsilon)
    return functools.partial(F.layer_norm, t["src"], p.shape[-1:], scale, shift, p.epsilon)
