"""Static int8: operators between a Rescale and a Quantize, which can work on the integers themselves."""

import math
from dataclasses import replace

from tunery.graph import ops
from tunery.graph.nodes import Node
from tunery.graph.patterns.matching import Readers, Rewrite, operands
from tunery.graph.sizes import product, shape_at
from tunery.primitives.attributes import Activation

_LONGEST_SUM = 2**31 // 255**2  # that is sure to fit s32


def integer_product(node: Node, readers: Readers) -> Rewrite | None:
    """Of a rescaled source, and weights with at most a scale and a zero point for each output."""
    op = node.op
    if not isinstance(op, ops.Conv | ops.MatMul) or not isinstance(src := node.input(0).op, ops.Rescale):
        return None
    weights, outputs_axis = node.input(1), int(op == ops.MatMul())
    if op == ops.MatMul() and weights.op == ops.Permute((1, 0)):
        weights, outputs_axis = weights.input(), 0
    has_its_form = not op.transposed if isinstance(op, ops.Conv) else len(weights.shape) == 2
    if not isinstance(weights.op, ops.Dequantize) or not has_its_form or node.type != "f32":
        return None
    shape = shape_at(weights.shape, {})
    is_short = math.prod(shape) <= _LONGEST_SUM * shape[outputs_axis]
    if not is_short or any(product(each.shape) != each.shape[outputs_axis] for each in weights.sources[1:]):
        return None
    return ops.IntegerProduct(op, outputs_axis, src.encoding), (node.input(0).input(), weights, node.inputs[2], None)


def residual(node: Node, readers: Readers) -> Rewrite | None:
    """quantize(relu(product + rescaled)), or a part of that."""
    if not isinstance(node.op, ops.Quantize) or len(readers.get(node.input(), ())) != 1:
        return None
    total, relu = _before_relu(node.input())
    sums: list[tuple[Node, Node | None]] = [
        (term, other)
        for term, other in operands(total, "add")
        if isinstance(other.op, ops.Rescale) and term is not other and len(readers[total]) == 1
    ]
    for found, other in sums or [(_unrounded(total, node, readers), None)] * relu:
        if isinstance(found.op, ops.IntegerProduct) and len(readers[found]) == 1 and found.shape == node.shape:
            op = replace(found.op, relu=relu, dst=node.op.encoding)
            if other is None:
                return op, found.inputs
            if isinstance(other.op, ops.Rescale) and other.shape == node.shape:
                return replace(op, addend=other.op.encoding), (*found.inputs[:3], other.input())
    return None


def integer_sum(node: Node, readers: Readers) -> Rewrite | None:
    """quantize(relu(rescaled + rescaled)), or a part of that.

    A product that the model rounds stays a layer of its own. Leaving that rounding out would change what it predicts.
    """
    if not isinstance(node.op, ops.Quantize):
        return None
    total, relu = _before_relu(node.input())
    terms = next(operands(total, "add"), (total,) * relu)
    encodings = tuple(term.op.encoding for term in terms if isinstance(term.op, ops.Rescale))
    if not terms or len(encodings) < len(terms) or any(term.shape != node.shape for term in terms):
        return None
    return ops.IntegerSum(encodings, relu, node.op.encoding), tuple(term.input() for term in terms)


def _before_relu(node: Node) -> tuple[Node, bool]:
    return (node.input(), True) if node.op == ops.Activate(Activation("relu")) else (node, False)


def _unrounded(node: Node, last: Node, readers: Readers) -> Node:
    """What was rounded just as the `last` node will round it. Ahead of a relu, that changes nothing."""
    if not isinstance(node.op, ops.Rescale):
        return node
    integers = node.input()
    is_alike = integers.op == last.op == ops.Quantize(node.op.encoding) and integers.type == last.type
    return integers.input() if is_alike and len(readers[node]) == len(readers[integers]) == 1 else node


def same_integers(node: Node, readers: Readers) -> Rewrite | None:
    """What only moves or picks elements needs no floats, if its result is encoded as its source is."""
    if not isinstance(node.op, ops.Quantize):
        return None
    inner, rescale = node.input(), ops.Rescale(node.op.encoding)
    if inner.op == rescale and inner.input().type == node.type:
        return ops.Reshape(), inner.inputs
    if ops.only_picks(inner.op) and inner.input().op == rescale:
        integers = inner.input().input()
        return (inner.op, (integers,)) if integers.type == node.type else None
    return None
