"""Static int8: operators between a Rescale and a Quantize, which can work on the integers themselves."""

import math
from dataclasses import replace

from tunery.graph import ops
from tunery.graph.nodes import Node
from tunery.graph.patterns.matching import Readers, Rewrite, operands
from tunery.graph.sizes import product, shape_at
from tunery.primitives.attributes import Activation
from tunery.primitives.dtypes import INTEGER_RANGES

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
    """quantize(relu(product + rescaled)), or a part of that. The product may be quantized and rescaled first."""
    if not isinstance(node.op, ops.Quantize) or len(readers.get(total := node.input(), ())) != 1:
        return None
    if relu := total.op == ops.Activate(Activation("relu")):
        total = total.input()
    sums: list[tuple[Node, Node | None]] = [
        (term, other)
        for term, other in operands(total, "add")
        if isinstance(other.op, ops.Rescale) and term is not other and len(readers[total]) == 1
    ]
    for term, other in sums or [(total, None)] * relu:
        found, bounds = _unrounded(term, readers)
        if isinstance(found.op, ops.IntegerProduct) and len(readers[found]) == 1 and found.shape == node.shape:
            op = replace(found.op, bounds=bounds, relu=relu, dst=node.op.encoding)
            if other is None:
                return op, found.inputs
            if isinstance(other.op, ops.Rescale) and other.shape == node.shape:
                return replace(op, addend=other.op.encoding), (*found.inputs[:3], other.input())
    return None


def _unrounded(node: Node, readers: Readers) -> tuple[Node, tuple[float, float] | None]:
    """What was quantized only to be rescaled, and the bounds at which that saturates: they may be an activation's."""
    if not isinstance(node.op, ops.Rescale):
        return node, None
    integers, encoding = node.input(), node.op.encoding
    if integers.op != ops.Quantize(encoding) or len(readers[node]) != 1 or len(readers[integers]) != 1:
        return node, None
    least, most = ((end - encoding.zero_point) * encoding.scale for end in INTEGER_RANGES[integers.type])
    return integers.input(), (least, most)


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
