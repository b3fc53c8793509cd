"""Translates an ONNX model to tunery's graph, with a node for each tensor."""

import contextlib
from collections.abc import Sequence

from tunery.graph import ops
from tunery.graph.nodes import Graph, Node
from tunery.graph.sizes import Values
from tunery.primitives.dtypes import FLOAT_TYPES
from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.readers.onnx.calls import Call
from tunery.readers.onnx.model import Model
from tunery.readers.onnx.operators import OPERATORS
from tunery.readers.onnx.protos import STANDARD, Operator, attributes, bodies, kind, names_read
from tunery.readers.onnx.quantized import kept_unsigned

_FREE = ("Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_RANDOM = ("Bernoulli", "Dropout", "Multinomial", "Random")  # how their names begin
_MALFORMED = (IndexError, KeyError, TypeError, ValueError, AttributeError, ZeroDivisionError)


def translate(model: Model, outputs: Sequence[str], example: Values) -> Graph:
    """A node's origin is the name of its tensor. One that holds symbolic sizes is an input: sizes alone decide it."""
    nodes: dict[str, Node] = {}
    order: list[Node] = []

    def add(name: str, node: Node) -> None:
        node.origin, node.name = name, node.name or name
        with contextlib.suppress(Unsupported):
            node.type, node.shape = model.type(name), model.shape(name)
        if node.type in FLOAT_TYPES and model.has_value(name) and len(values := model.value(name)) == 1:
            node.op = ops.Number(float(values[0]))
        nodes[name] = node

    for name in (*model.inputs, *model.weights):
        add(name, Node(ops.Input(), constant=name in model.weights))
        order.append(nodes[name])
    for operator in model.operators:
        needs = tuple(nodes[name] for name in names_read(operator) if name in nodes)
        is_fixed = _is_pure(operator) and all(node.constant for node in needs)
        results = list(filter(None, operator.output))
        for name in results:
            if model.has_array(name):  # it reads nothing, and so keeps no layer from fusing
                add(name, Node(ops.Input(), name=operator.name, constant=model.has_value(name)))
            else:
                add(name, Node(ops.Opaque(), name=operator.name, needs=needs, constant=is_fixed))
        for position, name in enumerate(operator.output):
            if name and isinstance(nodes[name].op, ops.Opaque):
                nodes[name].label = "" if position or kind(operator) in _FREE else operator.op_type
                if kind(operator) in OPERATORS and (position == 0 or kind(operator) == "Split"):
                    _interpret(model, operator, nodes, nodes[name], order)
            order += [nodes[name]] if name else []
    wanted = [nodes[name] for name in dict.fromkeys(outputs) if name in nodes]
    return Graph(order, wanted, example, may_grow_caches=False)


def _is_pure(operator: Operator) -> bool:
    is_known = kind(operator) in OPERATORS or operator.domain in STANDARD
    is_known &= not kind(operator).startswith(_RANDOM)
    return is_known and all(_is_pure(inner) for body in bodies(operator) for inner in body.node)


def _interpret(model: Model, operator: Operator, nodes: dict[str, Node], node: Node, order: list[Node]) -> None:
    try:
        for name in filter(None, (*operator.input, node.origin)):
            model.shape(name)
        call = Call(model, operator, attributes(operator), nodes, node, order.append)
        node.op, node.inputs = kept_unsigned(call, OPERATORS[kind(operator)](call))
    except _MALFORMED as error:
        node.op = ops.Opaque(str(error) if isinstance(error, InvalidProblem) else "the operator is malformed")
