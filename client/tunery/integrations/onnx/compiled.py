"""A model as it runs: lowered once for all sizes, with ONNX Runtime alone behind it for whatever that cannot serve."""

import contextlib
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from onnx import helper

from tunery.graph.schedule import schedule
from tunery.graph.sizes import Values
from tunery.integrations.onnx.files import ModelFiles
from tunery.integrations.onnx.pipeline import Pipeline, Prepared
from tunery.integrations.onnx.steps import Surprise
from tunery.integrations.onnx.submodels import Submodels
from tunery.primitives.errors import InvalidProblem, InvalidTensor, Unsupported
from tunery.readers.onnx.model import infer
from tunery.readers.onnx.translation import translate
from tunery.readers.onnx.workload import depends_on
from tunery.runtime.answers import Answers, client_for, fetch_answers, workload_of
from tunery.runtime.binding import Binding
from tunery.runtime.choices import Choices
from tunery.runtime.options import Options
from tunery.runtime.recent import Recent

_SHAPES_KEPT = 512  # a text model meets every length

Shapes = tuple[tuple[int, ...], ...]


@dataclass
class Tuned:
    """All that depends on the answers."""

    answers: Answers
    binding: Binding
    recent: Recent[Shapes, Prepared | None] = field(default_factory=lambda: Recent(_SHAPES_KEPT))


class CompiledModel:
    """Thread-safe. Raises Unsupported for a model that is better left to ONNX Runtime."""

    def __init__(self, files: ModelFiles, settings: Any, options: Options) -> None:
        self.model = model = infer(files.proto)
        self._options = replace(options, name=options.name or (files.path.name if files.path else "ONNX model"))
        self._threads = settings.intra_op_num_threads or None
        if len(model.dimensions.shapes) < len(model.inputs) or files.proto.graph.sparse_initializer:
            raise Unsupported("an input is no tensor of known rank, or weights are sparse")
        example = model.dimensions.usual()
        self._lowered = schedule(translate(model, model.outputs, example), options.settings())
        self._submodels = Submodels(files, model, settings)
        self.pipeline = Pipeline(self._lowered, self._submodels, options.weights is not None)
        if any(label == "QuantizeLinear" for label, _ in self._lowered.left_out()):
            raise Unsupported("cutting it would keep ONNX Runtime from fusing its quantized operators")
        if any(layer.dst.type != "f32" for layer in self._lowered.layers):
            raise Unsupported("ONNX Runtime computes half floats in f32, and rounds less often than layers would")
        if not self._lowered.layers or not self._may_pay(example):
            raise Unsupported("there is too little to gain")
        self.description = self._submodels.description()
        self.pipeline.open()
        self._dtypes = {name: helper.tensor_dtype_to_np_dtype(model.element(name)) for name in model.inputs}
        self.overridable = {value.name for value in files.proto.graph.input} - set(model.inputs)
        self.tuned: Tuned | None = None
        self._lock = threading.Lock()
        self._has_started = False
        self._whole: Any = None

    def start_early(self) -> None:
        """Tunes and packs now, so that forked workers share the result, unless the first call's sizes decide how."""
        example = self._lowered.graph.example
        if not any(depends_on(form, example, list(example)) for form in {each.form for each in self._lowered.layers}):
            self._start(example)

    def whole(self) -> Any:
        """Made when it is first needed, since it has weights of its own."""
        if self._whole is None:
            with self._lock:
                self._whole = self._whole or self._submodels.whole()
        return self._whole

    def run(self, names: Sequence[str] | None, feed: Mapping[str, Any], run_options: Any) -> Any:
        names = names or self.model.outputs
        # Through its options, a run may replace weights too.
        if self.overridable and (run_options is not None or not self.overridable.isdisjoint(feed)):
            return self.whole().run(names, feed, run_options)
        if unknown := [name for name in names if name not in self.model.outputs]:
            self._gate.run(unknown, feed)
            return self.whole().run(names, feed, run_options)
        if not self.is_plain(feed) or (run_options is not None and run_options.terminate):
            feed = dict(zip(self.model.inputs, self._gate.run(None, feed, run_options), strict=True))
        if prepared := self.prepared(feed):
            try:
                results = prepared.run(feed, run_options)
                return [results[name] for name in names]
            except Surprise:
                pass
        elif self._whole is None:  # a mistake in the call is no reason to load it
            self._gate.run(None, feed)
        return self.whole().run(names, feed, run_options)

    def prepared(self, feed: Mapping[str, Any]) -> Prepared | None:
        """None for sizes that are left to ONNX Runtime."""
        shapes = tuple([feed[name].shape for name in self._dtypes])
        if self.tuned is None:
            if (values := self._values(shapes)) is None:
                return None
            self._start(values)
        tuned = self.tuned
        return tuned.recent.get(shapes, lambda: self._prepare(tuned, shapes)) if tuned else None

    @cached_property
    def _gate(self) -> Any:
        return self._submodels.gate()

    def is_plain(self, feed: Mapping[str, Any]) -> bool:
        """Whether it has an array of the right type for each input, and nothing else."""
        return len(feed) == len(self._dtypes) and all(
            type(array := feed.get(name)) is np.ndarray and array.dtype == dtype for name, dtype in self._dtypes.items()
        )

    def _may_pay(self, example: Values) -> bool:
        """At the usual sizes, or with a large batch."""
        return self.pipeline.pays(example) or self.pipeline.pays(
            {name: max(size, 256) for name, size in example.items()}
        )

    def _values(self, shapes: Shapes) -> Values | None:
        values = self.model.dimensions.values(dict(zip(self._dtypes, shapes, strict=True)))
        try:
            fits = values is not None and self.model.assumptions.hold(values) and self.pipeline.pays(values)
        except InvalidProblem:
            return None
        return values if fits else None

    def _prepare(self, tuned: Tuned, shapes: Shapes) -> Prepared | None:
        if (values := self._values(shapes)) is None:
            return None
        try:
            return self.pipeline.prepared(values, tuned.binding.programs(values, self._submodels))
        except InvalidProblem:
            return None

    def _start(self, example: Values) -> None:
        """If no kernel takes some layer or its weights, `tuned` stays None."""
        layers = self._lowered.layers

        def use(answers: Answers) -> None:
            choices = Choices(client.target, {layer.form for layer in layers}, example, answers)
            with contextlib.suppress(InvalidProblem, InvalidTensor):
                self.tuned = Tuned(answers, Binding(self.pipeline.regions, choices, self._submodels))

        def on_better(answers: Answers) -> None:
            with self._lock:
                use(answers)

        with self._lock:
            if not self._has_started:
                client = client_for(self._options, self._threads)
                with contextlib.suppress(Unsupported):
                    use(fetch_answers(client, workload_of(layers, example), self._options, on_better))
                self._has_started = True
