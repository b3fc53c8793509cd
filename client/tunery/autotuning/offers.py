"""A worker's side of the kernels that packages offer by entry point. It never imports their code: `offered` does."""

import contextlib
import importlib.metadata
import multiprocessing
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import NamedTuple

from tunery.primitives import wire
from tunery.primitives.errors import Error
from tunery.primitives.results import Answer
from tunery.proto.results_pb2 import Result
from tunery.transport.channel import Endpoint
from tunery.workers.kernel_process import ending
from tunery.workers.task import Task

_TICK = 0.2
_PATIENCE = 600.0  # seconds without a sign of life, which comes between any two trials
_MOST_RESTARTS = 16
_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


class Order(NamedTuple):
    """The reply is a `Result` in bytes, or the text of a failure. Booleans before it say whether it is tuning."""

    function: str  # as its entry point names it
    task: Task
    force: bool
    server: Endpoint
    device: str


class InstalledOffers:
    def __init__(self, server: Endpoint, device: str) -> None:
        self._server, self._device = server, device
        self._group = f"tunery.kernels.{'cpu' if device == 'cpu' else 'gpu'}"
        self._functions = {entry.name: entry.value for entry in importlib.metadata.entry_points(group=self._group)}
        self.names = sorted(self._functions)

    def tune(self, task: Task, force: bool, checkpoint: Callable[[], None]) -> Answer:
        """In a new process each time, which has the package as it is installed now and no winner in memory."""
        if (name := task.problem.offer) not in self._functions:
            offered = ", ".join(self.names) or "none"
            raise Error(f"no installed package offers {name} in the entry points {self._group}; offered: {offered}")
        order = Order(self._functions[name], task, force, self._server, self._device)
        for _ in range(_MOST_RESTARTS):
            with contextlib.suppress(_DiedTuning):
                return _call(order, checkpoint)
        return _call(order, checkpoint)


class _DiedTuning(Error):
    """A config may have ended the process, and another process gets further."""


def _call(order: Order, checkpoint: Callable[[], None]) -> Answer:
    threads = dict.fromkeys(_THREAD_COUNTS, str(order.task.target.threads)) if order.device == "cpu" else {}
    ours, theirs = multiprocessing.Pipe()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tunery.autotuning.offered", str(theirs.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env=os.environ | threads,
            process_group=0,
        )
    is_tuning, death = False, ""
    with process, ours:
        try:
            ours.send(order)
            for message in _messages(ours, checkpoint):
                if isinstance(message, bytes):
                    return wire.answer_from_result(Result.FromString(message))
                if isinstance(message, str):
                    raise Error(message)
                is_tuning = message
            death = f"made no progress for {_PATIENCE:.0f} s"
        except (EOFError, ConnectionError):
            pass
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    raise (_DiedTuning if is_tuning else Error)(f"the process that called it {death or ending(process.returncode)}")


def _messages(connection: Connection, checkpoint: Callable[[], None]) -> Iterator[bytes | str | bool]:
    """Until a silence outlasts our patience."""
    silence = 0.0
    while silence < _PATIENCE:
        checkpoint()
        silence += _TICK
        if connection.poll(_TICK):
            silence = 0.0
            yield connection.recv()
