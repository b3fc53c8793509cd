"""The public functions that take a model. They can be imported without PyTorch."""

import importlib.util
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tunery.primitives.errors import Error
from tunery.primitives.workload import Workload

if TYPE_CHECKING:
    from tunery.runtime.report import Report


def from_torch(
    model: Any, example_inputs: Any, *, gradients: bool = False, options: Mapping[str, Any] | None = None
) -> Workload:
    """The fused problems that the backend would run under these `options`, or with `gradients` a training step's.

    `example_inputs` is a tensor, a tuple of arguments or a dict of keyword arguments. The model runs once.
    """
    _require_pytorch()
    from tunery.integrations.pytorch.example import Example
    from tunery.integrations.pytorch.workload import workload_of
    from tunery.runtime.options import Options

    return workload_of(Example(model, example_inputs), gradients, Options.parse(options))


def report(model: Any, example_inputs: Any, *, options: Mapping[str, Any] | None = None, runs: int = 20) -> "Report":
    """Runs the model with the backend's `options`, and times it in turns with its own framework. Print the result.

    `model` is PyTorch's, or the path of an ONNX file, whose inputs are a dict of arrays.
    """
    from tunery.runtime.options import Options

    if isinstance(model, str | os.PathLike):
        from tunery.integrations.onnx.session import require_onnx

        require_onnx()
        from tunery.integrations.onnx import report as of_onnx

        return of_onnx.measure(model, example_inputs, Options.parse(options), runs)
    _require_pytorch()
    from tunery.integrations.pytorch.example import Example
    from tunery.integrations.pytorch.report import measure

    return measure(Example(model, example_inputs), Options.parse(options), runs)


def unpack_quantized(model: Any) -> Any:
    """Lets `torch.compile` see the int8 linear layers that `quantize_dynamic` made, which it otherwise steps around.

    They are replaced in place by layers with the same integers and scales. Returns the model.
    """
    _require_pytorch()
    from tunery.integrations.pytorch.quantized import open_dynamic_layers

    return open_dynamic_layers(model)


def _require_pytorch() -> None:
    if not importlib.util.find_spec("torch"):
        raise Error("this needs PyTorch: pip install 'tunery[torch]'")
