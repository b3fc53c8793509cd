"""Plans that run in the C++ module."""

import copy
from collections.abc import Callable, Sequence
from typing import Self

from tunery.native import _core
from tunery.native.params import KernelParams
from tunery.native.solver import Arrays
from tunery.primitives.problem import Problem
from tunery.primitives.target import Target


def slots(problem: Problem) -> dict[str, int]:
    """Where a C++ kernel finds each tensor's address."""
    return {name: index for index, name in enumerate(problem.tensors)}


def slot(problem: Problem, name: str) -> int | None:
    """None if the problem has no such tensor."""
    return slots(problem).get(name)


class NativePlan:
    """One kernel, or several that run one after another on the same tensors and pack nothing."""

    def __init__(self, problem: Problem, target: Target, *stages: KernelParams) -> None:
        self._names = list(problem.tensors)
        self._target = target
        self._make_kernel(stages)

    def restaged(self, *stages: KernelParams) -> Self:
        """For tensors of the same names, and weights that are packed alike."""
        plan = copy.copy(self)
        plan._make_kernel(stages)
        return plan

    @property
    def scratch_bytes(self) -> int:
        return self.kernel.scratch_bytes

    @property
    def packed_bytes(self) -> int:
        return self.kernel.packed_bytes

    @property
    def busy_threads(self) -> float | None:
        """How many threads it keeps busy on average, by its work items. None for a kernel that does not count them."""
        return self.kernel.busy_threads

    def pack(self, arrays: Arrays) -> _core.Packed:
        return self.kernel.pack(self._addresses(arrays))

    def bind(self, arrays: Arrays, packed: _core.Packed) -> Callable[[], None]:
        return self.kernel.bind(self._addresses(arrays), packed, tuple(arrays.values()))

    def _make_kernel(self, stages: Sequence[KernelParams]) -> None:
        self.stages = stages
        self.kernel = _core.plan(self._target.hardware.isa, stages, self._target.threads)

    def _addresses(self, arrays: Arrays) -> list[int]:
        return [arrays[name].ctypes.data if name in arrays else 0 for name in self._names]
