"""Walks an ONNX graph, and fuses into each layer the batch norm, bias, activations and binary operators after it."""

import contextlib
import math
from dataclasses import dataclass, replace

from tunery.primitives.attributes import Activation, Binary, PostOp
from tunery.primitives.contraction import Contraction
from tunery.primitives.eltwise import Eltwise
from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.norm import BatchNorm
from tunery.primitives.problem import Problem
from tunery.primitives.workload import Workload
from tunery.readers.collector import Collector, Place
from tunery.readers.onnx.graph import Graph, Node, attributes, kind
from tunery.readers.onnx.operators import OPERATORS, activation

_BINARIES = {"Add": "add", "Sub": "sub", "Mul": "mul", "Div": "div"}
_FREE = ("Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_MALFORMED = (IndexError, KeyError, TypeError, ValueError, AttributeError)


@dataclass
class _Layer:
    position: int
    name: str
    problem: Problem


def workload_of(graph: Graph, source: str) -> Workload:
    collector = Collector()
    layers: list[_Layer] = []
    results: dict[str, _Layer] = {}
    consumed: set[str] = set()  # outputs of the later nodes of an activation that is spelled out
    for node in graph.nodes:
        if graph.constants.issuperset(node.output) or kind(node) in _FREE or node.output[0] in consumed:
            continue
        try:
            spelled, parts = _spelled_activation(graph, node) or (activation(graph, node), [node])
            layer = _fuse(graph, node, spelled, parts, results)
            if layer is None:
                layer = _Layer(len(layers), node.name or node.output[0], _problem(graph, node, spelled))
                layers.append(layer)
        except _MALFORMED as error:
            reason = error if isinstance(error, InvalidProblem) else "the operator is malformed"
            collector.skip(Place(source, 0), node.op_type, f"{node.op_type}: {reason}").count += 1
        else:
            consumed.update(part.output[0] for part in parts)
            results[parts[-1].output[0]] = layer
    for layer in layers:
        collector.tally(layer.problem, 0, layer.name).count += 1
    return collector.workload()


def _problem(graph: Graph, node: Node, applied: Activation | None) -> Problem:
    if applied:
        shape, dtype = graph.shape(node.input[0]), graph.type(node.input[0])
        return Eltwise(shape=shape, algorithm=applied.algorithm, alpha=applied.alpha, beta=applied.beta, type=dtype)
    if kind(node) not in OPERATORS:
        raise Unsupported("tunery has no kernel for it here")
    return OPERATORS[kind(node)](graph, node)


def _spelled_activation(graph: Graph, node: Node) -> tuple[Activation, list[Node]] | None:
    """x * sigmoid(x) and x * (erf(x / sqrt 2) + 1) / 2, as exporters write SiLU and, before opset 20, GELU."""
    parts = [node]
    while len(parts) < 5 and len(readers := graph.readers[parts[-1].output[0]]) == 1 and readers[0] is not None:
        parts += readers
    kinds = [kind(part) for part in parts]
    if kinds[:2] == ["Sigmoid", "Mul"] and node.input[0] in parts[1].input:
        return Activation("swish", 1.0), parts[:2]
    if kinds[:4] == ["Div", "Erf", "Add", "Mul"]:
        with contextlib.suppress(Unsupported):
            if math.isclose(graph.value(node.input[1])[0], math.sqrt(2), rel_tol=1e-2):
                return Activation("gelu_erf"), parts if kinds[4:] == ["Mul"] else parts[:4]
    return None


def _fuse(
    graph: Graph, node: Node, applied: Activation | None, parts: list[Node], results: dict[str, _Layer]
) -> _Layer | None:
    """Extends a layer whose result nothing else reads, and returns it. Of two, it is the later."""
    operands = node.input if kind(node) in ("Add", "Mul") else node.input[:1]
    for name in sorted(filter(results.__contains__, operands), key=lambda name: -results[name].position):
        if all(any(reader is part for part in parts) for reader in graph.readers[name]):
            with contextlib.suppress(InvalidProblem):
                results[name].problem = _extended(graph, results[name].problem, node, name, applied)
                return results[name]
    return None


def _extended(graph: Graph, problem: Problem, node: Node, name: str, applied: Activation | None) -> Problem:
    if isinstance(problem, BatchNorm) and applied == Activation("relu"):
        return replace(problem, relu=True)
    shape = graph.shape(name)
    if not isinstance(problem, Contraction) or graph.shape(node.output[0]) != shape:
        raise Unsupported("it has no post-ops")
    if applied:
        return _with(problem, applied)
    channels = len(shape) - 1 if isinstance(problem, InnerProduct | Matmul) else 1
    takes_bias = not problem.post_ops and not isinstance(problem, Matmul)
    if (
        kind(node) == "BatchNormalization"
        and takes_bias
        and channels == 1
        and not attributes(node).get("training_mode")
    ):
        return replace(problem, bias_type="f32")
    others = [other for other in node.input if other != name]
    if kind(node) not in _BINARIES or len(others) != 1:
        raise Unsupported("it is no post-op")
    operand = graph.shape(others[0])
    varying = {axis for axis, size in enumerate(operand, len(shape) - len(operand)) if size > 1}
    if kind(node) == "Add" and takes_bias and varying == {channels} and others[0] in graph.constants:
        return replace(problem, bias_type="f32")
    if isinstance(problem, InnerProduct):  # all axes but the last are its rows
        rows = {axis for axis in range(channels) if shape[axis] > 1}
        if varying - {channels} not in (rows, set()):
            raise Unsupported("the operand varies along part of an axis")
        varying = {int(axis == channels) for axis in varying}
    mask = sum(1 << axis for axis in varying)
    return _with(problem, Binary(_BINARIES[kind(node)], graph.type(others[0]), mask, problem.dst_layout))


def _with(problem: Contraction, post_op: PostOp) -> Problem:
    return replace(problem, post_ops=(*problem.post_ops, post_op))
