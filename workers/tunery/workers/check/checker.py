"""Runs a kernel on known data and gives a verdict."""

import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tunery.native import _core, tensors
from tunery.native.tensors import Blocked, Tensor
from tunery.primitives.problem import Problem, Tensors, TensorSpec
from tunery.workers.check.dataset import Dataset, Kind
from tunery.workers.check.folding import WORK, shrink
from tunery.workers.check.unfolding import HELD_ELEMENTS, in_memory_order

_REFERENCE_BYTES = 160  # per element of the folded problem, while its bounds are derived
_INDEX_BYTES = 32  # per position on a folded axis
_LIMIT_BYTES = 8  # for the least and the most that a result may be


class Bindable(Protocol):
    """What is needed of a kernel. One that runs on a device is checked through an adapter that copies."""

    @property
    def inputs(self) -> Tensors: ...

    @property
    def outputs(self) -> Tensors: ...

    @property
    def scratch_bytes(self) -> int:
        """On the host."""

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
        self._datasets: dict[Kind, Dataset] = {}
        # A tensor is kept in its latest layout, and in others while a bound call holds on to them.
        self._latest: dict[tuple[str, Kind], NDArray[Any]] = {}
        self._held: weakref.WeakValueDictionary[Any, NDArray[Any]] = weakref.WeakValueDictionary()
        self._typical: dict[str, tuple[TensorSpec, Tensor]] = {}  # in its latest layout
        self._checksums: dict[Any, int] = {}

    def check(self, kernel: Bindable, exact: bool = True, *, repeat: bool = False) -> Verdict:
        """`exact` is `Solver.is_exact`. `repeat` also demands the same bits of a second run, where the mode does."""
        repeat = repeat and self.problem.is_repeatable
        verdict = self._run(kernel, Kind.REAL, repeat)
        # Two slices that one fold makes equal are unlikely to be equal in another.
        if verdict.correct and (exact or self._dataset(Kind.REAL).is_folded):
            second = self._run(kernel, Kind.WHOLE if exact else Kind.OTHER_REAL, False)
            return Verdict(second.correct, verdict.error, second.detail)
        return verdict

    def prepare(self) -> None:
        """Makes the data now rather than in the first check."""
        self._dataset(Kind.REAL)
        self._dataset(Kind.WHOLE)

    def timing_arrays(self, kernel: Bindable) -> dict[str, Tensor]:
        """Realistic arguments for `kernel.bind`. Kernels that want the same layout get the same memory."""
        arrays = self._arrays(kernel, Kind.REAL)
        if self.problem.reads_dst:
            self._dataset(Kind.REAL).fill("dst", arrays["dst"], kernel.outputs["dst"])
        return arrays | {
            name: self._typical_tensor(name, kernel.inputs[name]) for name in self._dataset(Kind.REAL).typical
        }

    def _typical_tensor(self, name: str, spec: TensorSpec) -> Tensor:
        if name not in self._typical or self._typical[name][0] != spec:
            tensor = self._allocate(spec)
            self._dataset(Kind.REAL).fill_typical(name, tensor, spec)
            self._typical[name] = spec, tensor
        return self._typical[name][1]

    def _dataset(self, kind: Kind) -> Dataset:
        if kind not in self._datasets:
            self._datasets[kind] = Dataset(self.problem, kind, self._seed, self._work)
        return self._datasets[kind]

    def _run(self, kernel: Bindable, kind: Kind, repeat: bool) -> Verdict:
        dataset, arrays = self._dataset(kind), self._arrays(kernel, kind)
        call = kernel.bind(**arrays)
        outputs = [(name, arrays[name], spec) for name, spec in kernel.outputs.items()]

        def run() -> None:
            for output in outputs:
                dataset.fill(*output)
            _core.poison_scratch(kernel.scratch_bytes)
            call()

        run()
        errors, faults = zip(*(dataset.judge(*output) for output in outputs), strict=True)
        fault = self._changed_input(kernel, arrays, kind) or next(filter(None, faults), "")
        if repeat and not fault:
            first = [_checksum(in_memory_order(*output[1:])) for output in outputs]
            run()
            if first != [_checksum(in_memory_order(*output[1:])) for output in outputs]:
                fault = "a second run gave other bits"
        return Verdict(not fault, max(errors) if all(map(math.isfinite, errors)) else None, fault)

    def _arrays(self, kernel: Bindable, kind: Kind) -> dict[str, Tensor]:
        inputs = {name: self._tensor(name, spec, kind) for name, spec in kernel.inputs.items()}
        return inputs | {name: self._tensor(name, spec, Kind.REAL) for name, spec in kernel.outputs.items()}

    def _tensor(self, name: str, spec: TensorSpec, kind: Kind) -> Tensor:
        key = name, spec, kind
        if (memory := self._held.get(key)) is None:
            self._latest.pop((name, kind), None)
            tensor = self._allocate(spec)
            memory = self._held[key] = tensors.storage(tensor)
            if name in self.problem.inputs:
                self._dataset(kind).fill(name, tensor, spec)
                self._checksums[key] = _checksum(in_memory_order(tensor, spec))
        self._latest[name, kind] = memory
        return memory if memory.ndim == len(spec.shape) else Blocked(memory, spec.shape, spec.layout)

    def _changed_input(self, kernel: Bindable, arrays: dict[str, Tensor], kind: Kind) -> str:
        """Repairs what it finds, or the next kernel would take the blame."""
        fault = ""
        for name, spec in kernel.inputs.items():
            if _checksum(in_memory_order(arrays[name], spec)) != self._checksums[name, spec, kind]:
                self._dataset(kind).fill(name, arrays[name], spec)
                fault = f"the kernel wrote to its input {name}"
        return fault


def _checksum(memory: NDArray[Any]) -> int:
    octets = memory.reshape(-1).view(np.uint8)
    words, tail = np.split(octets, [len(octets) // 8 * 8])
    sums = (int(ufunc.reduce(words.view(np.uint64))) for ufunc in (np.add, np.bitwise_xor))
    return hash((*sums, tail.tobytes()))


def required_bytes(problem: Problem) -> int:
    """About the most memory that checking and timing take, with one choice of layouts and without the kernel's own."""
    inputs, outputs = (sum(spec.nbytes for spec in specs.values()) for specs in (problem.inputs, problem.outputs))
    results = sum(math.prod(spec.shape) for spec in problem.outputs.values())
    small, sizes, _ = shrink(problem, Kind.REAL.value)
    per_dataset = inputs + _INDEX_BYTES * sum(axis.size for axis in sizes) + _LIMIT_BYTES * min(results, HELD_ELEMENTS)
    reference = _REFERENCE_BYTES * sum(math.prod(spec.shape) for spec in small.tensors.values())
    return len(Kind) * per_dataset + outputs + reference
