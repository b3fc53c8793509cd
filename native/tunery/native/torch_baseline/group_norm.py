"""Group normalization."""

import functools

import torch

from tunery.native.torch_baseline.common import Call, Tensors, Ways, then
from tunery.primitives.group_norm import GroupNorm


def group_norm_ways(p: GroupNorm) -> Ways:
    return {"eager": _group_norm} if not (p.training or p.global_stats) and p.src_type == p.dst_type else {}


def _group_norm(p: GroupNorm, t: Tensors) -> Call:
    scale, shift = (t[name].to(t["src"].dtype) if name in t else None for name in ("scale", "shift"))
    return then(functools.partial(torch.group_norm, t["src"], p.groups, scale, shift, p.epsilon), p.post_ops, t)
