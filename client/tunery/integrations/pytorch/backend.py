"""The entry point of `torch.compile(model, backend="tunery")`."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from torch.fx import GraphModule

from tunery.client.errors import ServiceWarning
from tunery.integrations.pytorch.capture import Captured, Run, capture, in_pytorch
from tunery.integrations.pytorch.compiled import CompiledGraph
from tunery.primitives.errors import Error
from tunery.runtime.options import Options


def backend(
    module: GraphModule, examples: Sequence[Any], *, options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Any:
    """`mode` chooses among Inductor's settings, so it has no effect here."""
    try:
        parsed = Options.parse(options)
    except Error as error:
        return functools.partial(_raise, error)  # raised here, Dynamo would present it as a crash of the compiler

    def compiler(graph: Captured) -> Run:
        if not graph.training:
            return CompiledGraph(graph, parsed)
        message = "gradients are recorded, so the model runs in PyTorch; for inference, use torch.no_grad()"
        warnings.warn(message, ServiceWarning, stacklevel=1)
        return in_pytorch(graph.module)

    return capture(module, examples, compiler)


def _raise(error: Error, *_: object) -> NoReturn:
    raise error
