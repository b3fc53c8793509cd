"""Compiles a GPU's candidates on the worker's other cores, while the kernel process times those that are ready.

The results travel through Triton's cache on disk. So a compiler that fails only loses its head start: the trial
compiles the config again, and says why it cannot.
"""

import contextlib
import itertools
import queue
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import Self

from tunery.native.machine import default_threads
from tunery.primitives.problem import Problem
from tunery.primitives.results import Choice
from tunery.primitives.target import Target
from tunery.workers.devices.device import Device
from tunery.workers.kernel_process import KernelProcess, TrialFailed

_MOST = 16  # a search that is asked further ahead proposes too blindly
_BYTES_EACH = 2 << 30  # a few times what one takes
_TICK = 0.2  # seconds


def compiler_count(device: Device) -> int:
    """One core is left to the kernel process."""
    if device.hardware.device not in ("cuda", "hip"):
        return 0
    return min(default_threads() - 1, device.free_bytes() // _BYTES_EACH, _MOST)


class Compilers:
    """Up to `count` processes, each started when first needed. `checkpoint` raises to abandon a wait."""

    def __init__(self, device: Device, count: int, checkpoint: Callable[[], None] = lambda: None) -> None:
        self._count, self._checkpoint, self._closed = count, checkpoint, False
        self._jobs: dict[tuple[Problem, Target, Choice], futures.Future[None]] = {}
        self._stack = contextlib.ExitStack()
        self._idle: queue.LifoQueue[KernelProcess] = queue.LifoQueue()
        for _ in range(count):
            self._idle.put(self._stack.enter_context(KernelProcess(device, self._check_open)))
        self._threads = self._stack.enter_context(futures.ThreadPoolExecutor(max(count, 1), "compile"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        self.drop()
        self._stack.close()

    def begin(self, problem: Problem, target: Target, choices: Iterable[Choice]) -> None:
        """Queues these, and returns at once."""
        for choice in choices if self._count else ():
            self._job(problem, target, choice)

    def drop(self) -> None:
        """Forgets all that was queued. What a process has begun, it finishes."""
        while self._jobs:
            self._jobs.popitem()[1].cancel()

    def when_ready(self, problem: Problem, target: Target, choices: Iterable[Choice]) -> Iterator[Choice]:
        """Gives each once it is compiled. It draws them early enough to keep every process busy."""
        if not self._count:
            yield from choices
            return
        coming, drawn = iter(choices), list[tuple[Choice, futures.Future[None]]]()
        while True:
            wanted = itertools.islice(coming, self._count + 1 - len(drawn))
            drawn += [(choice, self._job(problem, target, choice)) for choice in wanted]
            if not drawn:
                return
            while not futures.wait([job for _, job in drawn], _TICK, futures.FIRST_COMPLETED).done:
                self._checkpoint()
            yield drawn.pop(next(index for index, (_, job) in enumerate(drawn) if job.done()))[0]

    def _job(self, problem: Problem, target: Target, choice: Choice) -> futures.Future[None]:
        if (problem, target, choice) not in self._jobs:
            self._jobs[problem, target, choice] = self._threads.submit(self._compile, problem, target, choice)
        return self._jobs[problem, target, choice]

    def _compile(self, problem: Problem, target: Target, choice: Choice) -> None:
        process = self._idle.get()
        try:
            with contextlib.suppress(TrialFailed):
                process.compile(problem, target, choice)
        finally:
            self._idle.put(process)

    def _check_open(self) -> None:
        if self._closed:
            raise futures.CancelledError
