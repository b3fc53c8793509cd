"""Matmul and the inner product."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F

from tunery.native.torch_baseline.common import (
    Call,
    Tensors,
    Ways,
    bias_of,
    fused,
    has_one_type,
    then,
)
from tunery.primitives.contraction import Contraction
from tunery.primitives.layouts import ANY
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.problem import BACKWARD_DATA, FORWARD


class _Layer(NamedTuple):
    """A linear layer's operands. Flattening src may copy, so `rows` is part of each call."""

    rows: Call
    matrix: Any  # outputs by inputs


def inner_product_ways(p: InnerProduct) -> Ways:
    if not has_one_type(p):
        return {}
    return _linear_ways(p, _inner_product_layer) if p.direction == FORWARD else {"eager": _inner_product_gradient}


def matmul_ways(p: Matmul) -> Ways:
    if not has_one_type(p):
        return {}
    *batch, _, columns = p.shapes["weights"]
    one_matrix = all(size == 1 for size in (*batch, *p.shapes["bias"][:-1]))
    is_linear = one_matrix and (not p.bias_type or p.shapes["bias"][-1] == columns)
    return _linear_ways(p, _matmul_layer) if is_linear else {"eager": _matmul}


def _inner_product_layer(t: Tensors) -> _Layer:
    return _Layer(_flattened(t["src"]), t["weights"].flatten(1))


def _flattened(src: Any) -> Call:
    return functools.partial(src.flatten, 1) if src.dim() > 2 else lambda: src


def _matmul_layer(t: Tensors) -> _Layer:
    src = t["src"]
    return _Layer(lambda: src, t["weights"].flatten(0, -2).T)


def _linear_ways(p: Contraction, layer_of: Callable[[Tensors], _Layer]) -> Ways:
    as_given: Ways = {"eager": lambda p, t: _linear(p, t, *layer_of(t))}
    if p.weights_layout != ANY:
        return as_given

    def contiguous(t: Tensors) -> _Layer:
        rows, matrix = layer_of(t)
        return _Layer(rows, matrix.contiguous())

    return as_given | {
        "eager linear": lambda p, t: _linear(p, t, *contiguous(t)),
        "frozen": lambda p, t: _frozen_linear(p, t, *contiguous(t)),
    }


def _matmul(p: Matmul, t: Tensors) -> Call:
    product, bias = functools.partial(torch.matmul, t["src"], t["weights"]), bias_of(t)
    return then(product if bias is None else lambda: product().add_(bias), p.post_ops, t)


def _linear(p: Contraction, t: Tensors, rows: Call, matrix: Any) -> Call:
    bias = bias_of(t).flatten() if "bias" in t else None
    return then(lambda: F.linear(rows(), matrix, bias), p.post_ops, t)


def _frozen_linear(p: Contraction, t: Tensors, rows: Call, matrix: Any) -> Call:
    bias = bias_of(t).flatten() if "bias" in t else None
    weights = torch.ops.mkldnn._reorder_linear_weight(matrix, t["src"].numel() // matrix.shape[1])
    activation, rest = fused(p.post_ops)
    return then(lambda: torch.ops.mkldnn._linear_pointwise.default(rows(), weights, bias, *activation), rest, t)


def _inner_product_gradient(p: InnerProduct, t: Tensors) -> Call:
    gradient = t["diff_dst"]
    if p.direction == BACKWARD_DATA:
        return functools.partial(torch.mm, gradient, t["weights"].flatten(1))
    rows = _flattened(t["src"])
    return lambda: (gradient.T @ rows(), gradient.sum(0)) if p.bias_type else gradient.T @ rows()
