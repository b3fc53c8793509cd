"""Ops on each element that could not be fused into a layer before them, and joining."""

from tunery.graph import ops
from tunery.graph.builder import Builder
from tunery.graph.fusion import linear
from tunery.graph.layers import Form, Layer
from tunery.graph.nodes import Node
from tunery.graph.rules.common import image_layout, require_at_hand, result
from tunery.graph.sizes import is_static
from tunery.primitives.attributes import BINARY_ALGORITHMS, Activation
from tunery.primitives.binary import BinaryOp
from tunery.primitives.eltwise import Eltwise
from tunery.primitives.errors import Unsupported
from tunery.primitives.layouts import CHANNELS_LAST, PLAIN
from tunery.primitives.movement import Concat, Reorder


def activation(builder: Builder, node: Node, op: ops.Activate) -> Layer:
    return _apply(builder, node, node.input(), op.activation)


def _apply(builder: Builder, node: Node, src: Node, applied: Activation) -> Layer:
    dtype, layout = builder.type_of(src, node), builder.layout(src)
    require_at_hand(builder, src)
    parameters = {"algorithm": applied.algorithm, "alpha": applied.alpha, "beta": applied.beta}
    form = Form.of(Eltwise, shape=src.shape, type=dtype, layout=layout, **parameters)
    return builder.add(form, result(node, layout), src=builder.buffer(src, layout))


def arithmetic(builder: Builder, node: Node, op: ops.Arithmetic) -> Layer:
    left, right = node.input(0), node.input(1)
    if op.algorithm not in BINARY_ALGORITHMS:
        raise Unsupported(ops.Opaque.reason)
    if not any(operand in builder.views for operand in (left, right)):
        raise Unsupported("it follows an operator that has no kernel")
    if isinstance(left.op, ops.Number) and op.algorithm in ("add", "mul"):
        left, right = right, left
    if isinstance(right.op, ops.Number) and left.shape == node.shape:
        return _apply(builder, node, left, linear(op.algorithm, right.op.value))
    dtype = builder.type_of(left, right, node)
    a, b = (builder.broadcast(operand, len(node.shape)) for operand in (left, right))
    whole = [view for operand, view in ((left, a), (right, b)) if operand in builder.views and view.shape == node.shape]
    layout = whole[0].layout if whole else PLAIN
    fields = {"shapes": (a.shape, b.shape), "src_types": (dtype,), "src_layouts": (a.layout, b.layout)}
    form = Form.of(BinaryOp, algorithm=op.algorithm, dst_layout=layout, post_ops=(), **fields)
    return builder.add(form, result(node, layout), src_0=a.buffer, src_1=b.buffer)


def cast(builder: Builder, node: Node, op: ops.Cast) -> Layer:
    src = node.input()
    types = {"src_type": builder.type_of(src), "dst_type": builder.type_of(node)}
    if src not in builder.views:
        raise Unsupported("it follows an operator that has no kernel")
    layout = builder.layout(src)
    form = Form.of(Reorder, shape=src.shape, src_layout=layout, dst_layout=layout, **types)
    return builder.add(form, result(node, layout), src=builder.buffer(src, layout))


def concat(builder: Builder, node: Node, op: ops.Concat) -> Layer:
    parts = node.sources
    dtype = builder.type_of(*parts, node)
    if not all(map(builder.is_at_hand, parts)):
        raise Unsupported("it follows an operator that has no kernel")
    layouts = {image_layout(builder, part) for part in parts}
    are_images = len(node.shape) >= 4 and is_static(node.shape[1:2]) and op.axis == 1
    layout = CHANNELS_LAST if are_images and CHANNELS_LAST in layouts else PLAIN
    shapes = tuple(part.shape for part in parts)
    form = Form.of(Concat, shapes=shapes, axis=op.axis, src_type=dtype, src_layouts=(layout,), dst_layout=layout)
    sources = {f"src_{index}": builder.buffer(part, layout) for index, part in enumerate(parts)}
    return builder.add(form, result(node, layout), **sources)
