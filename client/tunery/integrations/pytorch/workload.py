"""The problems in a model, found by the backend's own lowering, so that tuning them serves the backend."""

from typing import Any

from torch import fx, set_grad_enabled

from tunery.graph.layers import Layer
from tunery.integrations.pytorch.aten import aten, operator_of
from tunery.integrations.pytorch.capture import Captured, Run
from tunery.integrations.pytorch.compiled import lower
from tunery.integrations.pytorch.example import Example
from tunery.primitives.errors import Unsupported
from tunery.primitives.problem import Problem
from tunery.primitives.workload import Workload
from tunery.readers.collector import Collector, Place
from tunery.runtime.options import Options

_MODEL = Place("", 0)


def workload_of(example: Example, gradients: bool, options: Options) -> Workload:
    collector = Collector()

    def compiler(graph: Captured) -> Run:
        def run(inputs: list[Any]) -> Any:
            _collect(collector, graph, options)
            return graph.module.forward(*inputs)

        return run

    with example.left_unchanged(), set_grad_enabled(gradients):
        example.compiled(compiler)()
    return collector.workload()


def _collect(collector: Collector, graph: Captured, options: Options) -> None:
    _, lowered = lower(graph, options)
    differentiable = _differentiable(graph)
    for layer in lowered.layers:
        for problem in layer.form.stand_ins(lowered.graph.example):
            for each in (problem, *_gradients(collector, layer, problem, differentiable)):
                collector.tally(each, 0, layer.node.name).count += 1
    for label, reason in lowered.left_out():
        collector.skip(_MODEL, label, reason).count += 1


def _gradients(
    collector: Collector, layer: Layer, problem: Problem, differentiable: set[fx.Node]
) -> tuple[Problem, ...]:
    wanted = {source.constant for source in layer.node.sources if source.origin in differentiable}
    try:
        return problem.gradients(data=False in wanted, weights=True in wanted) if wanted else ()
    except Unsupported:
        collector.skip(_MODEL, f"the gradient of {problem.op}", "tunery has no kernel for it").count += 1
        return ()


def _differentiable(graph: Captured) -> set[fx.Node]:
    nodes = graph.inputs(graph.differentiable) if graph.training else set()
    for node in graph.module.graph.nodes:
        if operator_of(node) != aten.detach and not nodes.isdisjoint(node.all_input_nodes):
            nodes.add(node)
    return nodes
