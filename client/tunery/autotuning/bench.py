"""Tunes one call of a user's kernel with the search, timing and finalists' round of a worker."""

import dataclasses
from collections.abc import Callable, Collection
from multiprocessing.connection import Connection
from typing import Any

from tunery.autotuning import arrays
from tunery.autotuning.call import Call
from tunery.autotuning.fork import Fork
from tunery.autotuning.judge import Judge
from tunery.autotuning.session import Outputs, Session
from tunery.primitives.problem import Problem
from tunery.primitives.results import Answer, Choice, Trial
from tunery.primitives.target import Target
from tunery.workers.child import Checked, Entrant, failure_of
from tunery.workers.crowding import CrowdMeter
from tunery.workers.devices.device import Device
from tunery.workers.kernel_process import Child, KernelProcess, TrialFailed
from tunery.workers.task import Task
from tunery.workers.timing import Burst
from tunery.workers.tuner import tune

_BUILD_PATIENCE = 600.0
_MAX_ACCIDENTS = 32
_MOST_NAMED = 8


def measure(
    call: Call, task: Task, device: Device, report: Callable[[Trial], None], checkpoint: Callable[[], None]
) -> tuple[Answer, list[str]]:
    """The winner, and what to warn the user of. However it ends, the arguments hold what they held before."""
    wrong: list[Trial] = []

    def note(trial: Trial) -> None:
        if trial.status == "wrong":
            wrong.append(trial)
        report(trial)

    task = dataclasses.replace(
        task,
        # An earlier failure may have been the machine's, such as a missing compiler.
        own_trials=[trial for trial in task.own_trials if trial.samples],
        required=[call.space.choice(config) for config in call.space.required()],
        max_accidents=_MAX_ACCIDENTS,
    )
    saved = arrays.save(call.arguments)
    kind = _ForkedBench if device.hardware.device == "cpu" else _Bench  # a GPU's context does not survive a fork
    try:
        with kind(call, saved, task, device, checkpoint) as bench:
            return tune(task, bench, note, solver=call.space).answer, bench.judge.doubts + _complaints(wrong)
    finally:
        if call.reset:
            call.reset()
        arrays.restore(saved.values())


def _complaints(wrong: list[Trial]) -> list[str]:
    if not wrong:
        return []
    named = "; ".join(trial.choice.config_text for trial in wrong[:_MOST_NAMED])
    more = f"; and {len(wrong) - _MOST_NAMED} more" if len(wrong) > _MOST_NAMED else ""
    return [f"wrong, and never used: {named}{more} (for the first, {wrong[0].detail})"]


class _Bench(KernelProcess):
    """Runs the trials in the caller's own thread."""

    def __init__(
        self, call: Call, saved: dict[str, arrays.Saved], task: Task, device: Device, checkpoint: Callable[[], None]
    ) -> None:
        super().__init__(device, checkpoint)
        self._session, self._required, self._timeout = Session(call, saved, device), task.required, call.options.timeout
        self.judge = Judge(call, saved, self._run)

    def open(self, problem: Problem, target: Target) -> None:
        super().open(problem, target)
        self.judge.prepare(self._required)

    def check(self, choice: Choice, patience: float) -> Checked:
        return self.judge.check(choice)

    def time(self, entrant: Entrant, patience: float, seconds: float, best: float, keep: Collection[Entrant]) -> Burst:
        self._get_ready(entrant)
        burst: Burst = self._request(self._timeout, "time", entrant, seconds, best)
        return dataclasses.replace(burst, crowded=self._is_crowded())

    def baseline(self, beside: Choice) -> None:
        return None

    def _run(self, choice: Choice | None, shifted: Collection[str]) -> Outputs:
        self._get_ready(choice)
        outputs: Outputs = self._request(self._timeout if choice else _BUILD_PATIENCE, "run", choice, shifted)
        return outputs

    def _get_ready(self, entrant: Entrant | None) -> None:
        self.recover()
        if entrant:
            self._request(_BUILD_PATIENCE, "build", entrant)

    def _crowd_meter(self, threads: int) -> CrowdMeter:
        return CrowdMeter(lambda: 0.0, threads)

    def _request(self, patience: float, *request: Any) -> Any:
        self._checkpoint()
        try:
            return None if request[0] == "open" else self._session.serve(*request)
        except Exception as error:
            raise TrialFailed(*failure_of(error)) from None


class _ForkedBench(_Bench):
    """Runs them in a fork, so that a crash or a hang costs one trial."""

    _crowd_meter = KernelProcess._crowd_meter
    _request = KernelProcess._request

    def _spawn(self) -> tuple[Child, Connection]:
        fork = Fork(self._session)
        self._child = fork, fork.connection
        return self._child
