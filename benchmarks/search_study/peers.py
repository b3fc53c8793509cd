"""Optuna's TPE and Kernel Tuner's strategies on a recording. One that ends or is stuck starts again."""

import contextlib
import functools
import importlib.metadata
import io
import json
import math
import random
import warnings
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from search_study.recordings import Recording
from search_study.replays import Ended, Meter

_MOST_TRIALS = 400  # after which a peer counts as having arrived
_MOST_IDLE = 50  # proposals in a row that cost no trial, after which a search counts as stuck

Measure = Callable[[tuple], float]


class _Stuck(BaseException):
    pass


class Setting:
    def __init__(self, package: str, search: Callable[..., None], **options: object) -> None:
        self.package, self._search, self._options = package, search, options

    def __str__(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self._options.items()).removeprefix("strategy=")

    def trials(self, recording: Recording, seed: int) -> int:
        """A config that is not allowed is free."""
        meter, idle = Meter(recording, _MOST_TRIALS), 0

        def measure(row: tuple) -> float:
            nonlocal idle
            before = meter.trials
            time = meter.microseconds(row) if row in recording.times else math.inf
            if (idle := 0 if meter.trials > before else idle + 1) > _MOST_IDLE:
                idle = 0
                raise _Stuck
            return time

        random.seed(seed)
        np.random.seed(seed)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"), contextlib.suppress(Ended):
            while True:
                with contextlib.suppress(_Stuck), contextlib.redirect_stdout(io.StringIO()):
                    self._search(recording, measure, **self._options)
        return meter.trials


class Kept:
    """The peers are slow, so each replay is kept in a file, under the peer's version and the recording's content."""

    def __init__(self, path: Path) -> None:
        self._path, self._trials = path, json.loads(path.read_text()) if path.exists() else {}

    def trials(self, setting: Setting, recordings: list[Recording], seeds: range) -> list[list[int]]:
        return [self._on(setting, recording, seeds) for recording in recordings]

    def _on(self, setting: Setting, recording: Recording, seeds: range) -> list[int]:
        version = importlib.metadata.version(setting.package)
        known = self._trials.setdefault(f"{setting.package} {version} {setting} on {recording}", {})
        for seed in seeds:
            if str(seed) not in known:
                known[str(seed)] = setting.trials(recording, seed)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        (partial := self._path.with_suffix(".partial")).write_text(json.dumps(self._trials))
        partial.replace(self._path)
        return [known[str(seed)] for seed in seeds]


def _run_tpe(recording: Recording, measure: Measure, **options: object) -> None:
    """Numbers are ordered and names are not."""
    import optuna

    def objective(trial) -> float:
        row = tuple(
            values[trial.suggest_int(name, 0, len(values) - 1)]
            if isinstance(values[0], int)
            else trial.suggest_categorical(name, values)
            for name, values in recording.space.items()
        )
        return measure(row)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=random.getrandbits(32), **options)
    optuna.create_study(sampler=sampler).optimize(objective)


def _run_kernel_tuner(recording: Recording, measure: Measure, strategy: str, **options: object) -> None:
    """On the positions of the values, so that steps are even."""
    from kernel_tuner.interface import Options, strategy_map
    from kernel_tuner.util import TuningBudget

    def result(positions) -> dict:
        row = tuple(values[int(index)] for values, index in zip(recording.space.values(), positions, strict=True))
        return {**dict(zip(recording.space, positions, strict=True)), "time": measure(row) / 1e3}

    searchspace = _searchspace(recording)
    runner = SimpleNamespace(
        run=lambda configs, _: list(map(result, configs)),
        add_strategy_time=lambda _: None,
        dev=SimpleNamespace(max_threads=1024),
    )
    tuning = Options(
        objective=["time"],
        objective_higher_is_better=[False],
        tune_params=searchspace.tune_params,
        strategy_options=Options(max_fevals=_MOST_TRIALS, **options),
        budget=TuningBudget(),
        verbose=False,
    )
    strategy_map[strategy].tune(searchspace, runner, tuning)


@functools.cache
def _searchspace(recording: Recording):
    from kernel_tuner.searchspace import Searchspace

    def allows(positions: dict[str, int]) -> bool:
        return tuple(values[positions[name]] for name, values in recording.space.items()) in recording.times

    return Searchspace({name: list(range(len(values))) for name, values in recording.space.items()}, allows, 1024)


def _kernel_tuner(strategy: str, **options: object) -> Setting:
    return Setting("kernel_tuner", _run_kernel_tuner, strategy=strategy, **options)


# Each strategy with its defaults, and with settings that suit a short search.
SETTINGS = {
    "TPE": [
        Setting("optuna", _run_tpe, multivariate=joint, n_startup_trials=start)
        for joint, start in [(True, 10), (True, 5), (False, 10)]
    ],
    "Kernel Tuner": [
        *map(_kernel_tuner, ["greedy_mls", "mls", "greedy_ils", "ordered_greedy_mls", "simulated_annealing"]),
        *map(_kernel_tuner, ["genetic_algorithm", "diff_evo", "pso", "firefly_algorithm", "basinhopping"]),
        *map(_kernel_tuner, ["hybrid_vndx", "adaptive_tabu_greywolf", "dual_annealing", "minimize", "bayes_opt"]),
        _kernel_tuner("greedy_mls", neighbor="adjacent"),
        _kernel_tuner("greedy_ils", no_improvement=10, random_walk=0.5),
        _kernel_tuner("genetic_algorithm", popsize=8, method="uniform", mutation_chance=5),
        _kernel_tuner("diff_evo", popsize=8, popsize_times_dimensions=False),
        _kernel_tuner("pso", popsize=8),
        _kernel_tuner("dual_annealing", method="Powell"),
        _kernel_tuner("bayes_opt", method="ei"),
        _kernel_tuner("bayes_opt", popsize=8),
    ],
}
