"""The layers of each op that has a kernel. A rule returns its last layer, or raises InvalidProblem.

The last layer's result has the node's elements in their order, though perhaps in another shape.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tunery.graph import ops
from tunery.graph.attention import attention
from tunery.graph.builder import Builder
from tunery.graph.constants import Array, Constant, constant, vector
from tunery.graph.layers import Form, Layer
from tunery.graph.nodes import Node
from tunery.graph.sizes import Shape, is_static, product
from tunery.graph.views import Buffer, canonical
from tunery.primitives.conv import Conv, Deconv
from tunery.primitives.eltwise import Eltwise, Softmax
from tunery.primitives.errors import Unsupported
from tunery.primitives.layouts import CHANNELS_LAST, PLAIN
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.movement import Concat
from tunery.primitives.norm import LRN, BatchNorm, LayerNorm
from tunery.primitives.pool import Pool

# Reading the weights takes most of the time at the first, and multiplying nearly all of it from the last on.
_TUNED_ROWS = (6, 48, 384)


def _result(node: Node, layout: str, shape: Shape = ()) -> Buffer:
    shape = shape or node.shape
    return Buffer(shape, node.type, canonical(layout, shape))


def _image_layout(builder: Builder, node: Node) -> str:
    """Channels-last, unless the tensor is known to be plain. What the framework computes follows the layers."""
    is_plain = canonical(builder.layout(node), node.shape) == canonical(PLAIN, node.shape)
    return PLAIN if builder.is_at_hand(node) and is_plain else CHANNELS_LAST


def _convolution(builder: Builder, node: Node, op: ops.Conv) -> Layer:
    src, weights, bias = node.input(0), constant(node.input(1)), vector(node.inputs[2])
    dtype, layout = builder.type_of(src, node.input(1), node), _image_layout(builder, src)
    if op.transposed:
        weights = Constant(_outputs_first, (weights, op.groups))
    form = Form.of(
        Deconv if op.transposed else Conv,
        batch=src.shape[0],
        in_channels=src.shape[1],
        out_channels=node.shape[1],
        groups=op.groups,
        input=src.shape[2:],
        **vars(op.window),
        algorithm="auto" if builder.settings.winograd else "direct",
        src_type=dtype,
        bias_type="f32" if bias else None,
        src_layout=layout,
        dst_layout=CHANNELS_LAST,
        post_ops=(),
    )
    return builder.add(form, _result(node, CHANNELS_LAST), src=builder.buffer(src, layout), weights=weights, bias=bias)


def _outputs_first(weights: Array, groups: int) -> Array:
    inputs, _, *kernel = weights.shape
    return weights.reshape(groups, inputs // groups, -1, *kernel).swapaxes(1, 2).reshape(-1, inputs // groups, *kernel)


def _product(builder: Builder, node: Node, op: ops.MatMul) -> Layer:
    left, right, bias = node.input(0), node.input(1), vector(node.inputs[2])
    dtype = builder.type_of(left, right, node)
    common = {"src_type": dtype, "bias_type": "f32" if bias else None, "dst_layout": PLAIN, "post_ops": ()}
    if right.constant and len(right.shape) == 2:
        rows, (depth, columns) = product(left.shape[:-1]), right.shape
        form = Form.of(InnerProduct, batch=rows, in_channels=depth, out_channels=columns, src_layout=PLAIN, **common)
        form = form.tuned_at(*({"batch": count} for count in _TUNED_ROWS))
        src, weights = builder.buffer(left, PLAIN), Constant(np.transpose, (constant(right),))
        return builder.add(form, _result(node, PLAIN, (rows, columns)), src=src, weights=weights, bias=bias)
    # Matmul gives both factors the same number of axes, so the layouts must be for that number.
    a, b = (
        builder.reshaped(builder.view(factor), (1,) * (len(node.shape) - len(factor.shape)) + factor.shape)
        for factor in (left, right)
    )
    form = Form.of(
        Matmul, src_shape=a.shape, weights_shape=b.shape, src_layout=a.layout, weights_layout=b.layout, **common
    )
    bias = bias and Constant(np.reshape, (bias, (1,) * (len(node.shape) - 1) + (-1,)))
    return builder.add(form, _result(node, PLAIN), src=a.buffer, weights=b.buffer, bias=bias)


def _pool(builder: Builder, node: Node, op: ops.Pool) -> Layer:
    return _add_pool(builder, node, node.shape, algorithm=op.algorithm, **vars(op.window))


def _reduction(builder: Builder, node: Node, op: ops.Reduce) -> Layer:
    shape = node.input().shape
    if op.algorithm == "sum" or not 4 <= len(shape) <= 5 or op.axes != tuple(range(2, len(shape))):
        raise Unsupported("only a mean or maximum over all spatial axes is supported")
    algorithm = "max" if op.algorithm == "max" else "avg_exclude_padding"
    return _add_pool(builder, node, (*shape[:2], *(1 for _ in op.axes)), algorithm=algorithm, kernel=shape[2:])


def _add_pool(builder: Builder, node: Node, shape: Shape, **window: Any) -> Layer:
    src = node.input()
    dtype, layout = builder.type_of(src, node), _image_layout(builder, src)
    batch, channels, *extents = src.shape
    form = Form.of(Pool, batch=batch, channels=channels, input=tuple(extents), src_type=dtype, layout=layout, **window)
    return builder.add(form, _result(node, layout, shape), src=builder.buffer(src, layout))


def _batch_norm(builder: Builder, node: Node, op: ops.BatchNorm) -> Layer:
    if op.training and not builder.settings.training:
        raise Unsupported("it is in training mode")
    src, names = node.input(), ("scale", "shift") if op.training else ("scale", "shift", "mean", "variance")
    constants = dict(zip(names, map(vector, node.inputs[1:]), strict=False))
    dtype, layout = builder.type_of(src, node), _image_layout(builder, src)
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
    return builder.add(form, _result(node, layout), src=builder.buffer(src, layout), **constants)


def _layer_norm(builder: Builder, node: Node, op: ops.LayerNorm) -> Layer:
    src, (scale, shift) = node.input(), map(vector, node.inputs[1:])
    dtype = builder.type_of(src, node)
    shape = (*(src.shape[: -op.axes] or (1,)), product(src.shape[-op.axes :]))
    flags = {"scale": bool(scale), "shift": bool(shift), "rms": op.rms}
    form = Form.of(LayerNorm, shape=shape, epsilon=op.epsilon, src_type=dtype, **flags)
    return builder.add(form, _result(node, PLAIN, shape), src=builder.buffer(src, PLAIN), scale=scale, shift=shift)


def _lrn(builder: Builder, node: Node, op: ops.LRN) -> Layer:
    src = node.input()
    dtype, layout = builder.type_of(src, node), _image_layout(builder, src)
    form = Form.of(LRN, shape=src.shape, type=dtype, layout=layout, **vars(op))
    return builder.add(form, _result(node, layout), src=builder.buffer(src, layout))


def _softmax(builder: Builder, node: Node, op: ops.Softmax) -> Layer:
    src = node.input()
    form = Form.of(Softmax, shape=src.shape, axis=op.axis, log=op.log, src_type=builder.type_of(src, node))
    return builder.add(form, _result(node, PLAIN), src=builder.buffer(src, PLAIN))


def _activation(builder: Builder, node: Node, op: ops.Activate) -> Layer:
    src, applied = node.input(), op.activation
    dtype = builder.type_of(src, node)
    if not builder.is_at_hand(src) and not builder.settings.training:
        raise Unsupported("it follows an operator that has no kernel")
    layout = builder.layout(src)
    parameters = {"algorithm": applied.algorithm, "alpha": applied.alpha, "beta": applied.beta}
    form = Form.of(Eltwise, shape=src.shape, type=dtype, layout=layout, **parameters)
    return builder.add(form, _result(node, layout), src=builder.buffer(src, layout))


def _concat(builder: Builder, node: Node, op: ops.Concat) -> Layer:
    parts = node.sources
    dtype = builder.type_of(*parts, node)
    if not all(map(builder.is_at_hand, parts)):
        raise Unsupported("it follows an operator that has no kernel")
    layouts = {_image_layout(builder, part) for part in parts}
    are_images = len(node.shape) >= 4 and is_static(node.shape[1:2]) and op.axis == 1
    layout = CHANNELS_LAST if are_images and CHANNELS_LAST in layouts else PLAIN
    shapes = tuple(part.shape for part in parts)
    form = Form.of(Concat, shapes=shapes, axis=op.axis, src_type=dtype, src_layouts=(layout,), dst_layout=layout)
    sources = {f"src_{index}": builder.buffer(part, layout) for index, part in enumerate(parts)}
    return builder.add(form, _result(node, layout), **sources)


RULES: dict[type[ops.Op], Callable[[Builder, Node, Any], Layer]] = {
    ops.Conv: _convolution,
    ops.MatMul: _product,
    ops.Attention: attention,
    ops.Pool: _pool,
    ops.Reduce: _reduction,
    ops.BatchNorm: _batch_norm,
    ops.LayerNorm: _layer_norm,
    ops.LRN: _lrn,
    ops.Softmax: _softmax,
    ops.Activate: _activation,
    ops.Concat: _concat,
}
