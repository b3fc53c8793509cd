"""Fuses batch norm, bias, activations and binary operators into the layer that produces their input."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node

from tunery.integrations.pytorch.aten import arguments, aten, operator_of
from tunery.integrations.pytorch.builder import Builder
from tunery.integrations.pytorch.layers import Constant, Layer, Value, layout_of, shape_of
from tunery.primitives.attributes import Activation, Binary, PostOp
from tunery.primitives.contraction import Contraction
from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.matmul import Matmul
from tunery.primitives.norm import BatchNorm
from tunery.primitives.problem import TensorSpec

ACTIVATIONS: dict[Any, Callable[[dict[str, Any]], Activation]] = {
    aten.relu: lambda _: Activation("relu"),
    aten.leaky_relu: lambda given: Activation("relu", given["negative_slope"]),
    aten.hardtanh: lambda given: Activation("clip", given["min_val"], given["max_val"]),
    aten.clamp: lambda given: Activation("clip", given["min"], given["max"]),
    aten.gelu: lambda given: Activation("gelu_tanh" if given["approximate"] == "tanh" else "gelu_erf"),
    aten.sigmoid: lambda _: Activation("logistic"),
    aten.tanh: lambda _: Activation("tanh"),
    aten.silu: lambda _: Activation("swish", 1.0),
    aten.hardswish: lambda _: Activation("hardswish", 1 / 6, 0.5),
}
_CHANNELS = 0b10
_BINARIES = {aten.add.Tensor: "add", aten.sub.Tensor: "sub", aten.mul.Tensor: "mul", aten.div.Tensor: "div"}


def fuse(builder: Builder, node: Node) -> bool:
    """Tries each operand that a layer computes for this node alone, the one that was computed last first."""
    sources = [source for source in node.all_input_nodes if source in builder.open_layers]
    for source in sorted(sources, reverse=True):
        layer, value = builder.open_layers[source], builder.values[source]
        with contextlib.suppress(InvalidProblem):
            result = builder.result(node)
            if builder.type_of(source, result) and shape_of(result) == value.shape:
                _extend(builder, layer, node, source)
                builder.steps.remove(layer)
                builder.steps.append(layer)
                builder.define(result, value, layer)
                return True
    return False


def _extend(builder: Builder, layer: Layer, node: Node, source: Node) -> None:
    """Raises InvalidProblem before it changes the layer, or not at all."""
    problem, activation = layer.problem, ACTIVATIONS.get(operator_of(node))
    if isinstance(problem, BatchNorm) and operator_of(node) == aten.relu:
        layer.problem = replace(problem, relu=True)
    elif not isinstance(problem, Contraction):
        raise Unsupported("it has no post-ops")
    elif activation and node.all_input_nodes == [source]:
        _append(layer, activation(arguments(node)))
    elif node.target in _BINARIES and arguments(node).get("alpha", 1) == 1:
        _binary(builder, layer, node, source)
    elif operator_of(node) == aten._native_batch_norm_legit_no_training and node.args[0] is source:
        _fold_batch_norm(builder, layer, arguments(node))
    else:
        raise Unsupported("it is no post-op")


def _append(layer: Layer, post_op: PostOp) -> None:
    assert isinstance(layer.problem, Contraction)
    layer.problem = replace(layer.problem, post_ops=(*layer.problem.post_ops, post_op))


def _binary(builder: Builder, layer: Layer, node: Node, source: Node) -> None:
    algorithm, (left, right) = _BINARIES[node.target], node.args[:2]
    other = right if left is source else left
    if other is source or (other is left and algorithm in ("sub", "div")):
        raise Unsupported("the layer's result is not the first operand alone")
    if not isinstance(other, Node):
        inverse = 1 / other if other else math.inf
        line = {"add": (1, other), "sub": (1, -other), "mul": (other, 0), "div": (inverse, 0)}[algorithm]
        return _append(layer, Activation("linear", *line))
    value, dtype = builder.values[source], builder.type_of(source, other)
    shape = shape_of(other)
    mask = _mask(value, shape)
    per_channel = mask == _CHANNELS and sum(size > 1 for size in shape) == 1
    if algorithm == "add" and per_channel and other in builder.constants and _is_bare(layer):
        return _scale_and_shift(layer, None, Constant(lambda bias: bias.flatten().float(), (other,)))
    name = f"post_{sum(name.startswith('post_') for name in layer.buffers)}"
    # In the order of the layer's own axes in memory, which is also how the post-op reads it.
    operand = TensorSpec(shape, dtype, layout_of(shape, value.strides[-len(shape) :]))
    _append(layer, Binary(algorithm, dtype, mask, value.buffer.spec.layout))
    layer.buffers[name] = builder.buffer(other, operand, node)
    return None


def _mask(value: Value, shape: tuple[int, ...]) -> int:
    """The axes of the value's buffer along which an operand of this shape varies."""
    spec = value.buffer.spec
    padded = (1,) * (len(value.shape) - len(shape)) + shape
    if padded == value.shape:
        return sum(1 << axis for axis, size in enumerate(spec.shape) if size > 1)
    axes = {extent: axis for axis, extent in enumerate(zip(spec.shape, value.buffer.strides, strict=True))}
    varying = [extent for extent in zip(padded, value.strides, strict=True) if extent[0] > 1]
    if any(extent not in axes for extent in varying):
        raise Unsupported("the operand varies along part of an axis")
    return sum(1 << axes[extent] for extent in varying)


def _is_bare(layer: Layer) -> bool:
    """Whether the result is still linear in weights that have the output channels as their first axis."""
    problem = layer.problem
    return isinstance(problem, Contraction) and not isinstance(problem, Matmul) and not problem.post_ops


def _fold_batch_norm(builder: Builder, layer: Layer, given: dict[str, Any]) -> None:
    value = builder.values[given["input"]]
    if not _is_bare(layer) or _mask(value, (value.shape[1], *(1,) * (len(value.shape) - 2))) != _CHANNELS:
        raise Unsupported("batch norm does not follow the layer directly, along its channels")
    weight, bias, mean, variance = (
        builder.constant(given[name], torch.float32) for name in ("weight", "bias", "running_mean", "running_var")
    )
    scale = Constant(lambda w, v: (1 if w is None else w) / (v + given["eps"]).sqrt(), (weight, variance))
    shift = Constant(lambda b, m, s: (0 if b is None else b) - m * s, (bias, mean, scale))
    _scale_and_shift(layer, scale, shift)


def _scale_and_shift(layer: Layer, scale: Constant | None, shift: Constant) -> None:
    def new_weights(weights: Any, factor: Any) -> Any:
        return (weights * factor.view(-1, *[1] * (weights.dim() - 1))).to(weights.dtype)

    def new_bias(bias: Any, factor: Any, term: Any) -> Any:
        return term if bias is None else (bias if factor is None else bias * factor) + term

    assert isinstance(layer.problem, Contraction)
    layer.problem = replace(layer.problem, bias_type="f32")
    layer.constants["bias"] = Constant(new_bias, (layer.constants.get("bias"), scale, shift))
    if scale:
        layer.constants["weights"] = Constant(new_weights, (layer.constants["weights"], scale))
