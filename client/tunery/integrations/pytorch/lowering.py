"""Walks a graph once, and turns each node into a layer, part of a layer, a view of one, or a step for PyTorch."""

import contextlib
import math
import operator
from collections.abc import Collection

import torch
from torch.fx import Graph, Node

from tunery.integrations.pytorch.aten import RESHAPES, arguments, aten, is_mutation, is_symbolic, operator_of
from tunery.integrations.pytorch.builder import Builder
from tunery.integrations.pytorch.fusion import fuse
from tunery.integrations.pytorch.layers import Layer, Value, shape_of, strides_of
from tunery.integrations.pytorch.operators import OPERATORS
from tunery.primitives.errors import InvalidProblem
from tunery.primitives.layouts import PLAIN
from tunery.primitives.problem import TensorSpec

_PERMUTATIONS = (aten.t, aten.transpose, aten.permute)
# Where these keep the number of elements, they keep their order too.
_REGROUPINGS = (aten.squeeze, aten.unsqueeze, aten.expand, aten.slice, aten.select, aten.alias, aten.detach, aten.clone)
_MAX_RANK = 6


def lower(graph: Graph, weights: Collection[Node], training: bool = False) -> Builder:
    """A graph in which nothing multiplies by a matrix gets no layers: there would be little to gain."""
    builder = Builder(graph, weights, training)
    nodes = [node for node in graph.nodes if node.op != "output"]
    if not any(is_mutation(node) or is_symbolic(node) for node in nodes):
        for node in nodes:
            _lower_node(builder, node)
    if not any(isinstance(step, Layer) and step.problem.flops for step in builder.steps):
        builder.steps, builder.values = nodes, {}
    return builder


def _lower_node(builder: Builder, node: Node) -> None:
    if node in builder.values or _is_unused_result(builder, node):
        return
    if operator_of(node) and node not in builder.constants:
        if _view(builder, node) or fuse(builder, node):
            return
        if rule := OPERATORS.get(operator_of(node)):
            try:
                result = builder.result(node)
                layer = rule(builder, node, arguments(node))
            except InvalidProblem as error:
                builder.reasons[node] = str(error)
            else:
                builder.define(result, _reshaped(builder, Value.of(layer.buffers["dst"]), result), layer)
                return
    builder.steps.append(node)


def _is_unused_result(builder: Builder, node: Node) -> bool:
    """Such as the indices of a pooling that became a layer."""
    return node.target is operator.getitem and any(user in builder.values for user in node.args[0].users)


def _view(builder: Builder, node: Node) -> bool:
    """A view of all of a layer's result costs nothing, and nor does a copy, since no node changes its inputs."""
    source = node.args[0] if node.args else None
    moves = operator_of(node) in _PERMUTATIONS
    if not (moves or node.target in RESHAPES or operator_of(node) in _REGROUPINGS) or source not in builder.values:
        return False
    value = builder.values[source]
    if math.prod(shape_of(node)) != math.prod(value.shape) or not 0 < len(shape_of(node)) <= _MAX_RANK:
        return False
    if moves:
        moved = node.target(torch.empty_strided(value.shape, value.strides, device="meta"), *node.args[1:])
        viewed = Value(value.buffer, shape_of(node), moved.stride())
    else:
        viewed = _reshaped(builder, value, node)
    builder.define(node, viewed, builder.open_layers.get(source) if viewed.buffer is value.buffer else None)
    return True


def _reshaped(builder: Builder, value: Value, node: Node) -> Value:
    shape = shape_of(node)
    with contextlib.suppress(RuntimeError):  # axes that are merged are not neighbours in memory
        strides = torch.empty_strided(value.shape, value.strides, device="meta").view(shape).stride()
        return Value(value.buffer, shape, strides)
    plain = builder.buffer(value, TensorSpec(value.shape, value.buffer.spec.type), node)
    return Value(plain, shape, strides_of(PLAIN, shape))
