"""What exporters and tracers build around a convolution or a matrix product."""

import math
from dataclasses import replace

from tunery.graph import ops
from tunery.graph.nodes import Node
from tunery.graph.patterns.matching import Readers, Rewrite, number, operands, uncopied, unscaled


def padded_convolution(node: Node, readers: Readers) -> Rewrite | None:
    if not isinstance(node.op, ops.Conv) or node.op.transposed or not isinstance(pad := node.input().op, ops.Pad):
        return None
    if any(pad.begin[:2] + pad.end[:2]):
        return None
    window = node.op.window
    begin = tuple(own + more for own, more in zip(window.padding, pad.begin[2:], strict=True))
    end = tuple(own + more for own, more in zip(window.padding_end, pad.end[2:], strict=True))
    op = replace(node.op, window=replace(window, padding=begin, padding_end=end))
    return op, (node.input().input(), *node.inputs[1:])


def batched_product(node: Node, readers: Readers) -> Rewrite | None:
    """PyTorch merges the batch axes before a product and splits them after, which might cost a copy."""
    if not isinstance(node.op, ops.Reshape) or len(node.shape) <= 3:
        return None
    inner = node.input()
    if inner.op != ops.MatMul() or len(inner.shape) != 3 or inner.shape[1:] != node.shape[-2:] or inner.inputs[2]:
        return None
    left, right = (_unmerged(factor, node) for factor in inner.sources)
    return (inner.op, (left, right, None)) if left and right and len(readers[inner]) == 1 else None


def _unmerged(factor: Node, result: Node) -> Node | None:
    wanted = (*result.shape[:-2], *factor.shape[-2:])
    while isinstance(factor.op, ops.Reshape) and factor.shape != wanted:
        factor = factor.input()
    return uncopied(factor) if factor.shape == wanted else None


def attention(node: Node, readers: Readers) -> Rewrite | None:
    """softmax(query @ key * scale + mask) @ value, where the scale may also be on the query and the key."""
    if node.op != ops.MatMul() or len(node.shape) != 4 or node.inputs[2]:
        return None
    shares, empty_is_zero = _without_nans(uncopied(node.input(0)))
    if shares.op != ops.Softmax(3) or len(readers[shares]) > 1 + empty_is_zero:
        return None
    logits, value = uncopied(shares.input()), node.input(1)
    for scores, mask in [(logits, None), *operands(logits, "add")]:
        scale, product = unscaled(scores)
        if product.op == ops.MatMul() and not product.inputs[2] and product.shape == shares.shape:
            (query_scale, query), (key_scale, key) = map(unscaled, product.sources)
            scale *= query_scale * key_scale
            same_heads = query.shape[:2] == key.shape[:2] == value.shape[:2] == node.shape[:2]
            if same_heads and len(query.shape) == len(key.shape) == len(value.shape) == 4 and math.isfinite(scale):
                return ops.Attention(scale, empty_is_zero=empty_is_zero), (query, key, value, mask)
    return None


def _without_nans(node: Node) -> tuple[Node, bool]:
    """where(isnan(x), 0, x) is how exporters write that a query with nothing to attend to gives zeros."""
    if node.op == ops.Function("where"):
        condition, zero, x = node.sources
        if condition.op == ops.Function("is_nan") and condition.input() is x and number(zero) == 0:
            return x, True
    return node, False
