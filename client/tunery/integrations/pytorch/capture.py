"""Turns what Dynamo captured into functional ATen operators. AOTAutograd sees to mutation, aliasing and gradients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule, Interpreter, Node, traceback
from torch.fx.experimental.proxy_tensor import make_fx

from tunery.integrations.pytorch.aten import is_symbolic
from tunery.integrations.pytorch.decompositions import DECOMPOSITIONS

Run = Callable[[list[Any]], Any]


@dataclass(frozen=True)
class Captured:
    """The sets hold positions of inputs. A graph for `training` is a forward pass that records gradients."""

    module: GraphModule
    training: bool
    weights: frozenset[int]  # parameters and buffers that the graph does not change
    differentiable: frozenset[int]
    symbolic: tuple[int, ...]

    def inputs(self, positions: frozenset[int]) -> set[Node]:
        return {node for index, node in enumerate(self.module.graph.find_nodes(op="placeholder")) if index in positions}

    def signature(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        """What may differ between calls. Dynamo guards all else."""
        varying = (inputs[index] for index in self.symbolic)
        return tuple((x.shape, x.stride()) if isinstance(x, torch.Tensor) else x for x in varying)

    def specialized(self, inputs: Sequence[Any]) -> "Captured":
        """For these very sizes, unless the graph has some that depend on data."""
        if not self.symbolic or any("unbacked_bindings" in node.meta for node in self.module.graph.nodes):
            return self
        with traceback.preserve_node_meta():
            trace = make_fx(lambda *given: Interpreter(self.module).run(*given), tracing_mode="fake")
            return replace(self, module=trace(*inputs), symbolic=())


def capture(module: GraphModule, examples: Sequence[Any], compiler: Callable[[Captured], Run]) -> Any:
    """What a Dynamo backend returns. Backward passes run in PyTorch."""

    def compile_as(training: bool) -> Callable[[GraphModule, Sequence[Any]], Run]:
        return lambda graph, _: _boxed(compiler(_describe(graph, training)))

    return aot_autograd(
        inference_compiler=compile_as(training=False),
        fw_compiler=compile_as(training=True),
        bw_compiler=lambda graph, _: _boxed(in_pytorch(graph)),
        decompositions={} if torch.is_grad_enabled() else DECOMPOSITIONS,
    )(module, examples)


def in_pytorch(module: GraphModule) -> Run:
    return lambda inputs: module.forward(*inputs)


def _boxed(run: Run) -> Run:
    def call(inputs: list[Any]) -> Any:
        return run(inputs)

    call._boxed_call = True  # type: ignore[attr-defined]
    return call


def _describe(module: GraphModule, training: bool) -> Captured:
    metadata = torch._guards.TracingContext.get().fw_metadata
    placeholders = module.graph.find_nodes(op="placeholder")
    # Tokens of side effects and unwrapped subclasses shift the positions, so then no input counts as a weight.
    aligned = len(metadata.input_info) == len(placeholders)
    inputs = list(enumerate(metadata.input_info)) if aligned else []
    static = set(metadata.static_input_indices)
    return Captured(
        module,
        training,
        weights=frozenset(i for i, info in inputs if i in static and not (info.mutates_data or info.mutates_metadata)),
        differentiable=frozenset(i for i, info in inputs if info.requires_grad),
        symbolic=tuple(index for index, node in enumerate(placeholders) if is_symbolic(node)),
    )
