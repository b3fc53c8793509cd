"""Convolutions and matrix products."""

from dataclasses import replace

import numpy as np

from tunery.graph import ops
from tunery.graph.builder import Builder
from tunery.graph.constants import Array, Constant, constant, vector
from tunery.graph.layers import Form, Layer
from tunery.graph.nodes import Node
from tunery.graph.rules.common import image_layout, result
from tunery.graph.rules.compressed import linear_weights
from tunery.graph.sizes import Size, product
from tunery.primitives.conv import Conv, Deconv
from tunery.primitives.layouts import CHANNELS_LAST, PLAIN
from tunery.primitives.matmul import InnerProduct, Matmul

# Reading the weights takes most of the time at the first, and multiplying nearly all of it from the last on.
_TUNED_ROWS = (6, 48, 384)


def convolution(builder: Builder, node: Node, op: ops.Conv) -> Layer:
    src, weights, bias = node.input(0), constant(node.input(1)), vector(node.inputs[2])
    dtype, layout = builder.type_of(src, node.input(1), node), image_layout(builder, src)
    if op.transposed:
        weights = Constant(_outputs_first, (weights, op.groups))
    algorithm = "auto" if builder.settings.winograd else "direct"
    fields = {"algorithm": algorithm, "src_type": dtype, "bias_type": "f32" if bias else None}
    form = convolution_form(node, op, layout).changed(**fields)
    return builder.add(form, result(node, CHANNELS_LAST), src=builder.buffer(src, layout), weights=weights, bias=bias)


def convolution_form(node: Node, op: ops.Conv, src_layout: str) -> Form:
    batch, channels, *extents = node.input().shape
    return Form.of(
        Deconv if op.transposed else Conv,
        batch=batch,
        in_channels=channels,
        out_channels=node.shape[1],
        groups=op.groups,
        input=tuple(extents),
        **vars(op.window),
        src_layout=src_layout,
        dst_layout=CHANNELS_LAST,
        post_ops=(),
    )


def _outputs_first(weights: Array, groups: int) -> Array:
    inputs, _, *kernel = weights.shape
    return weights.reshape(groups, inputs // groups, -1, *kernel).swapaxes(1, 2).reshape(-1, inputs // groups, *kernel)


def matmul(builder: Builder, node: Node, op: ops.MatMul) -> Layer:
    left, right, bias = node.input(0), node.input(1), vector(node.inputs[2])
    dtype = builder.type_of(left, right, node)
    common = {"src_type": dtype, "bias_type": "f32" if bias else None, "dst_layout": PLAIN, "post_ops": ()}
    if right.constant and len(right.shape) == 2:
        weights, columns = linear_weights(builder, node, right), right.shape[1]
        form = linear_form(left, right.shape[0], columns).changed(**common, **weights.fields)
        src, dst = builder.buffer(left, PLAIN), result(node, PLAIN, (form.fields["batch"], columns))
        return builder.add(form, dst, src=src, bias=bias, **weights.constants)
    a, b = (builder.broadcast(factor, len(node.shape)) for factor in (left, right))
    form = Form.of(
        Matmul, src_shape=a.shape, weights_shape=b.shape, src_layout=a.layout, weights_layout=b.layout, **common
    )
    bias = bias and Constant(np.reshape, (bias, (1,) * (len(node.shape) - 1) + (-1,)))
    return builder.add(form, result(node, PLAIN), src=a.buffer, weights=b.buffer, bias=bias)


def linear_form(src: Node, depth: Size, columns: Size) -> Form:
    sizes = {"batch": product(src.shape[:-1]), "in_channels": depth, "out_channels": columns}
    form = replace(Form.of(InnerProduct, **sizes, src_layout=PLAIN, dst_layout=PLAIN), by_rows=True)
    return form.tuned_at(*({"batch": count} for count in _TUNED_ROWS))
