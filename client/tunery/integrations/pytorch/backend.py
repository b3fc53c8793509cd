"""The entry point of `torch.compile(model, backend="tunery")`."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from torch.fx import GraphModule

from tunery.client.errors import ServiceWarning
from tunery.integrations.pytorch.capture import Captured, Run, capture, in_pytorch
from tunery.integrations.pytorch.compiled import CompiledGraph
from tunery.integrations.pytorch.options import Options


def backend(
    module: GraphModule, examples: Sequence[Any], *, options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Any:
    """`mode` chooses among Inductor's settings, so it has no effect here."""
    parsed = Options.parse(options)

    def compiler(graph: Captured) -> Run:
        if not graph.training:
            return CompiledGraph(graph, parsed)
        message = "gradients are recorded, so the model runs in PyTorch; for inference, use torch.no_grad()"
        warnings.warn(message, ServiceWarning, stacklevel=1)
        return in_pytorch(graph.module)

    return capture(module, examples, compiler)
