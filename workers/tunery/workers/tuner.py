"""Tunes one task: the likely configs first, then a search, then the finalists' round."""

import contextlib
import itertools
import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tunery.native.registry import default_choice, solvers_for
from tunery.native.solver import Solver
from tunery.primitives.errors import Error, InvalidConfig
from tunery.primitives.results import Answer, Choice, Trial
from tunery.workers.compilers import Compilers
from tunery.workers.finals import Result, Standard, count_entrants, run_finals
from tunery.workers.kernel_process import KernelProcess
from tunery.workers.race import spread
from tunery.workers.search.bayesian import BayesianSearch
from tunery.workers.search.space import Grid
from tunery.workers.search.strategy import Reading, StrategyFactory
from tunery.workers.task import Task
from tunery.workers.timing import Burst
from tunery.workers.trials import Trials

_FINALS_SHARE = 0.25
_MAX_FINALS_SECONDS = 3.0
_TRIAL_SECONDS = 0.0006
_HINTS = 4  # from similar problems, and as many from other machines
_FEW_CONFIGS = 8  # a solver with no more has each one checked
_UNCHECKED_LEAD = 1.15  # a config that leads the checked ones by more is checked before it steers the search
_RETRY_SHARE = 0.5  # of the time so far, for timing disturbed trials again
_MAX_SPOILT_SHARE = 0.25  # of the configs tried, that may have only disturbed times


@dataclass(frozen=True)
class Outcome:
    answer: Answer
    incumbent: Burst | None  # the previous winner's times in the same round


def tune(
    task: Task,
    process: KernelProcess,
    report: Callable[[Trial], None],
    strategy: StrategyFactory = BayesianSearch,
    solver: Solver[Any] | None = None,
    compilers: Compilers | None = None,
) -> Outcome:
    """Reports each trial as it ends. Raises Error if the task cannot be done on a machine like this.

    A `solver` takes the place of the registered ones.
    """
    if solver:
        solvers, default = [solver], solver.choice(solver.default(task.problem, task.target))
    else:
        solvers = solvers_for(task.problem, task.target, task.solvers)
        default = default_choice(task.problem, task.target, task.solvers)
    compilers = compilers or Compilers(process.device, 0)
    try:
        compilers.begin(task.problem, task.target, _likely(task, solvers))  # while the data are made
        process.open(task.problem, task.target)
        return _Tuner(task, process, report, strategy, solvers, default).run(compilers)
    finally:
        compilers.drop()
        process.close()


def _likely(task: Task, solvers: Sequence[Solver[Any]]) -> Iterator[Choice]:
    """By turns: what won on similar problems, what was fast on other machines, and each solver's starts."""
    hints = [*task.other_trials, *(trial for trial in task.own_trials if trial.disturbed)]
    elsewhere = sorted((t for t in hints if t.status in ("correct", "unchecked") and t.samples), key=_time)
    previous = [task.incumbent] if task.incumbent else []
    sources = [
        _adapted(task, solvers, [*previous, *task.similar[:_HINTS]]),
        _adapted(task, solvers, list(dict.fromkeys(trial.choice for trial in elsewhere))[:_HINTS]),
        *([solver.choice(config) for config in solver.starts(task.problem, task.target)] for solver in solvers),
    ]
    tried = {trial.choice for trial in task.own_trials if not trial.disturbed}
    choices = dict.fromkeys(itertools.chain.from_iterable(itertools.zip_longest(*sources)))
    yield from (choice for choice in choices if choice and choice not in tried)


def _adapted(task: Task, solvers: Sequence[Solver[Any]], choices: Iterable[Choice]) -> list[Choice]:
    by_id, adapted = {solver.id: solver for solver in solvers}, []
    for choice in choices:
        if solver := by_id.get(choice.solver):
            with contextlib.suppress(InvalidConfig):
                adapted.append(solver.choice(solver.adapt(task.problem, task.target, choice.config)))
    return adapted


