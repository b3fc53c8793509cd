"""Activations and softmax."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from tunery.native.torch_baseline.common import (
    Call,
    Tensors,
    Ways,
    activation_call,
    aten,
    then,
)
from tunery.primitives.eltwise import Eltwise, Softmax
from tunery.primitives.problem import FORWARD

_GRADIENTS: dict[tuple[str, float, bool], Callable[[Any, Any], Any]] = {
    ("relu", 0, False): lambda gradient, src: aten.threshold_backward.default(gradient, src, 0),
    ("relu", 0, True): lambda gradient, dst: aten.threshold_backward.default(gradient, dst, 0),
    ("logistic", 0, False): lambda gradient, src: aten.sigmoid_backward.default(gradient, src.sigmoid()),
    ("logistic", 0, True): aten.sigmoid_backward.default,
    ("tanh", 0, False): lambda gradient, src: aten.tanh_backward.default(gradient, src.tanh()),
    ("tanh", 0, True): aten.tanh_backward.default,
    ("gelu_erf", 0, False): aten.gelu_backward.default,
    ("gelu_tanh", 0, False): functools.partial(aten.gelu_backward.default, approximate="tanh"),
    ("swish", 1, False): aten.silu_backward.default,
}


def eltwise_ways(p: Eltwise) -> Ways:
    if p.direction == FORWARD:
        return {"eager": _eltwise}
    return {"eager": _eltwise_gradient} if (p.algorithm, p.alpha, p.from_dst) in _GRADIENTS else {}


def softmax_ways(p: Softmax) -> Ways:
    return {"eager": _softmax if p.direction == FORWARD else _softmax_gradient} if p.src_type == p.dst_type else {}


def _eltwise(p: Eltwise, t: Tensors) -> Call:
    return then(
        functools.partial(activation_call(p.algorithm, p.alpha, p.beta, in_place=False), t["src"]), p.post_ops, t
    )


def _eltwise_gradient(p: Eltwise, t: Tensors) -> Call:
    gradient = _GRADIENTS[p.algorithm, p.alpha, p.from_dst]
    return functools.partial(gradient, t["diff_dst"], t["dst" if p.from_dst else "src"])


def _softmax(p: Softmax, t: Tensors) -> Call:
    return functools.partial(torch.log_softmax if p.log else torch.softmax, t["src"], p.axis)


def _softmax_gradient(p: Softmax, t: Tensors) -> Call:
    gradient = aten._log_softmax_backward_data if p.log else aten._softmax_backward_data
    return functools.partial(gradient.default, t["diff_dst"], t["dst"], p.axis, t["dst"].dtype)
