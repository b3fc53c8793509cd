"""Runs one task's trials: remembers what was checked and what failed, reports it, and keeps the task's clock."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator

from tunery.primitives.results import Choice, Trial
from tunery.workers.child import Checked, Entrant
from tunery.workers.kernel_process import KernelProcess, TrialFailed
from tunery.workers.task import Task
from tunery.workers.timing import Burst

_LEAST_PATIENCE = 5.0  # seconds before a request counts as hung
_SLOWEST_FLOPS, _SLOWEST_BYTES = 1e9, 2e7  # a second, for a poor config and for the float64 reference


class Trials:
    def __init__(self, task: Task, process: KernelProcess, report: Callable[[Trial], None]) -> None:
        self.device, self._process, self._report = process.device, process, report
        self.passed: dict[Choice, Checked] = {}
        self.failed: dict[Choice, Trial] = {}
        self.fastest: dict[Entrant, float] = {}  # each one's best burst, in microseconds
        self.suspects: set[str] = set()  # solvers that have given a wrong result
        self.accidents: Counter[str] = Counter()  # crashes and hangs, by solver
        self._patience = _LEAST_PATIENCE + task.problem.flops / _SLOWEST_FLOPS + task.problem.nbytes / _SLOWEST_BYTES
        self._patience += process.device.compile_seconds
        self._start, self._free_checking = time.perf_counter(), task.seconds

    @property
    def elapsed(self) -> float:
        """Seconds of the budget that are spent. Checks, within reason, and recovering from accidents are free."""
        return time.perf_counter() - self._start

    @contextlib.contextmanager
    def off_the_clock(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._start += time.perf_counter() - start

    def check(self, choice: Choice) -> bool:
        """Compares the config's output with the reference, once. A failure is reported at once."""
        if choice not in self.passed and choice not in self.failed:
            start = time.perf_counter()
            with self._blaming(choice):
                checked = self._process.check(choice, self._patience)
                if checked.correct:
                    self.passed[choice] = checked
                else:
                    self.suspects.add(choice.solver)
                    self._fail(Trial(choice, "wrong", error=checked.error, detail=checked.detail))
                refund = min(time.perf_counter() - start, self._free_checking)
                self._start, self._free_checking = self._start + refund, self._free_checking - refund
        return choice not in self.failed

    def time(
        self, entrant: Entrant, seconds: float, best: float = math.inf, keep: Collection[Entrant] = ()
    ) -> Burst | None:
        """None if the entrant fails, which is reported at once. A time is the caller's to `record`."""
        with self._blaming(entrant):
            burst = self._process.time(entrant, self._patience, seconds, best, keep)
            self.fastest[entrant] = min(burst.microseconds, self.fastest.get(entrant, math.inf))
            return burst
        return None

    def baseline(self, beside: Choice) -> tuple[str, list[str]] | None:
        with self.off_the_clock(), self._blaming("baseline"):
            return self._process.baseline(beside)
        return None

    def record(self, choice: Choice, burst: Burst, finalist: bool = False) -> None:
        checked = self.passed.get(choice)
        status, error = ("correct", checked.error) if checked else ("unchecked", None)
        self._report(Trial(choice, status, burst.samples, error, finalist=finalist, disturbed=not burst.calm))

    @contextlib.contextmanager
    def _blaming(self, entrant: Entrant) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        except TrialFailed as failure:
            if isinstance(entrant, Choice):
                self._fail(Trial(entrant, failure.status, detail=failure.detail))
            if failure.status in ("crashed", "timed_out"):
                if isinstance(entrant, Choice):
                    self.accidents[entrant.solver] += 1
                self._process.recover()
                self._start += time.perf_counter() - start

    def _fail(self, trial: Trial) -> None:
        self.passed.pop(trial.choice, None)
        self.failed[trial.choice] = trial
        self._report(trial)
