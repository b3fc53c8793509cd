"""A captured graph as it runs. It is lowered once, for all sizes. Tuning and packing wait for the first call."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from tunery.graph.schedule import Region, Schedule, schedule
from tunery.graph.sizes import shape_at
from tunery.integrations.pytorch.assembly import Assembly
from tunery.integrations.pytorch.capture import Captured
from tunery.integrations.pytorch.regions import Boundary, NativeCall, PyTorchCall, in_pytorchs_way, pytorch_won
from tunery.integrations.pytorch.translation import Translation
from tunery.integrations.pytorch.weights import WeightCache
from tunery.primitives.errors import InvalidProblem
from tunery.primitives.target import Target
from tunery.runtime.answers import Answers, client_for, fetch_answers, workload_of
from tunery.runtime.binding import Binding, Weights
from tunery.runtime.choices import Choices
from tunery.runtime.options import Options
from tunery.runtime.recent import Recent

_SHAPES_KEPT = 64

# The callable for each region and the numbers of each symbolic shape, as the assembled module takes them.
Prepared = tuple[list[NativeCall | PyTorchCall], list[tuple[int, ...]]]


def lower(graph: Captured, options: Options) -> tuple[Translation, Schedule]:
    """A graph in which nothing multiplies by a matrix gets no layers: there would be little to gain."""
    translation = Translation(graph.module.graph, graph.inputs(graph.weights), graph.training)
    lowered = schedule(translation.graph, options.settings(graph.training))
    if not any(layer.form.at(translation.graph.example).flops for layer in lowered.layers):
        lowered = replace(lowered, steps=list(translation.nodes.values()), views={})
    return translation, lowered


class CompiledGraph:
    """Thread-safe."""

    def __init__(self, graph: Captured, options: Options) -> None:
        self.graph = graph
        self._options = replace(options, name=options.name or graph.name)
        self._translation, self._schedule = lower(graph, options)
        self._executable: Executable | None = None
        self._lock = threading.Lock()

    def __call__(self, inputs: list[Any]) -> Any:
        executable = self.executable()
        prepared = executable and executable.prepared(inputs)
        if not executable or not prepared:
            return self.graph.module.forward(*inputs)
        return executable.module.forward(*prepared, *inputs)

    def executable(self) -> "Executable | None":
        """None where PyTorch runs the whole graph."""
        if self._executable is None and self._schedule.layers:
            with self._lock:
                if self._executable is None:
                    self._start()
        return self._executable

    def _start(self) -> None:
        client = client_for(self._options, torch.get_num_threads())

        def use(answers: Answers) -> None:
            self._executable = Executable(
                self.graph, self._translation, self._schedule, client.target, answers, self._options
            )

        def on_better(answers: Answers) -> None:
            with self._lock:
                use(answers)

        workload = workload_of(self._schedule.layers, self._schedule.graph.example)
        use(fetch_answers(client, workload, self._options, on_better))


class Executable:
    """A graph with one set of answers. `module` takes what `prepared` returns, and then the inputs."""

    def __init__(
        self,
        graph: Captured,
        translation: Translation,
        lowered: Schedule,
        target: Target,
        answers: Answers,
        options: Options,
    ) -> None:
        self.answers = answers
        self._symbols = translation.symbols
        layers = lowered.layers
        choices = Choices(target, {layer.form for layer in layers}, lowered.graph.example, answers)
        static = [layer for layer in layers if layer.form.is_static and not layer.dst.grows]
        lost = {layer for layer in static if pytorch_won(layer, answers[layer.form.at({})])}
        assembly = Assembly(graph.module, translation, lowered, lowered.cut(alone=lost))
        self.module, self._shapes = assembly.module, list(assembly.shapes)
        regions = assembly.regions
        nodes = [node.origin for layer in layers for each in layer.constants.values() for node in each.nodes()]
        self._bound = WeightCache(
            graph.module,
            nodes,
            options.check_weights == "full",
            lambda weights: _Bound(regions, [each for each in regions if each.layers[0] in lost], choices, weights),
        )

    def prepared(self, inputs: Sequence[Any]) -> Prepared | None:
        """None for sizes that no kernel takes."""
        bound, numbers = self._bound.get(inputs), self._symbols.numbers(inputs)
        return bound.recent.get(numbers, lambda: self._prepare(bound, numbers, inputs))

    def _prepare(self, bound: "_Bound", numbers: tuple[int, ...], inputs: Sequence[Any]) -> Prepared | None:
        try:
            values = self._symbols.values(numbers)
            programs = iter(bound.binding.programs(values, self._bound.weights(inputs)))
        except InvalidProblem:
            return None
        calls = [
            NativeCall(each, next(programs), values) if isinstance(each, Boundary) else each for each in bound.regions
        ]
        return calls, [shape_at(shape, values) for shape in self._shapes]


class _Bound:
    """All that depends on the weights."""

    def __init__(self, regions: list[Region], lost: list[Region], choices: Choices, weights: Weights) -> None:
        theirs = {region: in_pytorchs_way(region, weights) for region in lost}
        self.regions = [theirs.get(region) or Boundary(region) for region in regions]
        self.binding = Binding([region for region in regions if not theirs.get(region)], choices, weights)
        self.recent: Recent[tuple[int, ...], Prepared | None] = Recent(_SHAPES_KEPT)
