"""Walks a graph once, and turns each node into a layer, part of a layer or a view of one, where it can."""

from tunery.graph import ops
from tunery.graph.builder import MAX_RANK, Builder, Settings
from tunery.graph.fusion import fuse
from tunery.graph.nodes import Graph, Node
from tunery.graph.rules import RULES
from tunery.graph.views import View
from tunery.primitives.errors import InvalidProblem, Unsupported


def lower(graph: Graph, settings: Settings) -> Builder:
    builder = Builder(graph, settings)
    for node in graph.nodes:
        if node in builder.readers and not node.constant and node.op != ops.Input():
            builder.turn = node
            try:
                _lower_node(builder, node)
            except InvalidProblem as error:
                builder.reasons[node] = str(error)
    return builder


def _lower_node(builder: Builder, node: Node) -> None:
    if isinstance(node.op, ops.Reshape | ops.Permute):
        _follow_view(builder, node)
    elif fuse(builder, node):
        return
    elif rule := RULES.get(type(node.op)):
        layer = rule(builder, node, node.op)
        view = builder.reshaped(View.of(layer.dst), node.shape)
        builder.define(node, view, layer if view.buffer is layer.dst else None)
    else:
        raise Unsupported(node.op.reason if isinstance(node.op, ops.Opaque) else ops.Opaque.reason)


def _follow_view(builder: Builder, node: Node) -> None:
    """A view of all of a layer's result costs nothing. The framework takes views of its own results itself."""
    source = node.input()
    if source not in builder.views and node.origin is not None:
        raise Unsupported("it rearranges what the framework computes")
    if not node.type or not 0 < len(node.shape) <= MAX_RANK:
        raise Unsupported(f"its shape is not known beforehand, or has no axes or more than {MAX_RANK}")
    builder.type_of(source, node, integers=True)
    view = builder.view(source)
    seen = view.permuted(node.op.axes) if isinstance(node.op, ops.Permute) else builder.reshaped(view, node.shape)
    builder.define(node, seen, builder.open_layers.get(source) if seen.buffer is view.buffer else None)
