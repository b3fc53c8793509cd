"""A model that is lowered once for all sizes, with its answers and its packed weights."""

import contextlib
import threading
from dataclasses import dataclass, field
from typing import Any

from tunery.graph.schedule import schedule
from tunery.graph.sizes import Values
from tunery.integrations.onnx.files import ModelFiles
from tunery.integrations.onnx.pipeline import Pipeline, Prepared
from tunery.integrations.onnx.submodels import Submodels
from tunery.primitives.errors import InvalidProblem, InvalidTensor, Unsupported
from tunery.readers.onnx.model import Model
from tunery.readers.onnx.translation import translate
from tunery.readers.onnx.workload import depends_on
from tunery.runtime.answers import Answers, client_for, fetch_answers, workload_of
from tunery.runtime.binding import Binding
from tunery.runtime.choices import Choices
from tunery.runtime.options import Options
from tunery.runtime.recent import Recent

_SHAPES_KEPT = 512  # a text model meets every length
_LARGE_BATCH = 256

Shapes = tuple[tuple[int, ...], ...]


@dataclass
class Tuned:
    """All that depends on the answers."""

    answers: Answers
    binding: Binding
    recent: Recent[Shapes, Prepared | None] = field(default_factory=lambda: Recent(_SHAPES_KEPT))


class Variant:
    """Thread-safe. Raises Unsupported for a model that is better left to ONNX Runtime."""

    def __init__(self, files: ModelFiles, model: Model, settings: Any, options: Options) -> None:
        self.model, self._options = model, options
        example = model.dimensions.usual()
        self._lowered = schedule(translate(model, [*model.outputs, *model.conditions], example), options.settings())
        self.submodels = Submodels(files, model, settings)
        self.pipeline = Pipeline(self._lowered, self.submodels, options.weights is not None)
        if any(layer.dst.type in ("f16", "bf16") for layer in self._lowered.layers):
            raise Unsupported("ONNX Runtime computes half floats in f32, and rounds less often than layers would")
        large = {name: max(size, _LARGE_BATCH) for name, size in example.items()}
        if not self._lowered.layers or not (self.pipeline.pays(example) or self.pipeline.pays(large)):
            raise Unsupported("there is too little to gain")
        self._client = client_for(options, settings.intra_op_num_threads or None)
        self.pipeline.open(self._client.target.threads)
        self.tuned: Tuned | None = None
        self._lock = threading.Lock()
        self._has_started = False

    def start_early(self) -> None:
        """Tunes and packs now, so that forked workers share the result, unless the first call's sizes decide how."""
        example = self._lowered.graph.example
        if not any(depends_on(form, example, list(example)) for form in {each.form for each in self._lowered.layers}):
            self._start(example)

    def prepared(self, shapes: Shapes) -> Prepared | None:
        """For inputs of these shapes, or None if they are left to ONNX Runtime."""
        if self.tuned is None:
            if (values := self._values(shapes)) is None:
                return None
            self._start(values)
        tuned = self.tuned
        return tuned.recent.get(shapes, lambda: self._prepare(tuned, shapes)) if tuned else None

    def _values(self, shapes: Shapes) -> Values | None:
        values = self.model.dimensions.values(dict(zip(self.model.inputs, shapes, strict=True)))
        try:
            fits = values is not None and self.model.assumptions.hold(values) and self.pipeline.pays(values)
        except InvalidProblem:
            return None
        return values if fits else None

    def _prepare(self, tuned: Tuned, shapes: Shapes) -> Prepared | None:
        if (values := self._values(shapes)) is None:
            return None
        try:
            return self.pipeline.prepared(values, tuned.binding.programs(values, self.submodels))
        except InvalidProblem:
            return None

    def _start(self, example: Values) -> None:
        """If no kernel takes some layer or its weights, `tuned` stays None."""
        layers, client = self._lowered.layers, self._client

        def use(answers: Answers) -> None:
            choices = Choices(client.target, {layer.form for layer in layers}, example, answers)
            with contextlib.suppress(InvalidProblem, InvalidTensor):
                self.tuned = Tuned(answers, Binding(self.pipeline.regions, choices, self.submodels))

        def on_better(answers: Answers) -> None:
            with self._lock:
                use(answers)

        with self._lock:
            if not self._has_started:
                with contextlib.suppress(Unsupported):
                    use(fetch_answers(client, workload_of(layers, example), self._options, on_better))
                self._has_started = True
