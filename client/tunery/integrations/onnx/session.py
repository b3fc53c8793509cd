"""`tunery.InferenceSession`. It can be imported without the libraries that it needs."""

import contextlib
import importlib.util
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tunery.primitives.errors import Error, InvalidProblem
from tunery.runtime.options import Options

if TYPE_CHECKING:
    from tunery.integrations.onnx.compiled import CompiledModel

_ONNX_RUNTIMES_KEYWORDS = ("disabled_optimizers", "enable_fallback", "read_config_from_model")
_RUN_ON_THE_CPU = ("CPUExecutionProvider", "AzureExecutionProvider")
_NEED_NO_WEIGHTS = (
    *("disable_fallback", "enable_fallback", "get_modelmeta"),
    *("get_outputs", "get_provider_options", "get_providers"),
)


class InferenceSession:
    """Stands in for `onnxruntime.InferenceSession`, and takes tunery's options as keywords. It is thread-safe.

    A method that is not defined here is ONNX Runtime's own.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        **options: Any,
    ) -> None:
        require_onnx()
        import onnxruntime

        theirs = {name: options.pop(name) for name in _ONNX_RUNTIMES_KEYWORDS if name in options}
        parsed = Options.parse(options)
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._settings = sess_options or onnxruntime.SessionOptions()
        wanted = {each[0] if isinstance(each, tuple) else each for each in providers or ()}
        is_ours = wanted.intersection(onnxruntime.get_available_providers()) <= set(_RUN_ON_THE_CPU)
        is_ours &= not self._settings.enable_profiling and not self._settings.optimized_model_filepath
        self._compiled = _compile(source, self._settings, parsed, is_ours, has_settings=sess_options is not None)
        self._alone: Any = None
        if self._compiled:
            self._compiled.usual.start_early()
        else:
            self._alone = onnxruntime.InferenceSession(source, sess_options, providers, provider_options, **theirs)

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None) -> Any:
        """The named outputs, or else all of them, as a list."""
        return (self._compiled or self._alone).run(output_names, input_feed, run_options)

    def get_inputs(self) -> Any:
        if not self._compiled:
            return self._alone.get_inputs()
        return [each for each in self._compiled.description.get_inputs() if each.name in self._compiled.model.inputs]

    def get_session_options(self) -> Any:
        return self._settings if self._compiled else self._alone.get_session_options()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"'InferenceSession' object has no attribute {name!r}")
        if not self._compiled:
            return getattr(self._alone, name)
        described = getattr(self._compiled.description, name)
        return described if name in _NEED_NO_WEIGHTS else getattr(self._compiled.whole(), name)


def require_onnx() -> None:
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise Error("this needs onnx and onnxruntime: pip install 'tunery[onnx]'")


def _compile(
    source: str | bytes, settings: Any, options: Options, is_ours: bool, has_settings: bool
) -> "CompiledModel | None":
    """None where ONNX Runtime runs the model alone, or is the one to say what is wrong with it."""
    from tunery.integrations.onnx.compiled import CompiledModel
    from tunery.integrations.onnx.files import ModelFiles
    from tunery.integrations.onnx.submodels import FAILURES

    if source[4:8] == b"ORTM" or (isinstance(source, str) and source.lower().endswith(".ort")):
        return None
    files = ModelFiles(source)
    try:
        files.open_external()
    except InvalidProblem:
        if has_settings and isinstance(source, bytes):  # they may hold the weights, or name their folder
            return None
        raise
    with contextlib.suppress(InvalidProblem, *FAILURES):
        return CompiledModel(files, settings, options) if is_ours else None
    return None
