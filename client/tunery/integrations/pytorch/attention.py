"""Scaled dot-product attention as two matmuls and a softmax, which read the heads where the projections left them."""

import math
from typing import Any

import torch
from torch.fx import Node

from tunery.integrations.pytorch.builder import Builder
from tunery.integrations.pytorch.layers import Constant, Layer, Value, shape_of, transposed
from tunery.primitives.attributes import Binary, Quantization
from tunery.primitives.eltwise import Softmax
from tunery.primitives.errors import Unsupported
from tunery.primitives.layouts import PLAIN
from tunery.primitives.matmul import Matmul

# Past this the scores leave the caches, and PyTorch's operator, which never stores them all, is the better one.
_MAX_SCORES = 1 << 22
_HEADS_SIDE_BY_SIDE = "acbd"


def attention(builder: Builder, node: Node, given: dict[str, Any]) -> Layer:
    operands = [given[name] for name in ("query", "key", "value")]
    dtype = builder.type_of(*operands)
    if given["dropout_p"] or given["is_causal"]:
        raise Unsupported("attention with dropout or is_causal is not supported")
    if not all(operand in builder.values for operand in operands):
        raise Unsupported("PyTorch computes its query, key or value")
    query, key, value = (builder.values[operand] for operand in operands)
    shape = (*query.shape[:3], key.shape[2])
    if not query.shape[:2] == key.shape[:2] == value.shape[:2] or math.prod(shape) > _MAX_SCORES:
        raise Unsupported(f"its heads are grouped, or it has more than {_MAX_SCORES:,} scores")
    bias = seen = None
    if given["attn_mask"] is not None:
        bias, seen = (builder.derived(function, given["attn_mask"]) for function in (_finite_rows, _rows_seen))
    key = Value(key.buffer, transposed(key.shape), transposed(key.strides))
    scale = query.shape[-1] ** -0.5 if given["scale"] is None else given["scale"]
    factor = Constant(lambda: torch.tensor(scale, dtype=torch.float32, device="cpu"))
    scoring = _matmul(query, key, "add", bias, dst_type="f32", dst_layout=PLAIN, scales=(Quantization("src"),))
    scores = builder.add(node, scoring, src=query, weights=key, src_scales=factor, post_0=bias).buffers["dst"]
    softmax = builder.add(node, Softmax(shape=shape, dst_type=dtype), src=Value.of(scores))
    shares = Value.of(softmax.buffers["dst"])
    mixing = _matmul(shares, value, "mul", seen, dst_layout=_HEADS_SIDE_BY_SIDE)
    return builder.add(node, mixing, src=shares, weights=value, post_0=seen)


def _matmul(src: Value, weights: Value, algorithm: str, operand: Node | None, **options: Any) -> Matmul:
    mask = sum(1 << axis for axis, size in enumerate(shape_of(operand)) if size > 1) if operand else 0
    return Matmul(
        src_shape=src.shape,
        weights_shape=weights.shape,
        src_type=src.buffer.spec.type,
        src_layout=src.layout,
        weights_layout=weights.layout,
        post_ops=(Binary(algorithm, "f32", mask, PLAIN),) if operand else (),
        **options,
    )


def _rows_seen(mask: Any) -> Any:
    """0 for a query that may attend to nothing, where PyTorch returns zeros and a softmax would give NaN. Else 1."""
    return (mask[(None,) * (4 - mask.dim())].amax(-1, keepdim=True) != -math.inf).float()


def _finite_rows(mask: Any) -> Any:
    return torch.where(_rows_seen(mask) > 0, mask.float(), 0.0)
