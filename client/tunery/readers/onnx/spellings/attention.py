"""Attention and the rotary embedding, as the standard and as ONNX Runtime's optimizers write them.

Tensors "in heads" have the axes (batch, heads, tokens, width).
"""

import math
from typing import Any

from onnx import TensorProto

from tunery.graph.translating import require
from tunery.readers.onnx.protos import MICROSOFT
from tunery.readers.onnx.spellings.spelling import Results, Rule, Spelling

_HEADS_AND_TOKENS_SWAPPED = [0, 2, 1, 3]


def _in_heads(op: Spelling, tensor: str, heads: Any, width: Any) -> str:
    return op("Transpose", op("Reshape", tensor, op.integers([0, 0, heads, width])), perm=_HEADS_AND_TOKENS_SWAPPED)


def _merged(op: Spelling, tensor: str, features: Any) -> str:
    return op("Reshape", op("Transpose", tensor, perm=_HEADS_AND_TOKENS_SWAPPED), op.integers([0, 0, features]))


def _repeated(op: Spelling, tensor: str, kv_heads: Any, heads: Any, width: Any) -> str:
    if kv_heads == heads:
        return tensor
    once = op("Reshape", tensor, op.integers([0, 0, 1, -1, width]))
    copies = op("Expand", once, op.integers([1, 1, heads // kv_heads, 1, 1]))
    return op("Reshape", copies, op.integers([0, heads, -1, width]))


def _shares(op: Spelling, query: str, key: str, width: Any, mask: str) -> str:
    scores = op("MatMul", query, op("Transpose", key, perm=[0, 1, 3, 2]))
    scores = op("Mul", scores, op.number(op.given.get("scale") or width**-0.5))
    return op("Softmax", op.plus(scores, mask), axis=3)


def _positions(op: Spelling, start: str, count: str) -> str:
    return op("Range", start, op("Add", start, count), op.integers(1))


def _causal_mask(op: Spelling, past: str, queries: str, keys: str, window: int = -1) -> str:
    """A query sees `window` keys at most, its own among them."""
    own = op("Reshape", _positions(op, past, queries), op.integers([-1, 1]))
    distance = op("Sub", own, _positions(op, op.integers(0), keys))
    hidden = op("Less", distance, op.integers(0))
    if window >= 0:
        hidden = op("Or", hidden, op("Greater", distance, op.integers(window - 1)))
    return op("Where", hidden, op.number(-math.inf), op.number(0))


def _continued(op: Spelling, past_at: int, new: str) -> str:
    return op("Concat", op.input(past_at), new, axis=2) if op.input(past_at) else new


def _rotated(op: Spelling, tensor: str, width: Any, cos: str, sin: str) -> str:
    """The angles are those of half a head, for each token of each item or of all alike."""
    half = width // 2
    cos, sin = (op("Reshape", op("Concat", each, each, axis=2), op.integers([0, 1, -1, width])) for each in (cos, sin))
    turned = op("Concat", op("Neg", op.cut(tensor, 3, half, half)), op.cut(tensor, 3, 0, half), axis=3)
    return op("Add", op("Mul", tensor, cos), op("Mul", turned, sin))


def _standard_attention(op: Spelling) -> Results:
    unused = {"softcap": 0, "qk_matmul_output_mode": 0, "left_window_size": -1, "right_window_size": -1}
    op.expect("is_causal", "q_num_heads", "kv_num_heads", "scale", inputs=6, softmax_precision=1, **unused)
    shapes, tensors = [op.site.shape(position) for position in range(3)], list(map(op.input, range(3)))
    is_flat = len(shapes[0]) == 3
    heads, kv_heads = (op.given["q_num_heads"], op.given["kv_num_heads"]) if is_flat else (shapes[0][1], shapes[1][1])
    width, tokens_axis = shapes[0][-1] // (heads if is_flat else 1), 1 if is_flat else 2
    require(shapes[1][-1] == shapes[2][-1] and op.given.get("scale", 1) > 0)
    if is_flat:
        tensors = [_in_heads(op, *pair, width) for pair in zip(tensors, (heads, kv_heads, kv_heads), strict=True)]
    key, value = _continued(op, 4, tensors[1]), _continued(op, 5, tensors[2])
    if mask := op.input(3):  # a shorter one would hide the keys after its end
        op.site.assume.equal(op.site.shape(3)[-1], shapes[1][tokens_axis] + (op.site.shape(4)[2] if op.input(4) else 0))
        if op.element(mask) == TensorProto.BOOL:
            mask = op("Where", mask, op.number(0), op.number(-math.inf))
        require(op.element(op.input(3)) in (TensorProto.BOOL, op.element(op.input(0))))
    if op.given.get("is_causal"):
        past = op.size(4, 2) if op.input(4) else op.integers(0)
        mask = op.plus(mask, _causal_mask(op, past, op.size(0, tokens_axis), op("Add", past, op.size(1, tokens_axis))))
    shares = _shares(op, tensors[0], _repeated(op, key, kv_heads, heads, width), width, mask)
    if op.input(3):
        shares = op("Where", op("IsNaN", shares), op.number(0), shares)
    attended = op("MatMul", shares, _repeated(op, value, kv_heads, heads, width))
    return {0: _merged(op, attended, heads * width) if is_flat else attended, 1: key, 2: value}


def _group_query_attention(op: Spelling) -> Results:
    """Only for a cache that is exactly full, and items without padding. Otherwise new keys go inside the past."""
    unused = dict.fromkeys(("rotary_interleaved", "softcap", "qk_output", "sliding_window_cache"), 0)
    known = ("num_heads", "kv_num_heads", "scale", "do_rotary", "local_window_size", "smooth_softmax")
    op.expect(*known, inputs=9, causal=1, k_quant_type=b"NONE", v_quant_type=b"NONE", **unused)
    require(op.given.get("smooth_softmax") != 1 and op.given.get("local_window_size") != 0)
    heads, kv_heads, features = op.given["num_heads"], op.given["kv_num_heads"], op.site.shape()[2]
    width = features // (heads if op.input(1) else heads + 2 * kv_heads)
    counts = heads, kv_heads, kv_heads
    if op.input(1):
        parts = list(map(op.input, range(3)))
        op.site.assume.equal(op.site.shape(0)[1], op.site.shape(1)[1])
    else:
        parts = [op.cut(op.input(0), 2, sum(counts[:at]) * width, counts[at] * width) for at in range(3)]
    query, key, value = (_in_heads(op, part, count, width) for part, count in zip(parts, counts, strict=True))
    past, tokens = op.size(3, 2) if op.input(3) else op.integers(0), op.size(0, 1)
    total = op("Add", past, tokens)
    last, longest = (op("Reshape", op("Cast", op.input(at), to=TensorProto.INT64), op.integers([-1])) for at in (5, 6))
    op.conditions.append(op("Equal", op("Concat", op("Add", last, op.integers(1)), longest, axis=0), total))
    if op.given.get("do_rotary"):
        require(op.site.shape(7)[1] * 2 == width)
        positions = op("Reshape", _positions(op, past, tokens), op.integers([1, -1]))
        angles = [op("Gather", op.input(at), positions) for at in (7, 8)]
        query, key = (_rotated(op, each, width, *angles) for each in (query, key))
    key, value = _continued(op, 3, key), _continued(op, 4, value)
    mask = _causal_mask(op, past, tokens, total, op.given.get("local_window_size", -1))
    shares = _shares(op, query, _repeated(op, key, kv_heads, heads, width), width, mask)
    attended = op("MatMul", shares, _repeated(op, value, kv_heads, heads, width))
    return {0: _merged(op, attended, heads * width), 1: key, 2: value}


def _rotary_embedding(cos_at: int, positions_at: int) -> Rule:
    def rule(op: Spelling) -> Results:
        shape, width = op.site.shape(), 2 * op.site.shape(cos_at)[-1]
        op.expect("num_heads", "rotary_embedding_dim", inputs=4, interleaved=0, is_packed_batching=0, scale=1)
        require(op.given.get("rotary_embedding_dim", 0) in (0, width))
        heads = shape[1] if len(shape) == 4 else op.given.get("num_heads") or shape[2] // width
        require(shape[-1] == width * (1 if len(shape) == 4 else heads))
        angles = [op.input(cos_at), op.input(cos_at + 1)]
        if op.input(positions_at):
            angles = [op("Gather", each, op.input(positions_at)) for each in angles]
        batch, tokens = op.site.shape(positions_at) if op.input(positions_at) else op.site.shape(cos_at)[:2]
        op.site.assume.equal(batch, shape[0])
        op.site.assume.equal(tokens, shape[-2])
        if len(shape) == 4:
            return {0: _rotated(op, op.input(0), width, *angles)}
        return {0: _merged(op, _rotated(op, _in_heads(op, op.input(0), heads, width), width, *angles), shape[2])}

    return rule


def _projected_attention(op: Spelling) -> Results:
    features = op.site.shape(1)[1] // 3
    require(not op.input(4) and not op.given.get("do_rotary"))
    require(op.given.get("qkv_hidden_sizes", [features] * 3) == [features] * 3)
    thirds = [[op.cut(op.input(at), 2 - at, part * features, features) for at in (1, 2)] for part in range(3)]
    projections = [op.plus(op("MatMul", op.input(0), weights), bias) for weights, bias in thirds]
    return _encoder_attention(op, projections, features, keys_at=0, mask_at=3, bias=op.input(5))


def _quantized_attention(op: Spelling) -> Results:
    """What dynamic quantization makes of `_projected_attention`."""
    features, op.floats = op.site.shape(1)[1] // 3, op.element(op.input(2))
    op.expect("num_heads", "scale", "mask_filter_value", inputs=8, unidirectional=0, do_rotary=0)
    whole = op("MatMulIntegerToFloat", *map(op.input, (0, 1, 3, 4, 6, 7, 2)), domain=MICROSOFT)
    projections = [op.cut(whole, 2, part * features, features) for part in range(3)]
    return _encoder_attention(op, projections, features, keys_at=0, mask_at=5)


def _multi_head_attention(op: Spelling) -> Results:
    shapes = [op.site.shape(position) for position in range(3)]
    features = shapes[0][-1]
    require(not op.input(6) and all(shape[2:] == (features,) for shape in shapes))
    projections = [op.plus(op.input(part), op.cut(op.input(3), 0, part * features, features)) for part in range(3)]
    return _encoder_attention(op, projections, features, keys_at=1, mask_at=4, bias=op.input(5))


def _encoder_attention(
    op: Spelling, projections: list[str], features: Any, keys_at: int, mask_at: int, bias: str = ""
) -> Results:
    require(not op.given.get("unidirectional"))
    heads = op.given["num_heads"]
    query, key, value = (_in_heads(op, each, heads, features // heads) for each in projections)
    mask = op.plus(op.input(mask_at) and _padding_mask(op, keys_at, mask_at), bias)
    return {0: _merged(op, op("MatMul", _shares(op, query, key, features // heads, mask), value), features)}


def _padding_mask(op: Spelling, keys_at: int, mask_at: int) -> str:
    """What is added to the scores. It is given as each item's length, or as a flag for each key."""
    mask, shape = op("Cast", op.input(mask_at), to=TensorProto.INT64), op.site.shape(mask_at)
    batch, keys, _ = op.site.shape(keys_at)
    op.site.assume.equal(shape[0], batch)
    if len(shape) == 1:
        positions = _positions(op, op.integers(0), op.size(keys_at, 1))
        seen = op("Less", positions, op("Reshape", mask, op.integers([-1, 1])))
    else:
        require(len(shape) == 2)
        op.site.assume.equal(shape[1], keys)
        seen = op("Less", op.integers(0), mask)
    added = op("Where", seen, op.number(0), op.number(op.given.get("mask_filter_value", -10000)))
    return op("Reshape", added, op.integers([0, 1, 1, -1]))


RULES: dict[str, Rule] = {
    "Attention": _standard_attention,
    "RotaryEmbedding": _rotary_embedding(cos_at=1, positions_at=3),
    f"{MICROSOFT}.Attention": _projected_attention,
    f"{MICROSOFT}.QAttention": _quantized_attention,
    f"{MICROSOFT}.MultiHeadAttention": _multi_head_attention,
    f"{MICROSOFT}.GroupQueryAttention": _group_query_attention,
    f"{MICROSOFT}.RotaryEmbedding": _rotary_embedding(cos_at=2, positions_at=1),
}
