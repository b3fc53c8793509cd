"""The state of a graph's lowering: the steps so far, and where each node's value lies."""

import operator
from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

import torch
from torch.fx import Graph, Node, map_arg

from tunery.integrations.pytorch.aten import is_deterministic
from tunery.integrations.pytorch.layers import TYPES, Buffer, Constant, Layer, Value, layout_of, shape_of
from tunery.primitives.errors import Unsupported
from tunery.primitives.layouts import PLAIN, is_layout
from tunery.primitives.movement import Reorder
from tunery.primitives.problem import Problem, TensorSpec

Operand: TypeAlias = Node | Value | Constant | None


class Builder:
    """`weights` are the inputs that stay the same between calls. A graph for `training` is only described, not run."""

    def __init__(self, graph: Graph, weights: Collection[Node], training: bool) -> None:
        self.graph = graph
        self.training = training
        self.steps: list[Layer | Node] = []  # a node is left to PyTorch
        self.values: dict[Node, Value] = {}  # of the nodes that layers compute
        self.open_layers: dict[Node, Layer] = {}  # by the node that alone sees their result, so more may be fused
        self.reasons: dict[Node, str] = {}  # why an operator that has a kernel is left to PyTorch
        self.constants = set(weights)
        self._first_equal: dict[Node, Node] = {}
        self._converted: dict[tuple[Node | Value, TensorSpec], Buffer] = {}
        self._derived: dict[tuple[Any, Node], Node] = {}
        computations: dict[str, Node] = {}
        for node in graph.nodes:
            if node.op == "get_attr" or (is_deterministic(node) and self.constants.issuperset(node.all_input_nodes)):
                self.constants.add(node)
            if is_deterministic(node):
                operands = map_arg((node.args, node.kwargs), lambda each: self._first_equal.get(each, each))
                self._first_equal[node] = computations.setdefault(f"{node.target}{operands}", node)

    def type_of(self, *nodes: Node) -> str:
        """Their one element type. Raises Unsupported unless kernels can read them."""
        tensors: list[Any] = [node.meta.get("val") for node in nodes]
        for tensor in tensors:
            if not isinstance(tensor, torch.Tensor) or tensor.device.type != "cpu" or tensor.layout != torch.strided:
                raise Unsupported("only dense tensors on the CPU are supported")
            if tensor.dtype not in TYPES or tensor.dtype != tensors[0].dtype:
                raise Unsupported(f"only float32 or bfloat16 throughout is supported, not {tensor.dtype}")
            if not tensor.numel() or not tensor.dim():
                raise Unsupported("the tensor is empty, or has no axes")
        return TYPES[tensors[0].dtype]

    def layout(self, node: Node) -> str:
        """Where the node's value lies, or is likely to if PyTorch computes it."""
        if node in self.values:
            return self.values[node].layout
        strides = node.meta["val"].stride()
        return layout_of(shape_of(node), strides) if all(strides) else PLAIN

    def constant(self, node: Node | None, dtype: Any = None) -> Constant | None:
        if node is None:
            return None
        if node not in self.constants:
            raise Unsupported("its weights are computed from the input, or are changed by the model")
        return Constant(lambda tensor: tensor.to(dtype or tensor.dtype), (node,))

    def derived(self, function: Any, node: Node) -> Node:
        """A new node for `function(node)`, which all nodes of equal value share."""
        node = self._first_equal.get(node, node)
        if (function, node) not in self._derived:
            with self.graph.inserting_after(node):
                new = self._derived[function, node] = self.graph.call_function(function, (node,))
            new.meta["val"] = function(torch.empty(shape_of(node), device="meta"))
            self.steps.append(new)
        return self._derived[function, node]

    def result(self, node: Node) -> Node:
        """The node that stands for an operator's first result. Raises Unsupported if another one is used."""
        if not isinstance(node.meta.get("val"), tuple | list):
            return node
        used = [user for user in node.users if user.users and (user.args[1] == 0 or not self.training)]
        if len(used) != 1 or used[0].target is not operator.getitem or used[0].args[1] != 0:
            raise Unsupported("more than its first result is used")
        return used[0]

    def add(self, node: Node, problem: Problem, **operands: Operand) -> Layer:
        """Appends a layer, after whatever brings its operands into the problem's layouts."""
        layer = Layer(node, problem, {"dst": Buffer(problem.outputs["dst"])}, {})
        self.attach(layer, operands)
        self.steps.append(layer)
        return layer

    def attach(self, layer: Layer, operands: Mapping[str, Operand]) -> None:
        for name, operand in operands.items():
            if isinstance(operand, Constant):
                layer.constants[name] = operand
            elif operand is not None:
                layer.buffers[name] = self.buffer(operand, layer.problem.inputs[name], layer.node)

    def define(self, node: Node, value: Value, layer: Layer | None = None) -> None:
        """`layer` writes the value, and no other node sees it."""
        self.values[node] = value
        if layer and len(node.users) == 1 and not self.training:
            self.open_layers[node] = layer

    def buffer(self, operand: Node | Value, spec: TensorSpec, reader: Node) -> Buffer:
        """Memory that holds the operand as `spec` has it."""
        source = self.values.get(operand, operand)
        if isinstance(source, Value) and is_layout(source.layout, spec.layout, source.shape):
            return source.buffer
        if (source, spec) not in self._converted:
            self._converted[source, spec] = self._convert(source, spec, reader)
        return self._converted[source, spec]

    def _convert(self, source: Node | Value, spec: TensorSpec, reader: Node) -> Buffer:
        if not isinstance(source, Value):
            assert shape_of(source) == spec.shape
            return Buffer(spec, source)
        problem = Reorder(shape=source.shape, src_type=spec.type, src_layout=source.layout, dst_layout=spec.layout)
        return self.add(reader, problem, src=source).buffers["dst"]
