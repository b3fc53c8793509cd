"""Launches made ready to run, on a GPU or in Triton's interpreter."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import triton
from triton.tools.tensor_descriptor import TensorDescriptor

from tunery.native.gpu import tensors
from tunery.native.gpu.builder import SCRATCH
from tunery.native.gpu.compiler import compile_launch, descriptor_arguments, function_of, is_interpreted
from tunery.native.gpu.hardware import INTERPRETER
from tunery.native.gpu.programs import Launch
from tunery.native.solver import Arrays
from tunery.primitives.dtypes import TYPE_BYTES
from tunery.primitives.errors import Error, InvalidConfig
from tunery.primitives.problem import TensorSpec
from tunery.primitives.target import Hardware

Launcher = Callable[..., object]

_interpreting = threading.Lock()  # the interpreter patches Triton's modules while it runs


class GpuPlan:
    """Compiled for, and loaded on, the device that is current when it is made. `weights` is their packed form."""

    def __init__(self, launches: Sequence[Launch], hardware: Hardware, weights: TensorSpec | None) -> None:
        self._launches, self._weights = launches, weights
        if hardware.device != INTERPRETER:
            self.device = torch.device("cuda", torch.cuda.current_device())
            self._launchers = [_load(launch, hardware, self.device.index) for launch in launches]
        elif is_interpreted():
            self.device = torch.device("cpu")
            self._launchers = [functools.partial(_interpret, launch) for launch in launches]
        else:
            raise Error("TRITON_INTERPRET must be set before Triton is imported")
        self._scratch = _scratch_tensors(launches)
        self.scratch_bytes = sum(spec.nbytes for spec in self._scratch.values())
        self.packed_bytes = weights.nbytes if weights else 0

    def pack(self, arrays: Arrays) -> Any:
        """Weights that already have the packed layout are not copied."""
        return self._weights and tensors.converted(arrays["weights"], self._weights)

    def bind(self, arrays: Arrays, packed: Any) -> Callable[[], None]:
        """The call has scratch memory of its own, so that calls on different streams cannot meet."""
        named = dict(arrays) | ({"weights": packed} if self._weights else {})
        named |= {name: tensors.allocate(spec, self.device) for name, spec in self._scratch.items()}
        calls: list[Callable[[], object]] = []
        for launch, launcher in zip(self._launches, self._launchers, strict=True):
            if launch.zeroed:
                calls.append(named[launch.zeroed].zero_)
            pointers = tuple(named[name] for name, _, _ in launch.tensors)
            descriptors = [
                TensorDescriptor(named[each.name], list(each.shape), list(each.strides), list(each.block))
                for each in descriptor_arguments(launch).values()
            ]
            calls.append(functools.partial(launcher, pointers, *descriptors, launch.program))
        return functools.partial(_run, calls, -1 if self.device.index is None else self.device.index)


def _scratch_tensors(launches: Sequence[Launch]) -> dict[str, TensorSpec]:
    """Launches that name the same one share it, at the largest of their sizes."""
    slots = sorted(slot for launch in launches for slot in launch.tensors if slot[0].startswith(SCRATCH))
    return {name: TensorSpec((size // TYPE_BYTES[kind],), kind) for name, kind, size in slots}


def _run(calls: Sequence[Callable[[], object]], device_index: int) -> None:
    """Triton launches on the current device's current stream. A negative index selects nothing."""
    with torch.cuda.device(device_index):
        for call in calls:
            call()


@functools.cache
def _load(launch: Launch, hardware: Hardware, device_index: int) -> Launcher:
    """Kept for good: Triton unloads a kernel that it collects, even one that a captured graph still holds."""
    try:
        launcher: Launcher = compile_launch(launch, hardware)[launch.count, 1, 1]
    except triton.OutOfResources as error:
        raise InvalidConfig(f"it needs {error.required} of the resource {error.name}, of {error.limit}") from None
    return launcher


def _interpret(launch: Launch, *arguments: object) -> None:
    with _interpreting, np.errstate(all="ignore"):  # masked lanes and unselected branches may overflow
        function_of(launch)[(launch.count,)](*arguments)
