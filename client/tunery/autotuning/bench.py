"""Tunes one call of a user's kernel with the search, timing and finalists' round of a worker."""

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Collection
from multiprocessing.connection import Connection
from typing import Any

from tunery.autotuning import arrays
from tunery.autotuning.call import Call
from tunery.autotuning.fork import Fork
from tunery.autotuning.judge import Judge
from tunery.autotuning.session import Outputs, Session
from tunery.autotuning.stream import Hung
from tunery.autotuning.suspects import Suspects
from tunery.client.errors import TuningFailed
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
_MOST_FALSE_STARTS, _START_PATIENCE = 8, 10.0
# The details of trials that are never repeated start with these.
_FAULT, _DEATH = "it faulted the device", "it was running when two processes died"


class DeviceLost(TuningFailed):
    """A new process can go on, and passes over the config of `trial`. None if the reference was at fault."""

    def __init__(self, call: Call, choice: Choice | None, status: str, detail: str) -> None:
        culprit = choice.config_text if choice else "the reference"
        super().__init__(f"cannot tune {call}: this process lost its device to {culprit}: {detail}")
        self.trial = choice and Trial(choice, status, detail=detail)


def measure(
    call: Call, task: Task, device: Device, report: Callable[[Trial], None], checkpoint: Callable[[], None]
) -> tuple[Answer, list[str]]:
    """The winner, and what to warn the user of. Unless the device is lost, the arguments hold what they held before."""
    wrong: list[Trial] = []

    def note(trial: Trial) -> None:
        if trial.status == "wrong":
            wrong.append(trial)
        report(trial)

    saved = arrays.save(call.arguments)
    kind = _ForkedBench if device.hardware.device == "cpu" else _Bench  # a GPU's context does not survive a fork
    with Suspects(task) as suspects, contextlib.ExitStack() as afterwards:
        endings = _FAULT, _DEATH, _hang(call)
        fatal = [trial for trial in (*task.own_trials, *task.other_trials) if trial.detail.startswith(endings)]
        fatal += [Trial(call.space.choice(config), "crashed", detail=_DEATH) for config in suspects.convicted()]
        barred = {trial.choice for trial in fatal}
        task = dataclasses.replace(
            task,
            # An earlier failure may have been the machine's, such as a missing compiler.
            own_trials=[trial for trial in task.own_trials if trial.samples and trial.choice not in barred],
            required=[call.space.choice(config) for config in call.space.required()],
            max_accidents=_MAX_ACCIDENTS,
        )
        afterwards.callback(arrays.restore, saved.values())
        if call.reset:
            afterwards.callback(call.reset)
        try:
            with kind(call, saved, task, fatal, suspects, device, checkpoint) as bench:
                answer = tune(task, bench, note, solver=call.space).answer
                return answer, bench.judge.doubts + _complaints("wrong", wrong) + _complaints("fatal", fatal)
        except DeviceLost as lost:
            afterwards.pop_all()
            suspects.accuse()  # for when there is no server to keep the trial
            if lost.trial:
                report(lost.trial)
            raise


def _hang(call: Call) -> str:
    """With the timeout, so that another one gives the config another chance."""
    return f"it kept the device busy for over {call.options.timeout:g} s"


def _complaints(verdict: str, trials: list[Trial]) -> list[str]:
    if not trials:
        return []
    configs = list(dict.fromkeys(trial.choice.config_text for trial in trials))
    more = f"; and {len(configs) - _MOST_NAMED} more" if len(configs) > _MOST_NAMED else ""
    return [f"{verdict}, and never used: {'; '.join(configs[:_MOST_NAMED])}{more} (for the first, {trials[0].detail})"]


def _outside_autograd() -> contextlib.AbstractContextManager[object]:
    """Each write in place would otherwise stay in the history of the caller's tensor, and change its gradients."""
    return sys.modules["torch"].no_grad() if "torch" in sys.modules else contextlib.nullcontext()


class _Bench(KernelProcess):
    """Runs the trials in the caller's own thread."""

    def __init__(
        self,
        call: Call,
        saved: dict[str, arrays.Saved],
        task: Task,
        fatal: list[Trial],
        suspects: Suspects,
        device: Device,
        checkpoint: Callable[[], None],
    ) -> None:
        super().__init__(device, checkpoint)
        self._session, self._required, self._timeout = Session(call, saved, device), task.required, call.options.timeout
        self._call, self._suspects = call, suspects
        self.judge = Judge(call, saved, self._run, fatal)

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
        if request[0] == "open":
            return None
        self._suspects.note(request[1])
        try:
            with _outside_autograd():
                return self._session.serve(*request)
        except Hung:
            raise DeviceLost(self._call, request[1], "timed_out", _hang(self._call)) from None
        except Exception as error:
            status, detail = failure_of(error)
            if self._session.has_lost_device():
                raise DeviceLost(self._call, request[1], "crashed", f"{_FAULT}: {detail}") from None
            raise TrialFailed(status, detail) from None


class _ForkedBench(_Bench):
    """Runs them in a fork, so that a crash or a hang costs one trial."""

    _crowd_meter = KernelProcess._crowd_meter
    _request = KernelProcess._request

    def _prepare(self, *request: object) -> Any:
        """Another library's threads may end or block a fork as it starts, which is no config's fault."""
        for _ in range(_MOST_FALSE_STARTS):
            with contextlib.suppress(TrialFailed):
                return self._request(_START_PATIENCE, *request)
        return super()._prepare(*request)

    def _spawn(self) -> tuple[Child, Connection]:
        fork = Fork(self._session)
        self._child = fork, fork.connection
        return self._child
