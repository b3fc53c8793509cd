"""Kernels that run one after another in a single call, at sizes and on addresses that may change from call to call."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from tunery.native import _core
from tunery.native.plan import NativePlan


@dataclass(frozen=True)
class Step:
    """One call. Each tensor of its problem is a buffer, a constant array in the kernel's layout, or packed."""

    plan: int  # which of a program's plans runs
    tensors: Sequence[str]  # the names, in the problem's order
    buffers: Mapping[str, Hashable]
    constants: Mapping[str, NDArray[Any]]
    packed: _core.Packed | None


class Blueprint:
    """What programs of all sizes have in common.

    A run is passed the address of each buffer in `given`. The others live in an arena in the calling thread's scratch,
    and `sizes` says which of a program's sizes each has.
    """

    def __init__(self, steps: Sequence[Step], given: Sequence[Hashable], sizes: Mapping[Any, int]) -> None:
        self._constants = {id(array): array for step in steps for array in step.constants.values()}
        self.addresses = [array.ctypes.data for array in self._constants.values()]
        outside = [*given, *self._constants]
        numbers = {buffer: number for number, buffer in enumerate(outside)}
        for step in steps:
            for buffer in step.buffers.values():
                numbers.setdefault(buffer, len(numbers))
        self._blueprint = _core.Blueprint(len(outside), [sizes[buffer] for buffer in list(numbers)[len(outside) :]])
        for step in steps:
            own = {**step.buffers, **{name: id(array) for name, array in step.constants.items()}}
            buffers = [numbers[own[name]] if name in own else -1 for name in step.tensors]
            self._blueprint.append(step.plan, step.packed, buffers)

    def program(self, plans: Sequence[NativePlan], sizes: Sequence[int]) -> "Program":
        """Sizes are in bytes."""
        return Program(self, self._blueprint.program([plan.kernel for plan in plans], sizes))


class Program:
    """It is thread-safe, and trusts its addresses."""

    def __init__(self, blueprint: Blueprint, program: _core.Program) -> None:
        self._blueprint = blueprint
        self._program = program

    def run(self, addresses: list[int], timed: bool = False) -> list[float]:
        """Returns each step's seconds if `timed`."""
        return self._program.run(addresses + self._blueprint.addresses, timed)
