"""Fuses batch norm, bias, activations and arithmetic into the layer that produces their operand."""

import contextlib
import math

import numpy as np

from tunery.graph import ops
from tunery.graph.builder import Builder
from tunery.graph.constants import Array, Constant, vector
from tunery.graph.layers import Form, Layer
from tunery.graph.nodes import Node
from tunery.graph.sizes import Shape
from tunery.graph.views import View, layout_of
from tunery.primitives.attributes import BINARY_ALGORITHMS, Activation, Binary, PostOp
from tunery.primitives.errors import InvalidProblem, Unsupported

_CHANNELS = 0b10


def fuse(builder: Builder, node: Node) -> bool:
    """Tries each operand that a layer computes for this node alone, the one that was computed last first."""
    sources = [source for source in dict.fromkeys(node.sources) if source in builder.open_layers]
    for source in sorted(sources, key=builder.position, reverse=True):
        layer, view = builder.open_layers[source], builder.views[source]
        with contextlib.suppress(InvalidProblem):
            if builder.type_of(source, node) and node.shape == view.shape:
                _extend(builder, layer, node, source)
                builder.take_over(layer, source)
                builder.define(node, view, layer)
                return True
    return False


def _extend(builder: Builder, layer: Layer, node: Node, source: Node) -> None:
    """Raises InvalidProblem before it changes the layer, or not at all. A form has a field for what it can take."""
    op, fields = node.op, layer.form.fields
    if "relu" in fields and op == ops.Activate(Activation("relu")):
        layer.form = layer.form.changed(relu=True)
    elif "post_ops" not in fields:
        raise Unsupported("it has no post-ops")
    elif isinstance(op, ops.Activate):
        layer.form = _followed_by(builder, layer, op.activation)
    elif isinstance(op, ops.Arithmetic) and op.algorithm in BINARY_ALGORITHMS:
        _arithmetic(builder, layer, node, source, op.algorithm)
    elif isinstance(op, ops.BatchNorm) and not op.training and node.input() is source:
        _fold_batch_norm(builder.views[source], layer, node, op.epsilon)
    else:
        raise Unsupported("it is no post-op")


def _followed_by(builder: Builder, layer: Layer, post_op: PostOp) -> Form:
    form = layer.form.changed(post_ops=(*layer.form.fields["post_ops"], post_op))
    form.at(builder.graph.example)
    return form


def linear(algorithm: str, operand: float) -> Activation:
    """Arithmetic with a number on its right."""
    inverse = 1 / operand if operand else math.inf
    lines = {"add": (1, operand), "sub": (1, -operand), "mul": (operand, 0), "div": (inverse, 0)}
    return Activation("linear", *lines[algorithm])


def _arithmetic(builder: Builder, layer: Layer, node: Node, source: Node, algorithm: str) -> None:
    left, right = node.input(0), node.input(1)
    other = right if left is source else left
    if other is source or (other is left and algorithm in ("sub", "div")):
        raise Unsupported("the layer's result is not the first operand alone")
    if isinstance(other.op, ops.Number):
        layer.form = _followed_by(builder, layer, linear(algorithm, other.op.value))
        return
    view, dtype = builder.views[source], builder.type_of(source, other)
    mask = _mask(view, other.shape)
    per_channel = mask == _CHANNELS and sum(size != 1 for size in other.shape) == 1
    if algorithm == "add" and per_channel and other.constant and _is_bare(layer):
        _scale_and_shift(layer, None, vector(other))
        return
    # Checked first: a reorder left by a failed attempt would go stale if the node were then fused into `other`.
    form = _followed_by(builder, layer, Binary(algorithm, dtype, mask, layer.dst.layout))
    # In the order of the layer's own axes in memory, which is also how the post-op reads it.
    missing = len(view.shape) - len(other.shape)
    operand = builder.buffer(other, layout_of(other.shape, [axis - missing for axis in view.order if axis >= missing]))
    layer.form = form
    layer.inputs[f"post_{sum(name.startswith('post_') for name in layer.inputs)}"] = operand


def _mask(view: View, shape: Shape) -> int:
    """The axes of the view's buffer along which an operand of this shape varies."""
    buffer = view.buffer
    padded = (1,) * (len(view.shape) - len(shape)) + shape
    if padded == view.shape:
        return sum(1 << axis for axis, size in enumerate(buffer.shape) if size != 1)
    axes = {extent: axis for axis, extent in enumerate(zip(buffer.shape, buffer.strides, strict=True))}
    varying = [extent for extent in zip(padded, view.strides, strict=True) if extent[0] != 1]
    if any(extent not in axes for extent in varying):
        raise Unsupported("the operand varies along part of an axis")
    return sum(1 << axes[extent] for extent in varying)


def _is_bare(layer: Layer) -> bool:
    """Whether the result is still linear in constant weights, which have the output channels as their first axis."""
    return "weights" in layer.constants and not layer.form.fields["post_ops"]


def _fold_batch_norm(view: View, layer: Layer, node: Node, epsilon: float) -> None:
    if not _is_bare(layer) or _mask(view, (view.shape[1], *(1,) * (len(view.shape) - 2))) != _CHANNELS:
        raise Unsupported("batch norm does not follow the layer directly, along its channels")
    if "weights_scales" in layer.constants:
        raise Unsupported("batch norm cannot be folded into integer weights")
    scale, shift, mean, variance = map(vector, node.inputs[1:])
    factor = Constant(_factor, (scale, variance, epsilon))
    _scale_and_shift(layer, factor, Constant(_term, (shift, mean, factor)))


def _scale_and_shift(layer: Layer, factor: Constant | None, term: Constant | None) -> None:
    layer.form = layer.form.changed(bias_type="f32")
    layer.constants["bias"] = Constant(_new_bias, (layer.constants.get("bias"), factor, term))
    if factor:
        layer.constants["weights"] = Constant(_new_weights, (layer.constants["weights"], factor))


def _factor(scale: Array | None, variance: Array, epsilon: float) -> Array:
    return np.asarray((1 if scale is None else scale) / np.sqrt(variance + epsilon))


def _term(shift: Array | None, mean: Array, factor: Array) -> Array:
    return np.asarray((0 if shift is None else shift) - mean * factor)


def _new_bias(bias: Array | None, factor: Array | None, term: Array) -> Array:
    return term if bias is None else (bias if factor is None else bias * factor) + term


def _new_weights(weights: Array, factor: Array) -> Array:
    return np.asarray(weights * factor.reshape(-1, *[1] * (weights.ndim - 1)), weights.dtype)
