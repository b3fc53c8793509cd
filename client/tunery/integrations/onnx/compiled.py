"""Decides for each call whether a variant of the model runs it, or ONNX Runtime alone."""

import contextlib
import functools
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import helper

from tunery.integrations.onnx.files import ModelFiles
from tunery.integrations.onnx.pipeline import Prepared
from tunery.integrations.onnx.settings import FAILURES
from tunery.integrations.onnx.steps import Surprise
from tunery.integrations.onnx.variant import Shapes, Variant
from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.readers.onnx.model import Model, infer
from tunery.runtime.options import Options
from tunery.runtime.recent import Recent

_VARIANTS_KEPT = 4


class CompiledModel:
    """Thread-safe. Raises Unsupported for a model that is better left to ONNX Runtime."""

    def __init__(self, files: ModelFiles, settings: Any, options: Options) -> None:
        self.model = model = infer(files.proto)
        self._files, self.settings = files, settings
        self._options = replace(options, name=options.name or (files.path.name if files.path else "ONNX model"))
        if len(model.dimensions.shapes) < len(model.inputs) or files.proto.graph.sparse_initializer:
            raise Unsupported("an input is no tensor of known rank, or weights are sparse")
        self.usual = Variant(files, model, settings, self._options)
        self.description = self.usual.submodels.description()
        self._with_empty: Recent[tuple[str, ...], Variant | None] = Recent(_VARIANTS_KEPT)
        self._dtypes = {name: helper.tensor_dtype_to_np_dtype(model.element(name)) for name in model.inputs}
        self._overridable = {value.name for value in files.proto.graph.input} - set(model.inputs)
        self._lock = threading.Lock()
        self._whole: Any = None

    def whole(self) -> Any:
        """Made when it is first needed, since it has weights of its own."""
        if self._whole is None:
            with self._lock:
                self._whole = self._whole or self.usual.submodels.whole()
        return self._whole

    def run(self, names: Sequence[str] | None, feed: Mapping[str, Any], run_options: Any) -> Any:
        names = names or self.model.outputs
        # Through its options, a run may replace weights too.
        if self._overridable and (run_options is not None or not self._overridable.isdisjoint(feed)):
            return self.whole().run(names, feed, run_options)
        if unknown := [name for name in names if name not in self.model.outputs]:
            self._gate.run(unknown, feed)
            return self.whole().run(names, feed, run_options)
        if not self.is_plain(feed) or (run_options is not None and run_options.terminate):
            feed = dict(zip(self.model.inputs, self._gate.run(None, feed, run_options), strict=True))
        if served := self.serving(feed):
            with contextlib.suppress(Surprise):
                results = served[1].run(feed, run_options)
                return [results[name] for name in names]
        elif self._whole is None:  # a mistake in the call is no reason to load it
            self._gate.run(None, feed)
        return self.whole().run(names, feed, run_options)

    def is_plain(self, feed: Mapping[str, Any]) -> bool:
        """Whether it has an array of the right type for each input, and nothing else."""
        return len(feed) == len(self._dtypes) and all(
            type(array := feed.get(name)) is np.ndarray and array.dtype == dtype for name, dtype in self._dtypes.items()
        )

    def serving(self, feed: Mapping[str, Any]) -> tuple[Variant, Prepared] | None:
        """None for sizes that are left to ONNX Runtime."""
        shapes = tuple([feed[name].shape for name in self._dtypes])
        variant = self.usual if all(map(all, shapes)) else self._without_empty_tensors(shapes)
        prepared = variant and variant.prepared(shapes)
        return (variant, prepared) if variant and prepared else None

    def _without_empty_tensors(self, shapes: Shapes) -> Variant | None:
        """No kernel takes one, such as the past of a decoder's first call. Lowered at size 0, the graph drops them."""
        values = self.model.dimensions.values(dict(zip(self._dtypes, shapes, strict=True))) or {}
        empty = tuple(name for name, size in values.items() if size == 0)
        return self._with_empty.get(empty, lambda: self._lower_without(empty)) if empty else self.usual

    def _lower_without(self, empty: tuple[str, ...]) -> Variant | None:
        dimensions = self.model.dimensions
        for name in empty:
            dimensions = dimensions.replaced(name, 0)
        with contextlib.suppress(InvalidProblem, *FAILURES):
            return Variant(self._files, Model(self._files.proto, dimensions, {}), self.settings, self._options)
        return None

    @functools.cached_property
    def _gate(self) -> Any:
        return self.usual.submodels.gate()
