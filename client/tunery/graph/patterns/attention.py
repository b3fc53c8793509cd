"""Attention, and what a decoder puts before it."""

import itertools
import math

from tunery.graph import ops
from tunery.graph.nodes import Node
from tunery.graph.patterns.matching import Readers, Rewrite, number, operands, uncopied, unscaled
from tunery.graph.views import last_two_swapped


def spelled_out(node: Node, readers: Readers) -> Rewrite | None:
    """softmax(query @ key * scale + mask) @ value, where the scale may also be on the query and the key."""
    if node.op != ops.MatMul() or len(node.shape) != 4 or len(node.input(1).shape) != 4 or node.inputs[2]:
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
            fits = query.shape == node.shape and key.shape == tuple(value.shape[axis] for axis in last_two_swapped(4))
            if fits and key.shape[:2] == node.shape[:2] and math.isfinite(scale) and (not mask or mask.shape):
                is_swapped = key.op == ops.Permute(last_two_swapped(4))
                op = ops.Attention(scale, empty_is_zero=empty_is_zero, key_transposed=not is_swapped)
                return op, (query, key.input() if is_swapped else key, value, mask)
    return None


def _without_nans(node: Node) -> tuple[Node, bool]:
    """where(isnan(x), 0, x) is how exporters write that a query with nothing to attend to gives zeros."""
    if node.op == ops.Function("where"):
        condition, zero, x = node.sources
        if condition.op == ops.Function("is_nan") and condition.input() is x and number(zero) == 0:
            return x, True
    return node, False


def grouped_heads(node: Node, readers: Readers) -> Rewrite | None:
    """Keys and values need no copy for each head of their group."""
    if not isinstance(node.op, ops.Attention) or node.op.key_transposed:
        return None
    key, value = _unrepeated(node.input(1)), _unrepeated(node.input(2))
    if key and value and key.shape == value.shape:
        return node.op, (node.input(0), key, value, node.inputs[3])
    return None


def _unrepeated(node: Node) -> Node | None:
    batch, _, *rest = node.shape
    while isinstance(node.op, ops.Reshape):
        node = node.input()
    if node.op != ops.Broadcast() or len(node.shape) != 5 or [node.shape[0], *node.shape[3:]] != [batch, *rest]:
        return None
    once = node.input()
    if once.shape != (*node.shape[:2], 1, *rest):
        return None
    while isinstance(once.op, ops.Reshape) and len(once.shape) != 4:
        once = once.input()
    return uncopied(once) if once.shape == (*node.shape[:2], *rest) else None


def mark_caches(node: Node, readers: Readers) -> None:
    """Keys or values that continue an input, and go back to the caller too, are a cache that grows with each run."""
    if isinstance(node.op, ops.Attention) and not node.op.key_transposed:
        for joined in map(uncopied, node.sources[1:3]):
            if joined.op == ops.Concat(2) and None in readers[joined]:
                *past, _ = joined.sources
                if not past or (len(past) == 1 and past[0].op == ops.Input() and not past[0].constant):
                    joined.op = ops.Append()


def rotary(node: Node, readers: Readers) -> Rewrite | None:
    if len(node.shape) != 4:
        return None
    batch, _, tokens, width = node.shape
    angles = [(tokens, width), (1, tokens, width), (1, 1, tokens, width), (batch, 1, tokens, width)]
    for straight, turned in operands(node, "add"):
        for (x, cos), (rotated, sin) in itertools.product(operands(straight, "mul"), operands(turned, "mul")):
            if x.shape == node.shape and cos.shape == sin.shape and cos.shape in angles and _is_rotation(rotated, x):
                return ops.Rotary(), (x, cos, sin)
    return None


def _is_rotation(node: Node, x: Node) -> bool:
    if node.op != ops.Concat(3) or len(node.inputs) != 2 or node.shape != x.shape:
        return False
    (sign, second), first = unscaled(node.input(0)), node.input(1)
    half = first.shape[3]
    are_halves = isinstance(half, int) and (first.op, second.op) == (ops.Slice(3, 0), ops.Slice(3, half))
    return sign == -1 and are_halves and first.shape == second.shape and first.input() is second.input() is x
