"""Translates a functional graph of ATen operators to tunery's graph, node for node."""

import contextlib
import operator
from collections.abc import Collection
from typing import Any

from torch import fx

from tunery.graph import ops
from tunery.graph.builder import MAX_RANK
from tunery.graph.nodes import Graph, Node
from tunery.graph.sizes import Shape, is_static, shape_at
from tunery.graph.views import layout_of
from tunery.integrations.pytorch.aten import (
    SPLITS,
    arguments,
    aten,
    exposed,
    has_effects,
    is_deterministic,
    is_mutation,
    is_view,
    operator_of,
)
from tunery.integrations.pytorch.operators import OPERATORS, Call
from tunery.integrations.pytorch.symbols import Symbols
from tunery.integrations.pytorch.tensors import TYPES, is_dense
from tunery.primitives.errors import InvalidProblem, Unsupported

_SIZE_QUERIES = (aten.sym_size.int, aten.sym_numel.default, aten.sym_stride.int)


class Translation:
    """`weights` are the inputs that stay the same between calls. A graph for `training` may use second results."""

    def __init__(self, source: fx.Graph, weights: Collection[fx.Node], training: bool) -> None:
        self.symbols = Symbols(source.find_nodes(op="placeholder"))
        self.nodes: dict[fx.Node, Node] = {}
        self.strides: dict[fx.Node, Shape] = {}  # as in eager PyTorch, where the inputs' sizes decide them
        self.sizes: dict[fx.Node, Shape] = {}  # the answer to each question about a tensor's size
        self._weights, self._training = weights, training
        self._is_functional = not any(map(is_mutation, source.nodes))
        self._exposed = exposed(source)
        self._computations: dict[str, Node] = {}
        for each in source.nodes:
            if each.op != "output":
                self.nodes[each] = node = self._describe(each)
                if self._is_functional:
                    self._interpret(each, node)
        outputs = [self.nodes[each] for each in source.output_node().all_input_nodes]
        self.graph = Graph(list(self.nodes.values()), outputs, self.symbols.example)

    def _describe(self, source: fx.Node) -> Node:
        node = Node(ops.Opaque(), origin=source, name=name_of(source))
        value = source.meta.get("val")
        with contextlib.suppress(Unsupported):
            if source.target in _SIZE_QUERIES:
                self.sizes[source] = self.symbols.shape([value])
                return node
            if is_dense(value):
                node.shape, node.type = self.symbols.shape(value.shape), TYPES.get(value.dtype, str(value.dtype))
                self.strides[source] = self.symbols.shape(value.stride())
                strides = shape_at(self.strides[source], self.symbols.example)
                if all(strides) and 0 < len(strides) <= MAX_RANK:
                    node.layout = layout_of(node.shape, sorted(range(len(strides)), key=lambda axis: -strides[axis]))
        node.needs = tuple(self.nodes[each] for each in source.all_input_nodes)
        if source.op == "placeholder":
            node.op, node.constant = ops.Input(), source in self._weights and bool(node.type) and is_static(node.shape)
            return node
        from_weights = is_deterministic(source) and all(each.constant for each in node.needs)
        node.constant = bool(node.type) if source.op == "get_attr" else from_weights
        if is_deterministic(source):
            operands = fx.map_arg((source.args, source.kwargs), self._first_equal)
            first = self._computations.setdefault(f"{source.target}{operands}", node)
            node.same_as = None if first is node else first
        node.has_effects = has_effects(source)
        node.label = str(operator_of(source)) if operator_of(source) and not is_view(source) else ""
        return node

    def _first_equal(self, source: fx.Node) -> Any:
        return (self.nodes[source].same_as or self.nodes[source]).origin

    def _interpret(self, source: fx.Node, node: Node) -> None:
        """An operator with several results is known by the nodes that take them. Most have a kernel for the first."""
        call, position = source.args if source.target is operator.getitem else (source, 0)
        rule, is_split = OPERATORS.get(operator_of(call)), operator_of(call) in SPLITS
        if not rule or not node.type or node.has_effects or (position and not is_split):
            return
        try:
            if call is not source and not is_split:
                node.label, self.nodes[call].label = self.nodes[call].label, ""
                if not self._training and any(user.users for user in call.users if user is not source):
                    raise Unsupported("more than its first result is used")
            given = fx.map_arg(arguments(call), self.nodes.__getitem__)
            node.op, node.inputs = rule(Call(call.target, dict(given), node, position))
            if isinstance(node.op, ops.Slice) and source in self._exposed:
                raise Unsupported("it must stay a part of the whole")
            self.nodes[call].has_effects = False  # attention counts as random, but its rule refuses dropout
        except InvalidProblem as error:
            node.op = ops.Opaque(str(error))


def name_of(node: Any) -> str:
    """The path of the module that ran the operator, or else the operator's name."""
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    path = paths[-1].replace("._modules['", ".").replace("']", "") if paths else ""
    return path.partition(".")[2] or str(node.name)
