"""A model with inputs to try it on."""

import contextlib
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
        model = torch.compile(
            self._model,
            backend=lambda module, examples: capture(module, examples, compiler),
            dynamic=False,
            isolate_recompiles=True,
        )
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
