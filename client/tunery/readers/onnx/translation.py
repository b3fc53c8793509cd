"""Translates an ONNX model to tunery's graph, with a node for each tensor."""

import contextlib
from collections.abc import Iterator

from tunery.graph import ops
from tunery.graph.nodes import Graph, Node
from tunery.primitives.dtypes import FLOAT_TYPES
from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.readers.onnx.model import Model, Operator, attributes, kind
from tunery.readers.onnx.operators import OPERATORS, Call

_FREE = ("Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_RANDOM = ("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
_MALFORMED = (IndexError, KeyError, TypeError, ValueError, AttributeError, ZeroDivisionError)


def translate(model: Model) -> Graph:
    """A node's origin is the name of its tensor. A result that nothing reads counts as an output."""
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
        add(name, Node(ops.Input(), constant=name not in model.inputs))
        order.append(nodes[name])
    for operator in model.operators:
        needs = tuple(nodes[name] for name in _names_read(operator) if name in nodes)
        is_fixed = kind(operator) not in ("", *_RANDOM) and all(node.constant for node in needs)
        results = list(filter(None, operator.output))
        for name in results:
            constant = is_fixed or model.has_value(name)
            # A shape that is known reads nothing, and so does not keep its tensor's layer from fusing.
            add(name, Node(ops.Opaque(), name=operator.name, needs=() if model.has_value(name) else needs))
            nodes[name].constant = constant
        if results:
            _interpret(model, operator, nodes, nodes[results[0]], order)
        order += (nodes[name] for name in results)
    read = {name for operator in model.operators for name in _names_read(operator)}
    ends = [name for operator in model.operators for name in operator.output[:1] if name not in read]
    return Graph(order, [nodes[name] for name in dict.fromkeys((*model.outputs, *ends)) if name in nodes], {})


def _interpret(model: Model, operator: Operator, nodes: dict[str, Node], node: Node, order: list[Node]) -> None:
    node.label = "" if kind(operator) in _FREE else operator.op_type
    if not isinstance(node.op, ops.Opaque) or kind(operator) not in OPERATORS:
        return
    try:
        for name in filter(None, (*operator.input, operator.output[0])):
            model.shape(name)
        inputs = [nodes[name] if name else None for name in operator.input]
        call = Call(model, operator, attributes(operator), inputs, node, order.append)
        node.op, node.inputs = OPERATORS[kind(operator)](call)
    except _MALFORMED as error:
        node.op = ops.Opaque(str(error) if isinstance(error, InvalidProblem) else "the operator is malformed")


def _names_read(operator: Operator) -> Iterator[str]:
    """The bodies of If and Loop read the tensors around them too."""
    yield from operator.input
    for attribute in operator.attribute:
        for body in (*attribute.graphs, *([attribute.g] if attribute.HasField("g") else [])):
            yield from (value.name for value in body.output)
            for inner in body.node:
                yield from _names_read(inner)
