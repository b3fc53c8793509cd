"""Runs a kernel on known data and gives a verdict."""

import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tunery.native import tensors
from tunery.native.tensors import Blocked, Tensor
from tunery.primitives.problem import Problem, Tensors, TensorSpec
from tunery.workers.check.dataset import Dataset
from tunery.workers.check.folding import WORK, shrink
from tunery.workers.check.unfolding import in_memory_order

_REAL, _WHOLE, _OTHER_REAL = range(3)  # the datasets
_REFERENCE_BYTES = 160  # per element of the folded problem, while its bounds are derived
_INDEX_BYTES = 64  # per position on a folded axis


class Bindable(Protocol):
    """What is needed of a kernel. One that runs on a device is checked through an adapter that copies."""

    @property
    def inputs(self) -> Tensors: ...

    @property
    def outputs(self) -> Tensors: ...

    def bind(self, **arrays: Any) -> Callable[[], None]: ...


@dataclass(frozen=True)
class Verdict:
    """`error` is the relative L2 distance from float64, the output's rounding included, if that is finite."""

    correct: bool
    error: float | None
    detail: str = ""


class Checker:
    """Holds one problem's data and expected results, for any number of kernels. Both are made on first use.

    `allocate` provides every tensor that a kernel sees. Problems that cost more than `work` are folded.
    """

    def __init__(
        self,
        problem: Problem,
        allocate: Callable[[TensorSpec], Tensor] = tensors.allocate,
        *,
        seed: int = 0,
        work: int = WORK,
    ) -> None:
        self.problem = problem
        self._allocate, self._seed, self._work = allocate, seed, work
        self._datasets: dict[int, Dataset] = {}
        # A tensor is kept in its latest layout, and in others while a bound call holds on to them.
        self._latest: dict[tuple[str, int], NDArray[Any]] = {}
        self._held: weakref.WeakValueDictionary[Any, NDArray[Any]] = weakref.WeakValueDictionary()
        self._checksums: dict[Any, int] = {}

    def check(self, kernel: Bindable, exact: bool = True, *, repeat: bool = False) -> Verdict:
        """`exact` is `Solver.is_exact`. `repeat` also demands the same bits of a second run, where the mode does."""
        repeat = repeat and getattr(self.problem, "accumulation", "strict") not in ("relaxed", "any")
        verdict = self._run(kernel, _REAL, repeat)
        # Two slices that one fold makes equal are unlikely to be equal in another.
        if verdict.correct and (exact or self._dataset(_REAL).is_folded):
            second = self._run(kernel, _WHOLE if exact else _OTHER_REAL, False)
            return Verdict(second.correct, verdict.error, second.detail)
        return verdict

    def timing_arrays(self, kernel: Bindable) -> dict[str, Tensor]:
        """Realistic arguments for `kernel.bind`. Kernels that want the same layout get the same memory."""
        arrays = self._arrays(kernel, _REAL)
        if self.problem.reads_dst:
            self._dataset(_REAL).fill("dst", arrays["dst"], kernel.outputs["dst"])
        return arrays

    def _dataset(self, data: int) -> Dataset:
        if data not in self._datasets:
            self._datasets[data] = Dataset(
                self.problem, data == _WHOLE, np.random.default_rng([self._seed, data]), self._work
            )
        return self._datasets[data]

    def _run(self, kernel: Bindable, data: int, repeat: bool) -> Verdict:
        dataset, arrays = self._dataset(data), self._arrays(kernel, data)
        call = kernel.bind(**arrays)
        outputs = [(name, arrays[name], spec) for name, spec in kernel.outputs.items()]

        def run() -> None:
            for output in outputs:
                dataset.fill(*output)
            call()

        run()
        errors, faults = zip(*(dataset.judge(*output) for output in outputs), strict=True)
        fault = self._changed_input(kernel, arrays, data) or next(filter(None, faults), "")
        if repeat and not fault:
            first = [in_memory_order(*output[1:]).tobytes() for output in outputs]
            run()
            if first != [in_memory_order(*output[1:]).tobytes() for output in outputs]:
                fault = "a second run gave other bits"
        return Verdict(not fault, max(errors) if all(map(math.isfinite, errors)) else None, fault)

    def _arrays(self, kernel: Bindable, data: int) -> dict[str, Tensor]:
        inputs = {name: self._tensor(name, spec, data) for name, spec in kernel.inputs.items()}
        return inputs | {name: self._tensor(name, spec, _REAL) for name, spec in kernel.outputs.items()}

    def _tensor(self, name: str, spec: TensorSpec, data: int) -> Tensor:
        key = name, spec, data
        if (memory := self._held.get(key)) is None:
            self._latest.pop((name, data), None)
            tensor = self._allocate(spec)
            memory = self._held[key] = tensors.storage(tensor)
            if name in self.problem.inputs:
                self._dataset(data).fill(name, tensor, spec)
                self._checksums[key] = _checksum(in_memory_order(tensor, spec))
        self._latest[name, data] = memory
        return memory if memory.ndim == len(spec.shape) else Blocked(memory, spec.shape, spec.layout)

    def _changed_input(self, kernel: Bindable, arrays: dict[str, Tensor], data: int) -> str:
        """Repairs what it finds, or the next kernel would take the blame."""
        fault = ""
        for name, spec in kernel.inputs.items():
            if _checksum(in_memory_order(arrays[name], spec)) != self._checksums[name, spec, data]:
                self._dataset(data).fill(name, arrays[name], spec)
                fault = f"the kernel wrote to its input {name}"
        return fault


def _checksum(memory: NDArray[Any]) -> int:
    octets = memory.reshape(-1).view(np.uint8)
    tail = len(octets) % 8
    return hash((int(octets[: len(octets) - tail].view(np.uint64).sum()), octets[len(octets) - tail :].tobytes()))


def required_bytes(problem: Problem) -> int:
    """About the most memory that checking and timing take, with one choice of layouts and without the kernel's own."""
    inputs, outputs = (sum(spec.nbytes for spec in specs.values()) for specs in (problem.inputs, problem.outputs))
    small, sizes = shrink(problem)
    elements = sum(math.prod(spec.shape) for spec in small.tensors.values())
    indices = _INDEX_BYTES * sum(axis.size for axis in sizes)
    # Inputs are held for each dataset. The limits of the outputs' distinct rows take about as much as the outputs.
    return 3 * inputs + 2 * outputs + indices + _REFERENCE_BYTES * elements
