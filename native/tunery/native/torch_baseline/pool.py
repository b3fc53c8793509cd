"""Max and average pooling."""

import functools

import torch.nn.functional as F

from tunery.native.torch_baseline.common import (
    Call,
    Tensors,
    Ways,
    pads_evenly,
)
from tunery.primitives.pool import Pool


def pool_ways(p: Pool) -> Ways:
    ordinary = pads_evenly(p) and p.src_type == p.dst_type and (p.algorithm == "max" or max(p.dilation) == 1)
    return {"eager": _pool} if ordinary else {}


def _pool(p: Pool, t: Tensors) -> Call:
    geometry = (t["src"], p.kernel, p.stride, p.padding)
    if p.algorithm == "max":
        return functools.partial(getattr(F, f"max_pool{len(p.input)}d"), *geometry, p.dilation)
    return functools.partial(getattr(F, f"avg_pool{len(p.input)}d"), *geometry, False, "include" in p.algorithm)
