"""Runs of layers, made callable on PyTorch's tensors."""

import contextlib
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import torch

from tunery.integrations.pytorch.layers import DTYPES, Buffer, Constant, Layer, as_array, restrided, strides_of
from tunery.native import torch_baseline
from tunery.native.kernel import Kernel
from tunery.native.program import Program, Step
from tunery.primitives.errors import InvalidTensor
from tunery.primitives.problem import Problem

Evaluate = Callable[[Constant], Any]


class Region:
    """`outputs` are the results that are seen outside. A `lost` region is one layer at which PyTorch is faster."""

    def __init__(self, layers: list[Layer], lost: bool) -> None:
        self.layers = layers
        self.lost = lost
        written = {layer.buffers["dst"] for layer in layers}
        used = dict.fromkeys(buffer for layer in layers for buffer in layer.buffers.values())
        self.inputs = [buffer for buffer in used if buffer not in written]
        self.outputs: list[Buffer] = []

    def bind(self, kernels: Mapping[Problem, Kernel], evaluate: Evaluate) -> "NativeCall | PyTorchCall":
        ways = torch_baseline.ways(self.layers[0].problem).values() if self.lost else ()
        for way in reversed(list(ways)):  # the most prepared first
            with contextlib.suppress(RuntimeError, AttributeError):  # not in this build of PyTorch
                return PyTorchCall(self, way, evaluate)
        return NativeCall(self, kernels, evaluate)


class NativeCall:
    """Kernels read the inputs where they lie, and write results into new tensors."""

    def __init__(self, region: Region, kernels: Mapping[Problem, Kernel], evaluate: Evaluate) -> None:
        self.layers = region.layers
        steps = [Step(kernels[layer.problem], layer.buffers) for layer in region.layers]
        constants = (
            {name: as_array(evaluate(constant)) for name, constant in layer.constants.items()}
            for layer in region.layers
        )
        self._program = Program(steps, region.inputs + region.outputs, constants)
        self._input_bytes = [buffer.spec.nbytes for buffer in region.inputs]
        self._outputs = [(buffer.spec.shape, buffer.strides, DTYPES[buffer.spec.type]) for buffer in region.outputs]

    def __call__(self, *inputs: Any, seconds: list[float] | None = None) -> list[Any]:
        """Appends each layer's time to `seconds`."""
        if [tensor.nbytes for tensor in inputs] != self._input_bytes:
            raise InvalidTensor(f"an operator before {self.layers[0].name} returned another shape than it declares")
        outputs = [
            torch.empty_strided(shape, strides, dtype=dtype, device="cpu") for shape, strides, dtype in self._outputs
        ]
        times = self._program.run([tensor.data_ptr() for tensor in (*inputs, *outputs)], seconds is not None)
        if seconds is not None:
            seconds += times
        return outputs


class PyTorchCall:
    """The operator that a worker timed as the baseline. It is bound to tensors of its own, so inputs are copied."""

    def __init__(self, region: Region, way: torch_baseline.Way, evaluate: Evaluate) -> None:
        self.layers = (layer,) = region.layers
        own = {
            buffer: torch.zeros(buffer.spec.shape, dtype=DTYPES[buffer.spec.type], device="cpu").flatten()
            for buffer in layer.buffers.values()
        }
        tensors = {
            name: evaluate(layer.constants[name]).clone()
            if name in layer.constants
            else own[layer.buffers[name]].as_strided(spec.shape, strides_of(spec.layout, spec.shape))
            for name, spec in layer.problem.tensors.items()
        }
        self._run = way(tensors)
        self._run()
        self._inputs = [own[buffer] for buffer in region.inputs]
        self._dst = layer.buffers["dst"]
        self._lock = threading.Lock()

    def __call__(self, *inputs: Any, seconds: list[float] | None = None) -> list[Any]:
        start = time.perf_counter()
        with self._lock:
            for own, tensor in zip(self._inputs, inputs, strict=True):
                own.copy_(tensor.as_strided(own.shape, (1,)))
            result = self._run()
        outputs = [restrided(result.reshape(self._dst.spec.shape), self._dst.strides)]
        if seconds is not None:
            seconds.append(time.perf_counter() - start)
        return outputs
