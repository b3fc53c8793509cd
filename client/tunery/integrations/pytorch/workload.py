"""The problems in a model, found by the backend's own lowering, so that tuning them serves the backend."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node

from tunery.integrations.pytorch.assembly import needed_nodes
from tunery.integrations.pytorch.aten import aten, is_view, operator_of
from tunery.integrations.pytorch.builder import Builder
from tunery.integrations.pytorch.capture import Captured, Run
from tunery.integrations.pytorch.example import Example
from tunery.integrations.pytorch.layers import Layer, layout_of, strides_of, transposed
from tunery.integrations.pytorch.lowering import lower
from tunery.primitives.contraction import Contraction
from tunery.primitives.eltwise import Eltwise
from tunery.primitives.matmul import Matmul
from tunery.primitives.movement import Reorder
from tunery.primitives.norm import BatchNorm
from tunery.primitives.problem import BACKWARD_DATA, BACKWARD_WEIGHTS, Problem, TensorSpec
from tunery.primitives.workload import Workload
from tunery.readers.collector import Collector, Place

_MODEL = Place("", 0)


def workload_of(example: Example, gradients: bool) -> Workload:
    collector = Collector()

    def compiler(graph: Captured) -> Run:
        def run(inputs: list[Any]) -> Any:
            _collect(collector, graph.specialized(inputs))
            return graph.module.forward(*inputs)

        return run

    with example.left_unchanged(), torch.set_grad_enabled(gradients):
        example.compiled(compiler)()
    return collector.workload()


def _collect(collector: Collector, graph: Captured) -> None:
    lowered = lower(graph.module.graph, graph.inputs(graph.weights), graph.training)
    differentiable = _differentiable(graph)
    needed = needed_nodes(lowered)
    for step in lowered.steps:
        if isinstance(step, Layer):
            _collect_layer(collector, lowered, step, differentiable)
        elif step in needed and operator_of(step) and not is_view(step):
            reason = lowered.reasons.get(step, "tunery has no kernel for it here")
            collector.skip(_MODEL, str(operator_of(step)), reason).count += 1


def _collect_layer(collector: Collector, lowered: Builder, layer: Layer, differentiable: set[Node]) -> None:
    problems = [layer.problem]
    wanted = {source in lowered.constants for source in layer.node.all_input_nodes if source in differentiable}
    if wanted and not isinstance(layer.problem, Reorder):
        problems += (backward := list(_gradients(layer.problem, data=False in wanted, weights=True in wanted)))
        if not backward:
            collector.skip(_MODEL, f"the gradient of {layer.problem.op}", "tunery has no kernel for it").count += 1
    for problem in problems:
        collector.tally(problem, 0, layer.name).count += 1


def _differentiable(graph: Captured) -> set[Node]:
    nodes = graph.inputs(graph.differentiable) if graph.training else set()
    for node in graph.module.graph.nodes:
        if operator_of(node) != aten.detach and not nodes.isdisjoint(node.all_input_nodes):
            nodes.add(node)
    return nodes


def _gradients(problem: Problem, data: bool, weights: bool) -> Iterator[Problem]:
    if isinstance(problem, Matmul):
        src, other, dst = (problem.tensors[name] for name in ("src", "weights", "dst"))
        yield _product(dst, _transposed(other), src)
        yield _product(_transposed(src), dst, other)
    elif isinstance(problem, Contraction):
        if data:
            yield replace(problem, direction=BACKWARD_DATA)
        if weights:
            yield replace(problem, direction=BACKWARD_WEIGHTS)
    elif isinstance(problem, BatchNorm):
        yield replace(problem, direction=BACKWARD_WEIGHTS if weights else BACKWARD_DATA)
    elif isinstance(problem, Eltwise):
        yield replace(problem, direction=BACKWARD_DATA)


def _transposed(spec: TensorSpec) -> TensorSpec:
    shape = transposed(spec.shape)
    return TensorSpec(shape, spec.type, layout_of(shape, transposed(strides_of(spec.layout, spec.shape))))


def _product(left: TensorSpec, right: TensorSpec, like: TensorSpec) -> Matmul:
    return Matmul(
        src_shape=left.shape,
        weights_shape=right.shape,
        src_type=like.type,
        src_layout=left.layout,
        weights_layout=right.layout,
        dst_layout=like.layout,
    )
