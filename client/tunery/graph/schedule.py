"""Cuts a lowered graph into regions, each one native call, and the framework's steps between them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from tunery.graph.builder import Settings
from tunery.graph.layers import Layer
from tunery.graph.lowering import lower
from tunery.graph.nodes import Graph, Node
from tunery.graph.patterns import recognize
from tunery.graph.views import Buffer, View


@dataclass(eq=False)
class Region:
    """`outputs` are the results that are seen outside. The front end lists them as it finds that it needs them."""

    layers: list[Layer]
    outputs: list[Buffer] = field(default_factory=list)

    @cached_property
    def inputs(self) -> list[Buffer]:
        written = {layer.dst for layer in self.layers}
        read = dict.fromkeys(buffer for layer in self.layers for buffer in layer.inputs.values())
        return [buffer for buffer in read if buffer not in written]


@dataclass(frozen=True)
class Schedule:
    """All that the outputs need, in an order that works. A step that is a node is the framework's."""

    graph: Graph
    steps: list[Layer | Node]
    views: Mapping[Node, View]  # where the nodes lie that layers compute
    reasons: Mapping[Node, str]  # why the others are left to the framework

    @cached_property
    def layers(self) -> list[Layer]:
        return [step for step in self.steps if isinstance(step, Layer)]

    def left_out(self) -> Iterator[tuple[str, str]]:
        """The label of each operator that the framework runs, and why."""
        for step in self.steps:
            if isinstance(step, Node) and step.label and not step.constant:
                yield step.label, self.reasons.get(step, "it is part of something that has no kernel")

    def cut(self, alone: Collection[Layer] = ()) -> list[Region | Node]:
        """A layer in `alone` is a region of its own.

        A region stays open until one of its layers needs what the framework computes from it. So the framework's
        steps move before the region or behind it, and do not cut it in two.
        """
        regions: dict[int, list[Layer]] = defaultdict(list)
        before: dict[int, list[Node]] = defaultdict(list)  # the framework's steps ahead of each region
        ready: dict[Node | Buffer, int] = {}  # the first region that the result is there for
        current = last_effect = 0
        for step in self.steps:
            if isinstance(step, Node):
                sources = (_home(self.views[node].buffer) if node in self.views else node for node in step.needs)
                stage = max(current, last_effect if step.has_effects else 0, *(ready[each] for each in sources))
                last_effect = stage if step.has_effects else last_effect
                before[stage].append(step)
                ready[step] = stage
                continue
            waits_for = (ready[buffer.node] for buffer in step.inputs.values() if buffer.node)
            current = max(current + (step in alone), *waits_for, 0)
            regions[current].append(step)
            ready[step.dst] = current + 1
            current += step in alone
        steps: list[Region | Node] = []
        for stage in sorted({*regions, *before}):
            steps += before[stage]
            if regions[stage]:
                steps.append(Region(regions[stage]))
        return steps


def schedule(graph: Graph, settings: Settings) -> Schedule:
    """It rewrites the graph's nodes."""
    if not settings.training:
        recognize(graph)
    lowered = lower(graph, settings)
    needed: set[Node | Buffer] = {*graph.outputs, *(node for node in graph.nodes if node.has_effects)}
    steps: list[Layer | Node] = []
    for node in reversed(graph.nodes):
        if node in needed and node in lowered.views:
            needed.add(_home(lowered.views[node].buffer))
        elif node in needed:
            steps.append(node)
            needed.update(node.needs)
        for layer in reversed(lowered.layers.get(node, ())):
            if layer.dst in needed:
                steps.append(layer)
                needed.update(map(_home, layer.inputs.values()))
    views = {node: view for node, view in lowered.views.items() if _home(view.buffer) in needed}
    return Schedule(graph, steps[::-1], views, lowered.reasons)


def _home(buffer: Buffer) -> Node | Buffer:
    """What stands for the memory: the framework's node if it has one."""
    return buffer.node or buffer
