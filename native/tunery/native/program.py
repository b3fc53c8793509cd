"""Kernels that run one after another in a single call, on addresses that may change from call to call."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from tunery.native import _core, tensors
from tunery.native.kernel import Kernel
from tunery.native.plan import NativePlan
from tunery.primitives.layouts import ANY

_ALIGNMENT = 64


@dataclass(frozen=True)
class Step:
    """`buffers` names the memory of each tensor but the constant ones, in the layout that the kernel wants."""

    kernel: Kernel
    buffers: Mapping[str, Hashable]


class Program:
    """It is thread-safe, and trusts its addresses.

    A call passes the address of each buffer in `given`. The others live in an arena in the calling thread's scratch.
    `constants` has each step's other tensors, which are packed or copied at once.
    """

    def __init__(
        self, steps: Sequence[Step], given: Sequence[Hashable], constants: Iterable[Mapping[str, NDArray[Any]]]
    ) -> None:
        offsets, arena_bytes = plan_arena(steps, given)
        places = {buffer: (0, offset) for buffer, offset in offsets.items()}
        places |= {buffer: (base, 0) for base, buffer in enumerate(given, 1)}
        self._program = _core.Program(arena_bytes)
        self._copies: list[NDArray[Any]] = []
        for step, arrays in zip(steps, constants, strict=True):
            plan, specs = step.kernel._plan, step.kernel.inputs
            assert isinstance(plan, NativePlan)
            checked = {name: tensors.checked(name, array, specs[name]) for name, array in arrays.items()}
            own = {name: places[buffer] for name, buffer in step.buffers.items()}
            for name, array in checked.items():
                if specs[name].layout != ANY:
                    self._copies.append(tensors.storage(step.kernel.empty(name)))
                    self._copies[-1][...] = array
                    own[name] = (len(given) + len(self._copies), 0)
            plan.append_to(self._program, own, checked)
        self._constants = [copy.ctypes.data for copy in self._copies]

    def run(self, addresses: list[int], timed: bool = False) -> list[float]:
        """Returns each step's seconds if `timed`."""
        return self._program.run(addresses + self._constants, timed)


def plan_arena(steps: Sequence[Step], given: Sequence[Hashable]) -> tuple[dict[Hashable, int], int]:
    """An offset for each buffer that is not given, and the arena's size.

    A buffer takes the lowest gap that is free from its first step to its last, so that few cache lines are in use.
    """
    last_use = {buffer: index for index, step in enumerate(steps) for buffer in step.buffers.values()}
    outside = set(given)
    offsets: dict[Hashable, int] = {}
    live: dict[Hashable, tuple[int, int]] = {}
    size = 0
    for index, step in enumerate(steps):
        for name, spec in step.kernel.outputs.items():
            if (buffer := step.buffers[name]) not in outside:
                length = spec.nbytes + -spec.nbytes % _ALIGNMENT
                offsets[buffer] = begin = _first_gap(live.values(), length)
                live[buffer] = (begin, begin + length)
                size = max(size, begin + length)
        live = {buffer: span for buffer, span in live.items() if last_use[buffer] > index}
    return offsets, size


def _first_gap(taken: Iterable[tuple[int, int]], length: int) -> int:
    free = 0
    for begin, end in sorted(taken):
        if begin - free >= length:
            break
        free = end
    return free
