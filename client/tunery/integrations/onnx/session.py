"""`tunery.InferenceSession`. It can be imported without the libraries that it needs."""

import contextlib
import functools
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
        self._open_alone = functools.partial(onnxruntime.InferenceSession, source, sess_options, **theirs)
        self._compiled = _compile(source, sess_options, parsed, providers)
        self._alone: Any = None
        if self._compiled:
            self._compiled.usual.start_early()
        else:
            self._alone = self._open_alone(providers, provider_options)

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None) -> Any:
        """The named outputs, or else all of them, as a list."""
        return (self._compiled or self._alone).run(output_names, input_feed, run_options)

    def get_inputs(self) -> Any:
        if not self._compiled:
            return self._alone.get_inputs()
        return [each for each in self._compiled.description.get_inputs() if each.name in self._compiled.model.inputs]

    def get_session_options(self) -> Any:
        return self._compiled.settings if self._compiled else self._alone.get_session_options()

    def set_providers(
        self, providers: Sequence[Any] | None = None, provider_options: Sequence[Mapping[Any, Any]] | None = None
    ) -> None:
        if not self._compiled:
            self._alone.set_providers(providers, provider_options)
        elif not _run_on_the_cpu(providers):
            self._alone, self._compiled = self._open_alone(providers, provider_options), None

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


def _run_on_the_cpu(providers: Sequence[Any] | None) -> bool:
    import onnxruntime

    wanted = {each[0] if isinstance(each, tuple) else each for each in providers or ()}
    return wanted.intersection(onnxruntime.get_available_providers()) <= set(_RUN_ON_THE_CPU)


def _compile(
    source: str | bytes, given: Any, options: Options, providers: Sequence[Any] | None
) -> "CompiledModel | None":
    """None where ONNX Runtime runs the model alone, or is the one to say what is wrong with it."""
    import onnxruntime

    from tunery.integrations.onnx.compiled import CompiledModel
    from tunery.integrations.onnx.files import ModelFiles
    from tunery.integrations.onnx.settings import FAILURES, only_onnx_runtime_can_follow

    if source[4:8] == b"ORTM" or (isinstance(source, str) and source.lower().endswith(".ort")):
        return None
    files = ModelFiles(source)
    if given is not None and only_onnx_runtime_can_follow(given, files.proto.graph):
        return None
    try:
        files.open_external()
    except InvalidProblem:
        if given is not None and isinstance(source, bytes):  # they may hold the files, or name their folder
            return None
        raise
    if _run_on_the_cpu(providers):
        with contextlib.suppress(InvalidProblem, *FAILURES):
            return CompiledModel(files, given or onnxruntime.SessionOptions(), options)
    return None
