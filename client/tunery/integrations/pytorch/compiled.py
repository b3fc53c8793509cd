"""A captured graph as it runs. Work waits for the first call with each shape, which brings the real weights."""

import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from tunery.client.errors import ServiceWarning
from tunery.integrations.pytorch.answers import fetch_answers, pytorch_won
from tunery.integrations.pytorch.assembly import assemble
from tunery.integrations.pytorch.builder import Builder
from tunery.integrations.pytorch.capture import Captured
from tunery.integrations.pytorch.layers import Layer
from tunery.integrations.pytorch.lowering import lower
from tunery.integrations.pytorch.options import Options
from tunery.integrations.pytorch.weights import WeightCache
from tunery.native.kernel import build_kernel
from tunery.primitives.problem import Problem
from tunery.primitives.results import Answer


class Executable:
    """One shape with one set of answers. `module` takes `calls.get(inputs)` and then the inputs."""

    def __init__(self, graph: Captured, lowered: Builder, answers: Mapping[Problem, Answer]) -> None:
        self.answers = answers
        layers = [step for step in lowered.steps if isinstance(step, Layer)]
        lost = {layer for layer in layers if pytorch_won(layer, answers[layer.problem])}
        self.module, regions = assemble(graph.module, lowered, lost)
        kernels = {problem: build_kernel(problem, answer.target, answer.choice) for problem, answer in answers.items()}
        constants = [constant for layer in layers for constant in layer.constants.values()]
        self.calls = WeightCache(
            graph.module, constants, lambda evaluate: [region.bind(kernels, evaluate) for region in regions]
        )


class CompiledGraph:
    """Thread-safe."""

    def __init__(self, graph: Captured, options: Options) -> None:
        self.graph = graph
        self._options = options
        self._executables: dict[tuple[Any, ...], Executable | None] = {}
        self._lock = threading.Lock()

    def __call__(self, inputs: list[Any]) -> Any:
        executable = self.executable(inputs)
        if executable is None:
            return self.graph.module.forward(*inputs)
        return executable.module.forward(executable.calls.get(inputs), *inputs)

    def executable(self, inputs: Sequence[Any]) -> Executable | None:
        """None where PyTorch runs the whole graph."""
        signature = self.graph.signature(inputs)
        if signature not in self._executables:
            with self._lock:
                if signature not in self._executables:
                    self._prepare(signature, inputs)
        return self._executables.get(signature)

    def _prepare(self, signature: tuple[Any, ...], inputs: Sequence[Any]) -> None:
        if len(self._executables) >= self._options.max_shapes:
            if any(self._executables.values()):
                message = f"shapes after the first {self._options.max_shapes} run in PyTorch; pad, or raise max_shapes"
                warnings.warn(message, ServiceWarning, stacklevel=1)
            return
        graph = self.graph.specialized(inputs)
        lowered = lower(graph.module.graph, graph.inputs(graph.weights))
        layers = [step for step in lowered.steps if isinstance(step, Layer)]

        def on_better(answers: Mapping[Problem, Answer]) -> None:
            with self._lock:
                self._executables[signature] = Executable(graph, lowered, answers)

        answers = fetch_answers(layers, self._options, on_better) if layers else None
        self._executables[signature] = Executable(graph, lowered, answers) if answers else None
