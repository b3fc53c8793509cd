"""Concat and reorder."""

import functools

import torch

from tunery.native.torch_baseline.common import (
    Call,
    Tensors,
    Ways,
)
from tunery.primitives.movement import Concat, Reorder


def concat_ways(p: Concat) -> Ways:
    return {"eager": _concat}


def reorder_ways(p: Reorder) -> Ways:
    return {} if p.reads_dst else {"eager": _reorder}


def _concat(p: Concat, t: Tensors) -> Call:
    return functools.partial(torch.cat, [t[name] for name in p.inputs], p.axis, out=t["dst"])


def _reorder(p: Reorder, t: Tensors) -> Call:
    return functools.partial(t["dst"].copy_, t["src"])
