"""Normalizations, softmax among them."""

from dataclasses import replace

from tunery.graph import ops
from tunery.graph.builder import Builder
from tunery.graph.constants import vector
from tunery.graph.layers import Form, Layer
from tunery.graph.nodes import Node
from tunery.graph.rules.common import image_layout, result
from tunery.graph.sizes import is_static, product
from tunery.primitives.eltwise import Softmax
from tunery.primitives.errors import Unsupported
from tunery.primitives.group_norm import GroupNorm
from tunery.primitives.layouts import PLAIN
from tunery.primitives.norm import LRN, BatchNorm, LayerNorm


def batch_norm(builder: Builder, node: Node, op: ops.BatchNorm) -> Layer:
    if op.training and not builder.settings.training:
        raise Unsupported("it is in training mode")
    src, names = node.input(), ("scale", "shift") if op.training else ("scale", "shift", "mean", "variance")
    constants = dict(zip(names, map(vector, node.inputs[1:]), strict=False))
    dtype, layout = builder.type_of(src, node), image_layout(builder, src)
    form = Form.of(
        BatchNorm,
        shape=src.shape,
        training=op.training,
        global_stats=not op.training,
        scale=bool(constants["scale"]),
        shift=bool(constants["shift"]),
        relu=False,
        epsilon=op.epsilon,
        type=dtype,
        layout=layout,
    )
    return builder.add(form, result(node, layout), src=builder.buffer(src, layout), **constants)


def layer_norm(builder: Builder, node: Node, op: ops.LayerNorm) -> Layer:
    src, (scale, shift) = node.input(), map(vector, node.inputs[1:])
    dtype = builder.type_of(src, node)
    rows, length = src.shape[: -op.axes] or (1,), product(src.shape[-op.axes :])
    by_rows = not is_static(rows) and is_static([length])
    shape = (product(rows), length) if by_rows else (*rows, length)
    flags = {"scale": bool(scale), "shift": bool(shift), "rms": op.rms}
    form = replace(Form.of(LayerNorm, shape=shape, epsilon=op.epsilon, src_type=dtype, **flags), by_rows=by_rows)
    return builder.add(form, result(node, PLAIN, shape), src=builder.buffer(src, PLAIN), scale=scale, shift=shift)


def group_norm(builder: Builder, node: Node, op: ops.GroupNorm) -> Layer:
    src, (scale, shift) = node.input(), map(vector, node.inputs[1:])
    dtype, layout = builder.type_of(src, node), image_layout(builder, src)
    fields = {"groups": op.groups, "epsilon": op.epsilon, "scale": bool(scale), "shift": bool(shift)}
    form = Form.of(GroupNorm, shape=src.shape, src_type=dtype, layout=layout, post_ops=(), **fields)
    return builder.add(form, result(node, layout), src=builder.buffer(src, layout), scale=scale, shift=shift)


def lrn(builder: Builder, node: Node, op: ops.LRN) -> Layer:
    src = node.input()
    dtype, layout = builder.type_of(src, node), image_layout(builder, src)
    form = Form.of(LRN, shape=src.shape, type=dtype, layout=layout, **vars(op))
    return builder.add(form, result(node, layout), src=builder.buffer(src, layout))


def softmax(builder: Builder, node: Node, op: ops.Softmax) -> Layer:
    src = node.input()
    form = Form.of(Softmax, shape=src.shape, axis=op.axis, log=op.log, src_type=builder.type_of(src, node))
    return builder.add(form, result(node, PLAIN), src=builder.buffer(src, PLAIN))