class _Tuner:
    def __init__(
        self,
        task: Task,
        process: KernelProcess,
        report: Callable[[Trial], None],
        strategy: StrategyFactory,
        solvers: Iterable[Solver[Any]],
        default: Choice,
    ) -> None:
        self._task, self._process, self._default = task, process, default
        self._grids = {solver.id: Grid(solver, task.problem, task.target) for solver in solvers}
        self._search = strategy(list(self._grids.values()))
        self._trials = Trials(task, process, report)
        self._times: dict[Choice, float] = {}
        self._timed_freely: set[Choice] = set()  # at least once without being held up
        self._best = self._best_checked = math.inf
        self._retry_seconds = 0.0

    def run(self, compilers: Compilers) -> Outcome:
        task, trials = self._task, self._trials
        incumbent = self._valid(task.incumbent) if task.incumbent else None
        self._recall(trial for trial in task.own_trials if not trial.disturbed)
        for choice in filter(None, (incumbent, self._default, *task.required)):
            if choice not in self._times and choice not in trials.failed:
                self._try(choice)
        finals_seconds = min(_FINALS_SHARE * task.seconds, _MAX_FINALS_SECONDS)
        proposals = compilers.when_ready(task.problem, task.target, self._proposals())
        while trials.elapsed < task.seconds - finals_seconds or not self._times:
            if (proposal := next(proposals, None)) is None:
                break
            if proposal not in trials.failed and trials.accidents[proposal.solver] < task.max_accidents:
                self._try(proposal)
        compilers.drop()
        weights = task.problem.inputs.get("weights")
        entrants = count_entrants(finals_seconds, self._best, weights.nbytes if weights else 0)
        standard = Standard(self._default, incumbent, self._layouts, favours_default=task.problem.has_solvers)
        result = run_finals(trials, self._search.ranking(), standard, entrants, finals_seconds)
        if result is None:
            first = next(iter(trials.failed.values()))
            raise Error(f"no config gave a correct result; {first.choice}: {first.status}, {first.detail}")
        return Outcome(self._answer(result), result.times.get(incumbent) if incumbent else None)

    def _recall(self, known: Iterable[Trial]) -> None:
        """An earlier verdict of `correct` is not carried over: the winner is checked again."""
        for trial in known:
            if self._valid(trial.choice) != trial.choice or trial.choice in self._trials.failed:
                continue
            if trial.status in ("wrong", "invalid", "failed_to_compile"):
                self._trials.failed[trial.choice] = trial
                self._trials.suspects |= {trial.choice.solver} if trial.status == "wrong" else set()
            if trial.status not in ("correct", "unchecked"):
                self._forget(trial.choice)
            elif trial.samples:
                self._note(trial.choice, Reading(statistics.median(trial.samples), -1.0))

    def _proposals(self) -> Iterator[Choice]:
        likely = _likely(self._task, [grid.solver for grid in self._grids.values()])
        yield from (choice for choice in likely if choice not in self._times)
        yield from iter(self._search.ask, None)

    def _try(self, choice: Choice) -> None:
        trials = self._trials
        burst = self._time(choice) if not self._must_check_first(choice) or trials.check(choice) else None
        if burst and burst.microseconds * _UNCHECKED_LEAD < self._best_checked and not trials.check(choice):
            burst = None
        if burst is None:
            self._forget(choice)
            if trials.accidents[choice.solver] >= self._task.max_accidents:
                self._search.abandon(choice.solver)
            return
        if choice not in self._times or (burst.calm and choice not in self._timed_freely):
            trials.record(choice, burst)
        microseconds = min(burst.samples) if burst.disturbed else burst.microseconds
        self._note(choice, Reading(microseconds, trials.elapsed, burst.disturbed))
        if choice in trials.passed:
            self._best_checked = min(self._best_checked, microseconds)

    def _must_check_first(self, choice: Choice) -> bool:
        proven = self._task.problem.has_solvers and any(each.solver == choice.solver for each in self._trials.passed)
        return not proven or choice.solver in self._trials.suspects or self._grids[choice.solver].size <= _FEW_CONFIGS

    def _time(self, choice: Choice) -> Burst | None:
        trials = self._trials
        burst = trials.time(choice, _TRIAL_SECONDS, self._best, keep=[choice])
        while burst and burst.disturbed and self._retry_seconds < _RETRY_SHARE * trials.elapsed:
            if trials.elapsed > self._task.seconds * (1 - _FINALS_SHARE):
                break
            start = trials.elapsed
            burst = trials.time(choice, _TRIAL_SECONDS, self._best, keep=[choice])
            self._retry_seconds += trials.elapsed - start
        return burst

    def _note(self, choice: Choice, reading: Reading) -> None:
        self._search.tell(choice, reading)
        self._times[choice] = reading.microseconds
        if not reading.disturbed:
            self._timed_freely.add(choice)
        self._best = min(self._best, reading.microseconds)

    def _forget(self, choice: Choice) -> None:
        self._search.tell(choice, None)
        if self._times.pop(choice, None) is not None:
            self._best = min(self._times.values(), default=math.inf)

    def _valid(self, choice: Choice) -> Choice | None:
        """The same config under this build's revision of its solver, if it is still valid."""
        grid = self._grids.get(choice.solver)
        return grid.solver.choice(choice.config) if grid and grid.contains(choice.config) else None

    def _layouts(self, choice: Choice) -> Mapping[str, str]:
        return dict(self._grids[choice.solver].solver.layouts(self._task.problem, choice.config))

    def _answer(self, result: Result) -> Answer:
        problem, winner = self._task.problem, result.winner
        timing, checked, default = result.times[winner], self._trials.passed[winner], result.times.get(self._default)
        peaks = self._process.peaks(self._task.target.threads) if problem.flops else {}
        spoilt_search = len(self._times.keys() - self._timed_freely) > _MAX_SPOILT_SHARE * len(self._times)
        return Answer(
            problem,
            self._task.target,
            "exact",
            winner.solver,
            winner.revision,
            winner.config,
            self._layouts(winner),
            microseconds=timing.microseconds,
            spread=spread(timing.samples),
            error=checked.error,
            default_microseconds=default.microseconds if default else None,
            baseline=result.baseline,
            baseline_microseconds=result.baseline_microseconds,
            peak_gflops=peaks.get(problem.main_type),
            scratch_bytes=checked.scratch_bytes,
            disturbed=timing.disturbed or spoilt_search or not result.conclusive,
        )


def _time(trial: Trial) -> float:
    return statistics.median(trial.samples)
