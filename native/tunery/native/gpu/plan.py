"""Launches made ready to run, on a GPU or in Triton's interpreter."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import triton

from tunery.native.gpu import tensors
from tunery.native.gpu.compiler import compile_launch, function_of, is_interpreted
from tunery.native.gpu.hardware import INTERPRETER
from tunery.native.gpu.launches import SCRATCH
from tunery.native.gpu.programs import Launch
from tunery.native.solver import Arrays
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
        scratch = [(size, kind) for launch in launches for name, kind, size in launch.tensors if name == SCRATCH]
        self.scratch_bytes, self._scratch_type = max(scratch, default=(0, "f32"))
        self.packed_bytes = weights.nbytes if weights else 0

    def pack(self, arrays: Arrays) -> Any:
        """Weights that already have the packed layout are not copied."""
        return self._weights and tensors.converted(arrays["weights"], self._weights)

    def bind(self, arrays: Arrays, packed: Any) -> Callable[[], None]:
        """The call has scratch memory of its own, so that calls on different streams cannot meet."""
        named = dict(arrays) | ({"weights": packed} if self._weights else {})
        if self.scratch_bytes:
            named[SCRATCH] = tensors.allocate(TensorSpec((self.scratch_bytes // 4,), self._scratch_type), self.device)
        calls: list[Callable[[], object]] = []
        for launch, launcher in zip(self._launches, self._launchers, strict=True):
            if launch.zeroed:
                calls.append(named[launch.zeroed].zero_)
            pointers = tuple(named[name] for name, _, _ in launch.tensors)
            calls.append(functools.partial(launcher, pointers, launch.program))
        return functools.partial(_run, calls, -1 if self.device.index is None else self.device.index)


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
