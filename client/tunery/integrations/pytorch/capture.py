"""Turns what Dynamo captured into functional ATen operators. AOTAutograd sees to mutation, aliasing and gradients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule, Node

from tunery.integrations.pytorch.decompositions import DECOMPOSITIONS
from tunery.integrations.pytorch.floats import fix_own_floats
from tunery.integrations.pytorch.quantized import open_torchao_layers

Run = Callable[[list[Any]], Any]


@dataclass(frozen=True)
class Captured:
    """The sets hold positions of inputs. A graph for `training` is a forward pass that records gradients."""

    module: GraphModule
    training: bool
    weights: frozenset[int]  # parameters and buffers that the graph does not change
    differentiable: frozenset[int]

    @property
    def name(self) -> str:
        """The classes of the outermost modules in it, which tell one model's jobs from another's."""
        stacks = (node.meta.get("nn_module_stack") for node in self.module.graph.nodes)
        kinds = dict.fromkeys(next(iter(stack.values()))[1] for stack in stacks if stack)
        names = [getattr(kind, "__name__", str(kind)) for kind in kinds][:3]
        return f"torch.compile of {', '.join(names)}" if names else "torch.compile"

    def inputs(self, positions: frozenset[int]) -> set[Node]:
        return {node for index, node in enumerate(self.module.graph.find_nodes(op="placeholder")) if index in positions}


def capture(module: GraphModule, examples: Sequence[Any], compiler: Callable[[Captured], Run]) -> Any:
    """What a Dynamo backend returns. Backward passes run in PyTorch."""
    if _is_beyond_tracing(module, examples):
        return module.forward
    fix_own_floats(module)
    if not torch.is_grad_enabled():
        open_torchao_layers(module)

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


def _is_beyond_tracing(module: GraphModule, examples: Sequence[Any]) -> bool:
    """AOTAutograd takes an mkldnn tensor for a strided one, and turns `weight.data = x` into a copy that cannot run."""
    has_other_layout = any(isinstance(each, torch.Tensor) and each.is_mkldnn for each in examples)
    return has_other_layout or any(node.target in (torch.Tensor.set_, "set_") for node in module.graph.nodes)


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
    )
