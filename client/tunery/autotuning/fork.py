"""A kernel process that is a fork of the caller, and so has its functions and arguments without being sent them."""

import contextlib
import contextvars
import faulthandler
import functools
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

from tunery.autotuning.session import Session, devote_process_to_trials
from tunery.workers.child import failure_of, tie_to_parent

_QUIET_LOOKS, _MOST_LOOKS, _LOOK_SECONDS = 3, 1000, 0.001


class Fork:
    """It answers on `connection` as a worker's kernel process does."""

    def __init__(self, session: Session) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        lifeline, self._lifeline = os.pipe()
        self.returncode, self._has_ended = 0, False
        sys.stdout.flush()  # or the fork would print it again
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # a deadlock costs one trial
            self.pid = os.fork()
        if not self.pid:
            try:
                self.connection.close()
                os.close(self._lifeline)
                _live(session, theirs, lifeline)
            finally:
                os._exit(0)
        theirs.close()
        os.close(lifeline)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reap(0)
        os.close(self._lifeline)

    def poll(self) -> int | None:
        self._reap(os.WNOHANG)
        return self.returncode if self._has_ended else None

    def kill(self) -> None:
        """With whatever it has started, such as a compiler."""
        if not self._has_ended:
            for kill in (os.killpg, os.kill):
                with contextlib.suppress(ProcessLookupError):
                    kill(self.pid, signal.SIGKILL)

    def _reap(self, options: int) -> None:
        if not self._has_ended:
            try:
                pid, status = os.waitpid(self.pid, options)
            except ChildProcessError:  # the program ignores SIGCHLD, or reaps every child itself
                pid, status = self.pid, 0
            if pid:
                self.returncode, self._has_ended = os.waitstatus_to_exitcode(status), True


def _live(session: Session, connection: Connection, lifeline: int) -> None:
    os.setpgid(0, 0)  # a terminal's Ctrl-C is for the caller to handle
    faulthandler.disable()
    _await_quiet()
    tie_to_parent(lifeline)
    devote_process_to_trials()
    gc.freeze()  # the caller's garbage is not ours to finalize
    # OpenMP keeps a team for each thread that has used it, and the forked thread's team did not come along.
    thread = threading.Thread(target=contextvars.copy_context().run, args=(_serve, session, connection, _torch_modes()))
    thread.start()
    thread.join()


def _await_quiet() -> None:
    """gRPC's threads start again in a fork, end its calls, and wake those that waited for them in the parent.

    That aborts the process once a new thread has taken over such a waiter's stack, so ours start afterwards.
    """
    quiet = 0
    for _ in range(_MOST_LOOKS):
        with contextlib.suppress(OSError):  # a thread has just ended
            reports = [path.read_bytes() for path in Path("/proc/self/task").glob("*/stat")]
            states = [report.rpartition(b")")[2].split()[0] for report in reports]
            quiet = quiet + 1 if sum(state != b"S" for state in states) <= 1 else 0
        if quiet == _QUIET_LOOKS:
            return
        time.sleep(_LOOK_SECONDS)


def _torch_modes() -> list[Callable[[], Any]]:
    """Make the contexts that put another thread in this one's modes."""
    if (torch := sys.modules.get("torch")) is None:
        return []
    return [
        functools.partial(torch.inference_mode, torch.is_inference_mode_enabled()),
        functools.partial(torch.set_grad_enabled, torch.is_grad_enabled()),
        functools.partial(torch.autocast, "cpu", torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")),
    ]


def _serve(session: Session, connection: Connection, modes: Sequence[Callable[[], Any]]) -> None:
    with contextlib.suppress(EOFError, ConnectionError), contextlib.ExitStack() as entered:
        for mode in modes:
            entered.enter_context(mode())
        while True:
            method, *arguments = connection.recv()
            if method == "close":
                return
            try:
                connection.send(("done", None if method == "open" else session.serve(method, *arguments)))
            except Exception as error:  # a config's bug costs one trial, whatever it raises
                connection.send(failure_of(error))
