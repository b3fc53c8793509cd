"""Attention and the rotary embedding."""

import functools
from typing import Any

import torch

from tunery.native.torch_baseline.common import Call, Tensors, Ways
from tunery.primitives.attention import BOTTOM_RIGHT, TOP_LEFT, Attention
from tunery.primitives.rotary import Rotary


def attention_ways(p: Attention) -> Ways:
    """PyTorch has no NaN for a query that sees nothing, and its causal flag does not go with a mask."""
    return {} if p.nan_if_hidden or (p.causal and p.mask_shape) else {"eager": _attention}


def _attention(p: Attention, t: Tensors) -> Call:
    mask = t.get("mask")
    if p.causal == BOTTOM_RIGHT:
        mask = torch.ones(p.queries, p.keys, dtype=torch.bool, device=t["query"].device).tril(p.first_visible - 1)
    return functools.partial(
        torch.nn.functional.scaled_dot_product_attention,
        t["query"],
        t["key"],
        t["value"],
        attn_mask=mask,
        is_causal=p.causal == TOP_LEFT,
        scale=p.scale,
        enable_gqa=p.group > 1,
    )


def rotary_ways(p: Rotary) -> Ways:
    return {"eager": _rotary}


def _rotary(p: Rotary, t: Tensors) -> Call:
    def run() -> Any:
        first, second = t["src"].chunk(2, -1)
        return (t["src"] * t["cos"]).addcmul_(torch.cat((-second, first), -1), t["sin"])

    return run
