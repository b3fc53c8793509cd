"""The worker's handle on its kernel process, which it starts when needed and replaces after a crash or a hang."""

import contextlib
import dataclasses
import functools
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection
from multiprocessing.connection import Connection
from typing import Any, Protocol, Self, cast

from tunery.primitives.errors import Error
from tunery.primitives.problem import Problem
from tunery.primitives.results import Choice
from tunery.primitives.target import Target
from tunery.workers.child import Checked, Entrant
from tunery.workers.crowding import CrowdMeter
from tunery.workers.devices.device import Device
from tunery.workers.timing import Burst

_TICK = 0.2  # seconds between looks at a process that has not answered
_SETUP_PATIENCE = 600.0
_PEAKS_LAST, _NO_PEAKS_LAST = 10.0, 0.2  # seconds


class Child(Protocol):
    """What is used of a `subprocess.Popen`. Leaving it as a context waits for its end."""

    pid: int
    returncode: int

    def poll(self) -> int | None: ...

    def kill(self) -> None: ...

    def __enter__(self) -> object: ...

    def __exit__(self, kind: Any, error: Any, traceback: Any, /) -> None: ...


class TrialFailed(Exception):
    """A request failed in a way that its config is to blame for."""

    def __init__(self, status: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.detail = status, detail


class KernelProcess:
    """`checkpoint` is called before each request and while waiting for it, and raises to abandon the work."""

    def __init__(self, device: Device, checkpoint: Callable[[], None] = lambda: None) -> None:
        self.device, self._checkpoint = device, checkpoint
        self._child: tuple[Child, Connection] | None = None
        self._subject: tuple[Problem, Target] | None = None
        self._loaded = False  # whether the current child holds the subject's data
        self._crowd: CrowdMeter | None = None  # of the current child and the subject's threads
        self._peaks: dict[int, dict[str, float]] = {}
        self._peaks_expire: dict[int, float] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._kill()

    def peaks(self, threads: int) -> dict[str, float]:
        """The highest of those measured on a calm machine, and empty until there was one.

        They are measured again and again, since even a moment that looks calm can make them too low.
        """
        known = self._peaks.setdefault(threads, {})
        if time.monotonic() >= self._peaks_expire.get(threads, 0) and not self._is_crowded():
            self.recover()
            if self._child is None:
                self._prepare("ready")
            crowd = self._crowd_meter(threads)
            fresh = self._prepare("peaks", Target(self.device.hardware, threads))
            if not crowd.is_crowded():
                known.update({name: max(peak, known.get(name, 0)) for name, peak in fresh.items()})
            self._peaks_expire[threads] = time.monotonic() + (_PEAKS_LAST if known else _NO_PEAKS_LAST)
        return dict(known)

    def open(self, problem: Problem, target: Target) -> None:
        """Makes the test data for later requests. Raises Error if that is impossible here."""
        self._subject, self._loaded = (problem, target), False
        self.recover()

    def close(self) -> None:
        """Frees the problem's data. It neither waits nor fails, since the work may just have been abandoned."""
        if self._loaded and self._child is not None:
            with contextlib.suppress(ConnectionError):
                self._child[1].send(("close",))
        self._subject, self._loaded = None, False

    def recover(self) -> None:
        """Replaces a process that has ended. Requests do so too; this is for a caller that keeps their time."""
        if self._child is not None and self._child[0].poll() is not None:
            self._kill()
        if not self._loaded and self._subject is not None:
            self._prepare("open", *self._subject)
            self._loaded, self._crowd = True, self._crowd_meter(self._subject[1].threads)

    def check(self, choice: Choice, patience: float) -> Checked:
        self.recover()
        return cast(Checked, self._request(patience, "check", choice))

    def time(self, entrant: Entrant, patience: float, seconds: float, best: float, keep: Collection[Entrant]) -> Burst:
        self.recover()
        burst: Burst = self._request(patience, "time", entrant, seconds, best, keep)
        return dataclasses.replace(burst, crowded=True) if self._is_crowded() else burst

    def baseline(self, beside: Choice) -> tuple[str, list[str]] | None:
        self.recover()
        return cast(tuple[str, list[str]] | None, self._request(_SETUP_PATIENCE, "baseline", beside))

    def compile(self, problem: Problem, target: Target, choice: Choice) -> None:
        """Fills Triton's cache. The process runs at a low priority from then on, so it should time nothing."""
        self._request(self.device.compile_seconds, "compile", problem, target, choice)

    def _is_crowded(self) -> bool:
        return self._crowd is not None and self._crowd.is_crowded()

    def _crowd_meter(self, threads: int) -> CrowdMeter:
        assert self._child is not None
        return CrowdMeter(functools.partial(self.device.others_seconds, self._child[0].pid, threads), threads)

    def _prepare(self, *request: object) -> Any:
        try:
            return self._request(_SETUP_PATIENCE, *request)
        except TrialFailed as failure:
            raise Error(failure.detail) from None

    def _request(self, patience: float, *request: object) -> Any:
        self._checkpoint()
        try:
            process, connection = self._child or self._spawn()
            connection.send(request)
            self._wait(process, connection, patience)
            status, result = connection.recv()
        except (EOFError, ConnectionError):
            raise TrialFailed("crashed", f"the kernel process {ending(self._kill())}") from None
        except BaseException:
            self._kill()
            raise
        if status == "crashed":
            self._kill()  # an exception may have left a device or a library in any state
        if status != "done":
            raise TrialFailed(status, result)
        return result

    def _wait(self, process: Child, connection: Connection, patience: float) -> None:
        """Counts ticks in which the child could run, so that a suspended or crowded machine is not taken for a hang."""
        waited, stolen = 0.0, None
        while not connection.poll(_TICK):
            self._checkpoint()
            before, stolen = stolen, self.device.stolen_seconds(process.pid)
            waited += max(_TICK - (stolen - (stolen if before is None else before)), _TICK / 10)
            if waited > patience:
                raise TrialFailed("timed_out", f"no result after {patience:.0f} s")

    def _spawn(self) -> tuple[Child, Connection]:
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", "from tunery.workers.child import main; main()", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env={**os.environ, **self.device.environment()},
                process_group=0,  # a terminal's Ctrl-C is for the worker to handle
            )
        self._child = process, ours
        ours.send((sys.path, self.device))
        return self._child

    def _kill(self) -> int:
        """Returns the exit status."""
        if self._child is None:
            return 0
        (process, connection), self._child, self._loaded, self._crowd = self._child, None, False, None
        with process, connection:
            process.kill()
        return process.returncode


def ending(status: int) -> str:
    if status == -signal.SIGKILL:
        return "was killed, perhaps for lack of memory"
    return f"ended with: {signal.strsignal(-status)}" if status < 0 else f"exited with status {status}"
