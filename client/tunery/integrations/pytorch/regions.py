"""Regions at given sizes, callable on PyTorch's tensors."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable
from typing import Any

import torch

from tunery.graph.layers import Layer
from tunery.graph.schedule import Region
from tunery.graph.sizes import Values, shape_at, size_at
from tunery.graph.views import Buffer, strides_of
from tunery.integrations.pytorch.caches import grown
from tunery.integrations.pytorch.tensors import DTYPES, as_tensor, restrided
from tunery.native import torch_baseline
from tunery.native.program import Program
from tunery.primitives.errors import InvalidTensor
from tunery.primitives.problem import Problem
from tunery.primitives.results import Answer
from tunery.runtime.answers import BYTES_PER_MICROSECOND
from tunery.runtime.binding import Weights

_HANDOVER_MICROSECONDS = 20


class Boundary:
    """A region's inputs and outputs. A decoder has many, of a few kinds, so sizes are worked out for each kind."""

    def __init__(self, region: Region) -> None:
        self.layers = region.layers
        self.sizes = list(dict.fromkeys(buffer.nbytes for buffer in region.inputs))
        self.inputs = [self.sizes.index(buffer.nbytes) for buffer in region.inputs]
        kinds = [(buffer.shape, buffer.type, buffer.layout, buffer.grows) for buffer in region.outputs]
        firsts = [kinds.index(kind) for kind in kinds]
        self.kinds = {first: region.outputs[first] for first in firsts}
        pasts = [region.inputs.index(each.begins_with) if each.begins_with else None for each in region.outputs]
        self.outputs = list(zip(firsts, pasts, strict=True))


class NativeCall:
    """Kernels read the inputs where they lie, and write results into new tensors."""

    def __init__(self, boundary: Boundary, program: Program, values: Values) -> None:
        self.layers = boundary.layers
        self._program, self._values, self._outputs = program, values, boundary.outputs
        sizes = shape_at(boundary.sizes, values)
        self._input_bytes = [sizes[number] for number in boundary.inputs]
        self._allocators = {kind: _allocator(buffer, values) for kind, buffer in boundary.kinds.items()}

    @property
    def problems(self) -> list[Problem]:
        return [layer.form.at(self._values) for layer in self.layers]

    def __call__(self, *inputs: Any, seconds: list[float] | None = None) -> list[Any]:
        """Appends each layer's time to `seconds`."""
        if [tensor.nbytes for tensor in inputs] != self._input_bytes:
            name = self.layers[0].node.name
            raise InvalidTensor(f"an operator before {name} returned another shape than it declares")
        outputs = [self._allocators[kind](None if past is None else inputs[past]) for kind, past in self._outputs]
        times = self._program.run(list(map(torch.Tensor.data_ptr, (*inputs, *outputs))), seconds is not None)
        if seconds is not None:
            seconds += times
        return outputs


def _allocator(buffer: Buffer, values: Values) -> Callable[[Any], Any]:
    """It takes the tensor that the buffer begins with, or None."""
    shape, strides, dtype = shape_at(buffer.shape, values), shape_at(buffer.strides, values), DTYPES[buffer.type]
    if buffer.grows:
        return functools.partial(grown, shape, strides, dtype, size_at(buffer.nbytes, values))
    return lambda _: torch.empty_strided(shape, strides, dtype=dtype, device="cpu")


class PyTorchCall:
    """The operator that a worker timed as the baseline. It is bound to tensors of its own, so inputs are copied."""

    def __init__(self, region: Region, way: torch_baseline.Way, weights: Weights) -> None:
        self.layers = (layer,) = region.layers
        self.problems = (problem,) = [layer.form.at({})]
        own = {
            buffer: torch.zeros(buffer.shape, dtype=DTYPES[buffer.type], device="cpu").flatten()
            for buffer in layer.buffers.values()
        }
        tensors = {
            name: as_tensor(layer.constants[name].evaluate(weights.array))
            if name in layer.constants
            else own[layer.buffers[name]].as_strided(spec.shape, strides_of(spec.layout, spec.shape))
            for name, spec in problem.tensors.items()
        }
        self._run = way(tensors)
        self._run()
        self._inputs = [own[buffer] for buffer in region.inputs]
        self._shape, self._strides = layer.dst.shape, shape_at(layer.dst.strides, {})
        self._lock = threading.Lock()

    def __call__(self, *inputs: Any, seconds: list[float] | None = None) -> list[Any]:
        start = time.perf_counter()
        with self._lock:
            for own, tensor in zip(self._inputs, inputs, strict=True):
                own.copy_(tensor.as_strided(own.shape, (1,)))
            result = self._run()
        outputs = [restrided(result.reshape(self._shape), self._strides)]
        if seconds is not None:
            seconds.append(time.perf_counter() - start)
        return outputs


def in_pytorchs_way(region: Region, weights: Weights) -> PyTorchCall | None:
    """For a region of one layer with static sizes. None if this build of PyTorch cannot."""
    ways = torch_baseline.ways(region.layers[0].form.at({})).values()
    for way in reversed(list(ways)):  # the most prepared first
        with contextlib.suppress(RuntimeError, AttributeError):
            return PyTorchCall(region, way, weights)
    return None


def pytorch_won(layer: Layer, answer: Answer) -> bool:
    """By more than the noise, and than the cost of leaving the native call and copying the layer's inputs."""
    if answer.microseconds is None or answer.baseline_microseconds is None or answer.disturbed:
        return False
    copied = sum(size_at(buffer.nbytes, {}) for buffer in layer.inputs.values())
    handover = _HANDOVER_MICROSECONDS + copied / BYTES_PER_MICROSECOND
    return answer.baseline_microseconds + handover < answer.microseconds * (1 - (answer.spread or 0))
