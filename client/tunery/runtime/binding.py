"""Regions with one set of weights, made into native programs for whatever sizes arrive.

A model repeats a few layers many times. All work for new sizes is done once for each group of like layers.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from tunery.graph.constants import Array, evaluate_together
from tunery.graph.layers import Form, Layer
from tunery.graph.nodes import Node
from tunery.graph.overwriting import overwritten
from tunery.graph.schedule import Region
from tunery.graph.sizes import Size, Values, is_static, shape_at, size_at
from tunery.native.program import Blueprint, Program, Step
from tunery.primitives.errors import Unsupported
from tunery.primitives.problem import Problem
from tunery.runtime.choices import Choices, Planned
from tunery.runtime.packing import Copy, Packing, SharedWeights, shared_weights


class Weights(Protocol):
    """The constant nodes of a graph, as they are during one call."""

    def array(self, node: Node) -> Array: ...

    def identity(self, node: Node) -> Hashable:
        """Equal only for nodes with equal elements, in whichever graph."""


@dataclass(eq=False)
class _Group:
    """Layers of one form whose weights are packed alike."""

    form: Form
    sizes: tuple[tuple[str, Size], ...]  # each buffer's, in bytes
    packings: list[Packing]
    layers: list[Layer] = field(default_factory=list)
    settled: Planned | None = None  # once it is planned, if none of its sizes varies


class Binding:
    """It holds no reference to the weights, so that their owner can free them. Calls must take turns."""

    def __init__(self, regions: Sequence[Region], choices: Choices, weights: Weights) -> None:
        self._regions, self._choices = regions, choices
        self._arrays: dict[Layer, dict[str, Array]] = {}
        self._copies: dict[tuple[Layer, Packing | None], Copy] = {}
        self._blueprints: dict[tuple[Packing | None, ...], list[Blueprint]] = {}
        layers = [layer for region in regions for layer in region.layers]
        groups: dict[Hashable, _Group] = {}
        for layer in layers:
            packings = self._take_constants(layer, weights)
            sizes = tuple((name, buffer.nbytes) for name, buffer in layer.buffers.items())
            group = groups.setdefault((layer.form, sizes, *packings), _Group(layer.form, sizes, packings))
            group.layers.append(layer)
        self._groups = list(groups.values())
        for group in self._groups:
            choices.plan_ahead(group.form, tuple(group.packings))
        self._sizes = list(dict.fromkeys(layer.dst.nbytes for layer in layers))

    def programs(self, values: Values, weights: Weights) -> list[Program]:
        """One for each region. Raises InvalidProblem for sizes that no kernel takes, such as zero."""
        chosen = [group.settled or self._plan(group, values, weights) for group in self._groups]
        packings = tuple([planned.packing for planned in chosen])
        blueprints = self._blueprints.get(packings) or self._blueprints.setdefault(packings, self._draw(chosen))
        plans, sizes = [planned.plan for planned in chosen], shape_at(self._sizes, values)
        return [blueprint.program(plans, sizes) for blueprint in blueprints]

    def _take_constants(self, layer: Layer, weights: Weights) -> list[Packing]:
        """Packs the weights, if possible as another shape or graph already has, and copies the small constants."""
        leading = self._choices.leading(layer.form)
        packed = leading.problem.packed_inputs if leading else ()
        self._arrays[layer] = {
            name: np.array(constant.evaluate(weights.array), order="C")
            for name, constant in layer.constants.items()
            if name not in packed
        }
        if not leading or not packed:
            return []
        shared, tuned = _shared(layer, leading.problem, weights), leading.match != "default"
        others = shared.worth_joining(tuned, _image(leading.problem))
        planned = self._choices.planned(layer.form, leading.problem, tuple(others))
        self._pack(layer, shared, planned, tuned, weights)
        return [planned.packing] if planned.packing else []

    def _plan(self, group: _Group, values: Values, weights: Weights) -> Planned:
        planned = self._choices.at(group.form, values, tuple(group.packings))
        if not all(planned.takes(name, size_at(size, values)) for name, size in group.sizes):
            raise Unsupported(f"the model and tunery disagree on the sizes of {group.layers[0].node.name}")
        if planned.packing and planned.packing not in group.packings:  # another algorithm suits these sizes
            for layer in group.layers:
                self._pack(layer, _shared(layer, planned.problem, weights), planned, False, weights)
            group.packings.append(planned.packing)
            self._choices.plan_ahead(group.form, tuple(group.packings))
        if group.form.is_static and is_static(size for _, size in group.sizes):
            group.settled = planned
        return planned

    def _pack(self, layer: Layer, shared: SharedWeights, planned: Planned, tuned: bool, weights: Weights) -> None:
        def pack() -> object:
            names = planned.problem.packed_inputs
            return planned.pack(evaluate_together({name: layer.constants[name] for name in names}, weights.array))

        assert planned.packing
        self._copies[layer, planned.packing] = shared.copy(planned.packing, tuned, _image(planned.problem), pack)

    def _draw(self, chosen: Sequence[Planned]) -> list[Blueprint]:
        steps: dict[Layer, Step] = {}
        homes = {result: home for region in self._regions for result, home in overwritten(region).items()}
        for number, (group, planned) in enumerate(zip(self._groups, chosen, strict=True)):
            for layer in group.layers:
                packed = self._copies[layer, planned.packing].packed if planned.packing else None
                _check_constants(self._arrays[layer], planned.problem)
                buffers = {name: homes.get(buffer, buffer) for name, buffer in layer.buffers.items()}
                steps[layer] = Step(number, list(planned.problem.tensors), buffers, self._arrays[layer], packed)
        numbers = {size: number for number, size in enumerate(self._sizes)}
        sizes = {layer.dst: numbers[layer.dst.nbytes] for layer in steps}
        return [
            Blueprint([steps[layer] for layer in region.layers], [*region.inputs, *region.outputs], sizes)
            for region in self._regions
        ]


def _shared(layer: Layer, problem: Problem, weights: Weights) -> SharedWeights:
    names = problem.packed_inputs
    return shared_weights(tuple(layer.constants[name].identity(weights.identity) for name in names))


def _image(problem: Problem) -> tuple[int, ...]:
    return problem.inputs["src"].shape[2:]


def _check_constants(arrays: Mapping[str, Array], problem: Problem) -> None:
    for name, array in arrays.items():
        if (array.nbytes, array.dtype) != (problem.inputs[name].nbytes, problem.inputs[name].dtype):
            raise Unsupported(f"the {name} of this {problem.op} does not fit it")
