"""The interface of a device. The search, the finalists' round and the worker loop know nothing else about one."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from tunery.native.kernel import Kernel
from tunery.primitives.problem import Problem
from tunery.primitives.target import Hardware, Target
from tunery.workers.check import Verdict
from tunery.workers.timing import Timer


class Bench(Protocol):
    """One problem's test data on a device. It lives in the kernel process."""

    def check(self, kernel: Kernel, exact: bool) -> Verdict: ...

    def timer(self, kernel: Kernel) -> Timer:
        """Binds the kernel to realistic data, in the cache state that the target names."""

    def baseline(self, kernel: Kernel) -> tuple[str, Mapping[str, Timer]] | None:
        """A library's name and its ordinary ways to do the same work, if it is installed and has any."""


class Device(Protocol):
    """A small value that is pickled to the kernel process. Only the last three methods may use the device."""

    @property
    def hardware(self) -> Hardware: ...

    @property
    def threads(self) -> int:
        """The most that a target may ask for."""

    @property
    def lock_names(self) -> Sequence[str]:
        """The parts of the machine that nobody else may time on meanwhile."""

    @property
    def compile_seconds(self) -> float:
        """How long planning one kernel may take before it counts as hung."""

    @property
    def hides_neighbours(self) -> bool:
        """Whether work that no count shows can slow some threads and spare the others."""

    def environment(self) -> Mapping[str, str]:
        """Variables for the kernel process."""

    def stolen_seconds(self, pid: int) -> float:
        """A running total of the time for which that process was ready to run and something else had the device."""

    def others_seconds(self, pid: int, threads: int) -> float:
        """A running total of other programs' time on the parts of the device that so many of its threads use."""

    def peaks(self, target: Target) -> dict[str, float]:
        """Billions of operations a second, by source type. Empty if the measurement was held up."""

    def free_bytes(self) -> int: ...

    def bench(self, problem: Problem, target: Target) -> Bench: ...
