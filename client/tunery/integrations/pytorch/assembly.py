"""Builds the graph that runs: regions of layers, with PyTorch's operators between them.

Layers keep activations in layouts of their own. The caller, and any operator that is not known to take any strides,
get exactly the strides and aliasing that eager PyTorch would have given them.
"""

import operator
from collections.abc import Collection

import torch
from torch.fx import Graph, GraphModule, Node, map_arg

from tunery.integrations.pytorch.aten import RESHAPES, aten, is_view, operator_of
from tunery.integrations.pytorch.builder import Builder
from tunery.integrations.pytorch.layers import Buffer, Layer, copied, restrided, shape_of
from tunery.integrations.pytorch.regions import Region

_ANY_STRIDES = {
    getattr(aten, name)
    for names in (
        "alias detach expand permute select slice split split_with_sizes squeeze t transpose unbind unsqueeze",
        "_to_copy amax cat clone constant_pad_nd index mean sum",
        "_adaptive_avg_pool2d avg_pool2d max_pool2d_with_indices upsample_bilinear2d upsample_nearest2d",
    )
    for name in names.split()
}


def assemble(source: GraphModule, lowered: Builder, lost: Collection[Layer]) -> tuple[GraphModule, list[Region]]:
    """The graph takes a callable per region, then the source's inputs. Each layer in `lost` is a region of its own."""
    assembly = _Assembly(lowered)
    needed = needed_nodes(lowered)
    for step in lowered.steps:
        if isinstance(step, Layer):
            assembly.add_layer(step, step in lost)
        elif step in needed:
            assembly.add_node(step)
    assembly.graph.output(map_arg(source.graph.output_node().args[0], assembly.exact))
    assembly.graph.eliminate_dead_code()
    return GraphModule(source, assembly.graph), assembly.regions


def needed_nodes(lowered: Builder) -> set[Node]:
    """Not those that only compute weights, or that a layer took over."""
    needed = set(lowered.graph.output_node().all_input_nodes)
    for step in reversed(lowered.steps):
        if isinstance(step, Layer):
            needed.update(buffer.node for buffer in step.buffers.values() if buffer.node)
        elif step in needed or step.is_impure():
            needed.update((step, *step.all_input_nodes))
    return needed


def _takes_any_strides(node: Node) -> bool:
    if node.target is operator.getitem or node.target in RESHAPES or operator_of(node) in _ANY_STRIDES:
        return True
    return operator_of(node) is not None and torch.Tag.pointwise in node.target.tags


class _Assembly:
    """A region stays open until PyTorch needs one of its results, so independent operators do not cut it in two."""

    def __init__(self, lowered: Builder) -> None:
        self.graph = Graph()
        self.regions: list[Region] = []
        self._values = lowered.values
        self._calls = self.graph.placeholder("regions")
        self._open: list[Layer] = []
        self._writers: dict[Buffer, tuple[Region, Node]] = {}
        self._tensors: dict[Buffer, Node] = {}
        self._loose: dict[Node, Node] = {}
        self._exact: dict[Node, Node] = {}

    def add_layer(self, layer: Layer, lost: bool) -> None:
        if lost:
            self._close()
        self._open.append(layer)
        if lost:
            self._close(lost=True)

    def add_node(self, node: Node) -> None:
        flexible = _takes_any_strides(node)
        if node.target in RESHAPES:
            new = self.graph.call_method("reshape", (self.loose(node.args[0]), shape_of(node)))
        else:
            new = self.graph.node_copy(node, self.loose if flexible else self.exact)
        self._loose[node] = new
        if not flexible or all(self._exact.get(source) is self._loose[source] for source in node.all_input_nodes):
            self._exact[node] = new

    def loose(self, node: Node) -> Node:
        """The node's value, with any strides."""
        if node not in self._loose:
            value = self._values[node]
            tensor = self._tensor(value.buffer)
            if (value.shape, value.strides) != (value.buffer.spec.shape, value.buffer.strides):
                tensor = self.graph.call_method("as_strided", (tensor, value.shape, value.strides))
            self._loose[node] = tensor
        return self._loose[node]

    def exact(self, node: Node) -> Node:
        """The node's value as it was traced. A view is taken again from its base, which keeps what it aliases."""
        if node not in self._exact:
            if is_view(node):
                self._exact[node] = self.graph.node_copy(node, self.exact)
            else:
                skipped_copy = node in self._values and operator_of(node) == aten.clone
                arguments = (self.loose(node), node.meta["val"].stride())
                self._exact[node] = self.graph.call_function(copied if skipped_copy else restrided, arguments)
        return self._exact[node]

    def _tensor(self, buffer: Buffer) -> Node:
        if buffer not in self._tensors:
            if buffer.node:
                tensor = self.graph.call_function(restrided, (self.loose(buffer.node), buffer.strides))
            else:
                if buffer not in self._writers:
                    self._close()
                region, call = self._writers[buffer]
                tensor = self.graph.call_function(operator.getitem, (call, len(region.outputs)))
                region.outputs.append(buffer)
            self._tensors[buffer] = tensor
        return self._tensors[buffer]

    def _close(self, lost: bool = False) -> None:
        if not self._open:
            return
        region, self._open = Region(self._open, lost), []
        inputs = [self._tensor(buffer) for buffer in region.inputs]
        run = self.graph.call_function(operator.getitem, (self._calls, len(self.regions)))
        call = self.graph.call_function(operator.call, (run, *inputs))
        self._writers |= {layer.buffers["dst"]: (region, call) for layer in region.layers}
        self.regions.append(region)
