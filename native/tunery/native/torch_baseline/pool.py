"""Max and average pooling."""

import functools

import torch.nn.functional as F

from tunery.native.torch_baseline.common import (
    Call,
    Tensors,
    Ways,
    aten,
    pads_evenly,
)
from tunery.primitives.pool import Pool
from tunery.primitives.problem import FORWARD


def pool_ways(p: Pool) -> Ways:
    ordinary = pads_evenly(p) and p.src_type == p.dst_type and (p.algorithm == "max" or max(p.dilation) == 1)
    if p.direction == FORWARD:
        return {"eager": _pool} if ordinary else {}
    return {"eager": _pool_gradient} if ordinary and len(p.input) > 1 else {}


def _pool(p: Pool, t: Tensors) -> Call:
    geometry = (t["src"], p.kernel, p.stride, p.padding)
    if p.algorithm == "max":
        return functools.partial(getattr(F, f"max_pool{len(p.input)}d"), *geometry, p.dilation)
    return functools.partial(getattr(F, f"avg_pool{len(p.input)}d"), *geometry, False, "include" in p.algorithm)


def _pool_gradient(p: Pool, t: Tensors) -> Call:
    """PyTorch's forward pass saves where each largest element is, so finding them is not timed."""
    geometry, rank = (p.kernel, p.stride, p.padding), len(p.input)
    if p.algorithm == "max":
        _, indices = getattr(aten, f"max_pool{rank}d_with_indices").default(t["src"], *geometry, p.dilation)
        gradient = getattr(aten, f"max_pool{rank}d_with_indices_backward").default
        return functools.partial(gradient, t["diff_dst"], t["src"], *geometry, p.dilation, False, indices)
    gradient = getattr(aten, f"avg_pool{rank}d_backward").default
    return functools.partial(gradient, t["diff_dst"], t["diff_src"], *geometry, False, "include" in p.algorithm, None)
