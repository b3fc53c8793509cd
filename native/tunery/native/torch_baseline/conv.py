"""Convolution and transposed convolution."""

import functools
from typing import Any

import torch

from tunery.native.torch_baseline.common import (
    Call,
    Tensors,
    Ways,
    aten,
    bias_of,
    fused,
    has_one_type,
    pads_evenly,
    then,
)
from tunery.primitives.attributes import Activation, Sum
from tunery.primitives.conv import Conv
from tunery.primitives.layouts import ANY
from tunery.primitives.problem import BACKWARD_DATA, FORWARD

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def conv_ways(p: Conv) -> Ways:
    if not (has_one_type(p) and pads_evenly(p)):
        return {}
    if p.direction != FORWARD:
        return {"eager": _conv_gradient}
    freezes = p.weights_layout == ANY and not p.transposed
    return {"eager": _conv, "frozen": _frozen_conv} if freezes else {"eager": _conv}


def _conv_arguments(p: Conv, weights: Any, activations: Any) -> tuple[Any, tuple[Any, ...]]:
    """The weights as PyTorch keeps them, and the geometry as `aten.convolution` takes it."""
    if p.transposed:
        weights = weights.unflatten(0, (p.groups, -1)).transpose(1, 2).flatten(0, 1).contiguous()
    if p.weights_layout == ANY and activations.stride(1) == 1 and weights.dim() in _CHANNELS_LAST:
        weights = weights.contiguous(memory_format=_CHANNELS_LAST[weights.dim()])
    extra = [begin - end if p.transposed else 0 for begin, end in zip(p.padding, p.padding_end, strict=True)]
    return weights, (p.stride, p.padding, p.dilation, p.transposed, extra, p.groups)


def _conv(p: Conv, t: Tensors) -> Call:
    weights, geometry = _conv_arguments(p, t["weights"], t["src"])
    return then(functools.partial(torch.convolution, t["src"], weights, bias_of(t), *geometry), p.post_ops, t)


def _frozen_conv(p: Conv, t: Tensors) -> Call:
    geometry = (p.padding, p.stride, p.dilation, p.groups)
    weights = torch.ops.mkldnn._reorder_convolution_weight(t["weights"].contiguous(), *geometry, p.shapes["src"])
    convolve, arguments = torch.ops.mkldnn._convolution_pointwise, (weights, bias_of(t), *geometry)
    if p.post_ops[:1] == (Sum(),):
        relu = p.post_ops[1:2] == (Activation("relu"),)
        fusion: tuple[Any, ...] = ("add", None, "relu" if relu else None, [], None)
        return then(
            functools.partial(convolve.binary, t["src"], t["dst"], *arguments, *fusion), p.post_ops[1 + relu :], t
        )
    activation, rest = fused(p.post_ops)
    return then(functools.partial(convolve.default, t["src"], *arguments, *activation), rest, t)


def _conv_gradient(p: Conv, t: Tensors) -> Call:
    data = p.direction == BACKWARD_DATA
    weights, geometry = _conv_arguments(p, t["weights" if data else "diff_weights"], t["diff_dst"])
    wanted = [data, not data, "diff_bias" in t]
    arguments = (t["diff_dst"], t["diff_src" if data else "src"], weights, [p.out_channels], *geometry, wanted)
    return lambda: tuple(each for each in aten.convolution_backward.default(*arguments) if each is not None)
