"""A model with inputs to try it on."""

import contextlib
import functools
import inspect
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from tunery.integrations.pytorch.capture import Captured, Run, capture
from tunery.primitives.errors import Error


class Example:
    def __init__(self, model: Any, inputs: Any) -> None:
        if not callable(model):
            raise Error(f"the model must be a torch.nn.Module or a function, not a {type(model).__name__}")
        self._model = getattr(model, "_orig_mod", model)
        self._keywords = dict(inputs) if isinstance(inputs, Mapping) else {}
        self._arguments = () if self._keywords else tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)

    def run(self) -> Any:
        return self._model(*self._arguments, **self._keywords)

    def compiled(self, compiler: Callable[[Captured], Run]) -> Callable[[], Any]:
        """It shares no graphs with the user's own `torch.compile`, and does not count towards their limit."""
        settings = {"backend": lambda module, examples: capture(module, examples, compiler), "dynamic": False}
        if "isolate_recompiles" in inspect.signature(torch.compile).parameters:
            model = torch.compile(self._model, isolate_recompiles=True, **settings)
        else:  # Dynamo counts graphs by code object, so a new one serves where the model has no graph break
            call = types.FunctionType(_call.__code__.replace(), globals())
            model = functools.partial(torch.compile(call, **settings), self._model)
        return lambda: model(*self._arguments, **self._keywords)

    @contextlib.contextmanager
    def left_unchanged(self) -> Iterator[None]:
        """Puts back the random generator and the buffers, which a model in training mode updates."""
        buffers = self._model.buffers() if isinstance(self._model, torch.nn.Module) else ()
        saved = [(buffer, buffer.clone()) for buffer in buffers]
        try:
            with torch.random.fork_rng(devices=[]):
                yield
        finally:
            for buffer, before in saved:
                if not torch.equal(buffer, before):
                    buffer.data.copy_(before)


def _call(model: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return model(*arguments, **keywords)
