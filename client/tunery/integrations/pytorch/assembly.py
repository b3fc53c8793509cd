"""Builds the FX graph that runs: regions of layers, with PyTorch's operators between them.

Layers keep activations in layouts of their own. The caller, and any operator that is not known to take any strides,
get exactly the strides and aliasing that eager PyTorch would have given them. Only a cache (caches.py) keeps its own.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx

from tunery.graph import ops
from tunery.graph.nodes import Node
from tunery.graph.schedule import Region, Schedule
from tunery.graph.sizes import Shape, is_static
from tunery.graph.views import Buffer
from tunery.integrations.pytorch.aten import RESHAPES, aten, is_view, operator_of
from tunery.integrations.pytorch.tensors import copied, restrided
from tunery.integrations.pytorch.translation import Translation

_ANY_STRIDES = {
    getattr(aten, name)
    for names in (
        "alias detach expand permute select slice split split_with_sizes squeeze t transpose unbind unsqueeze",
        "_to_copy amax cat clone constant_pad_nd index mean sum",
        "_adaptive_avg_pool2d avg_pool2d max_pool2d_with_indices upsample_bilinear2d upsample_nearest2d",
    )
    for name in names.split()
}


class Assembly:
    """`module` takes a callable for each region, the numbers of each of `shapes`, and then the source's inputs."""

    def __init__(
        self, source: fx.GraphModule, translation: Translation, schedule: Schedule, steps: Sequence[Region | Node]
    ) -> None:
        self.regions: list[Region] = []
        self.shapes: dict[Shape, fx.Node] = {}
        self._translation = translation
        self._views = {node.origin: view for node, view in schedule.views.items()}
        self._graph = fx.Graph()
        self._calls, self._numbers = self._graph.placeholder("regions"), self._graph.placeholder("shapes")
        self._writers: dict[Buffer, tuple[Region, fx.Node]] = {}
        self._tensors: dict[Buffer, fx.Node] = {}
        self._loose = {node: self._graph.node_copy(node) for node in source.graph.find_nodes(op="placeholder")}
        self._exact = dict(self._loose)
        for step in steps:
            if isinstance(step, Region):
                self._add_region(step)
            elif step.origin not in self._loose:
                self._add_node(step.origin)
        self._graph.output(fx.map_arg(source.graph.output_node().args[0], self._output))
        self._graph.eliminate_dead_code()
        self.module = fx.GraphModule(source, self._graph)

    def _add_region(self, region: Region) -> None:
        inputs = [self._tensor(buffer) for buffer in region.inputs]
        run = self._graph.call_function(operator.getitem, (self._calls, len(self.regions)))
        call = self._graph.call_function(operator.call, (run, *inputs))
        self._writers |= {layer.dst: (region, call) for layer in region.layers}
        self.regions.append(region)

    def _add_node(self, node: fx.Node) -> None:
        if node in self._translation.sizes:
            sizes = self._shape(self._translation.sizes[node])
            self._loose[node] = self._exact[node] = self._graph.call_function(operator.getitem, (sizes, 0))
            return
        flexible = self._takes_any_strides(node)
        if flexible and node.target in RESHAPES:
            new = self._graph.call_method("reshape", fx.map_arg(node.args, self._any_strides))
        else:
            new = self._graph.node_copy(node, self._any_strides if flexible else self._as_traced)
        self._loose[node] = new
        if not flexible or all(self._exact.get(source) is self._loose[source] for source in node.all_input_nodes):
            self._exact[node] = new

    def _takes_any_strides(self, node: fx.Node) -> bool:
        """And whether its results can be given their traced strides again."""
        if node.target is operator.getitem:
            return True
        has_many = isinstance(node.meta.get("val"), list | tuple)
        if not all(result in self._translation.strides for result in (node.users if has_many else [node])):
            return False
        if node.target in RESHAPES or operator_of(node) in _ANY_STRIDES:
            return True
        return operator_of(node) is not None and torch.Tag.pointwise in node.target.tags

    def _shape(self, shape: Shape) -> Any:
        if is_static(shape):
            return shape
        if shape not in self.shapes:
            self.shapes[shape] = self._graph.call_function(operator.getitem, (self._numbers, len(self.shapes)))
        return self.shapes[shape]

    def _any_strides(self, node: fx.Node) -> fx.Node:
        if node not in self._loose:
            view = self._views[node]
            tensor = self._tensor(view.buffer)
            if (view.shape, view.strides) != (view.buffer.shape, view.buffer.strides):
                tensor = self._graph.call_method("as_strided", (tensor, *map(self._shape, (view.shape, view.strides))))
            self._loose[node] = tensor
        return self._loose[node]

    def _output(self, node: fx.Node) -> fx.Node:
        is_cache = self._translation.nodes[node].op == ops.Append() and node in self._views
        return self._tensor(self._views[node].buffer) if is_cache else self._as_traced(node)

    def _as_traced(self, node: fx.Node) -> fx.Node:
        """A view is taken again from its base, which keeps what it aliases, unless the base was fused away."""
        if node not in self._exact:
            if is_view(node) and (node.args[0] in self._loose or node.args[0] in self._views):
                self._exact[node] = self._graph.node_copy(node, self._as_traced_or_size)
            else:
                is_reshape = self._translation.nodes[node].op == ops.Reshape()
                skipped_copy = is_reshape and node in self._views and not is_view(node)
                arguments = (self._any_strides(node), self._shape(self._translation.strides[node]))
                self._exact[node] = self._graph.call_function(copied if skipped_copy else restrided, arguments)
        return self._exact[node]

    def _as_traced_or_size(self, node: fx.Node) -> fx.Node:
        """The sizes that only a layer's view took were never scheduled."""
        if node not in self._loose and node not in self._views:
            for source in node.all_input_nodes if node not in self._translation.sizes else ():
                self._as_traced_or_size(source)
            self._add_node(node)
        return self._as_traced(node)

    def _tensor(self, buffer: Buffer) -> fx.Node:
        if buffer not in self._tensors:
            if buffer.node:
                arguments = (self._any_strides(buffer.node.origin), self._shape(buffer.strides))
                tensor = self._graph.call_function(restrided, arguments)
            else:
                region, call = self._writers[buffer]
                tensor = self._graph.call_function(operator.getitem, (call, len(region.outputs)))
                region.outputs.append(buffer)
            self._tensors[buffer] = tensor
        return self._tensors[buffer]
