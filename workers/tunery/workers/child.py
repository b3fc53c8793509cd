"""The kernel process: the only one in which a worker runs kernels. It answers one request at a time."""

import contextlib
import fcntl
import functools
import math
import os
import resource
import signal
import sys
from collections.abc import Collection
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from tunery.native.gpu.solver import GpuSolver
from tunery.native.kernel import Kernel, build_kernel
from tunery.native.plugins import load_plugins
from tunery.native.registry import find_solver
from tunery.primitives.errors import Error, InvalidConfig
from tunery.primitives.problem import Problem
from tunery.primitives.results import Choice
from tunery.primitives.target import Target
from tunery.workers.check import required_bytes
from tunery.workers.devices.device import Device
from tunery.workers.timing import Burst, Timer, time_burst

Entrant = Choice | str  # one of tunery's configs, or a way to call the baseline library

_TENTH_GIB = 2**30 / 10
_LOWEST_PRIORITY = 19


@dataclass(frozen=True)
class Checked:
    correct: bool
    error: float | None
    detail: str
    scratch_bytes: int


class Session:
    """One problem's data, and the kernels that stay bound while they are timed in turns."""

    def __init__(self, device: Device, problem: Problem, target: Target) -> None:
        needed, free = required_bytes(problem), device.free_bytes()
        if needed > free:
            raise Error(
                f"this {problem.op} is too large for the worker's memory: "
                f"tuning it needs {math.ceil(needed / _TENTH_GIB) / 10:,.1f} GiB, "
                f"and {math.floor(free / _TENTH_GIB) / 10:,.1f} GiB is free"
            )
        self._problem, self._target = problem, target
        self._stolen_seconds = functools.partial(device.stolen_seconds, os.getpid())
        self._bench = device.bench(problem, target)
        self._bound: dict[Entrant, Timer] = {}
        self._baselines: dict[str, Timer] = {}

    def check(self, choice: Choice) -> Checked:
        kernel = self._kernel(choice)
        exact = find_solver(choice.solver, self._problem, self._target).is_exact(self._problem, choice.config)
        verdict = self._bench.check(kernel, exact)
        return Checked(verdict.correct, verdict.error, verdict.detail, kernel.scratch_bytes)

    def time(self, entrant: Entrant, seconds: float, best: float, keep: Collection[Entrant]) -> Burst:
        """Afterwards only the entrants in `keep` hold memory."""
        self._bound = {kept: timer for kept, timer in self._bound.items() if kept in keep}
        if isinstance(entrant, str):
            timer = self._baselines[entrant]
        else:
            timer = self._bound.get(entrant) or self._bench.timer(self._kernel(entrant))
        if entrant in keep:
            self._bound[entrant] = timer
        return time_burst(timer, self._stolen_seconds, seconds, best)

    def baseline(self, beside: Choice) -> tuple[str, list[str]] | None:
        """The library's name, and the entrants that stand for it."""
        found = self._bench.baseline(self._kernel(beside))
        if found is None:
            return None
        self._baselines = dict(found[1])
        return found[0], list(self._baselines)

    def _kernel(self, choice: Choice) -> Kernel:
        return build_kernel(self._problem, self._target, choice)


def tie_to_parent(pipe: int) -> None:
    """Only the parent holds the pipe's other end. The system kills us when it closes, even if we hang."""
    fcntl.fcntl(pipe, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # when memory runs out, lose a trial and not the worker


def failure_of(error: Exception) -> tuple[str, str]:
    """A trial's status and its detail. A solver's exception names its own status with a `trial_status` attribute."""
    text = " ".join(str(error).split())
    if isinstance(error, MemoryError):
        return "crashed", f"the worker ran out of memory: {text}".removesuffix(": ")
    if isinstance(error, Error):
        return getattr(error, "trial_status", "invalid" if isinstance(error, InvalidConfig) else "crashed"), text
    return "crashed", f"{type(error).__name__}: {text}"


def _compile(problem: Problem, target: Target, choice: Choice) -> None:
    os.nice(_LOWEST_PRIORITY)
    if isinstance(solver := find_solver(choice.solver, problem, target), GpuSolver):
        solver.compile(problem, target, choice.config)


def serve(connection: Connection) -> None:
    sys.path[:], device = connection.recv()
    load_plugins()
    session: Session | None = None
    while True:
        method, *arguments = connection.recv()
        try:
            result = None
            if method == "peaks":
                result = device.peaks(*arguments)
            elif method == "compile":
                _compile(*arguments)
            elif method == "open":
                session = None  # frees the last problem's data first
                session = Session(device, *arguments)
            elif method == "close":
                session = None
                continue
            elif method != "ready":
                result = getattr(session, method)(*arguments)
            connection.send(("done", result))
        except Exception as error:  # a solver's bug costs one trial, whatever it raises
            connection.send(failure_of(error))


def main() -> None:
    tie_to_parent(0)
    with contextlib.suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
