"""Other searches in the place of tunery's. They get the same starting configs, timing and finalists' round."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna

from tunery.primitives.results import Choice
from tunery.workers.search.space import Grid, Point
from tunery.workers.search.strategy import Reading

_DRAWS = 2000  # without a new valid config, after which a space counts as exhausted


class RandomSearch:
    """Draws a solver and then a config of it, each uniformly, and never the same one twice."""

    def __init__(self, grids: Sequence[Grid]) -> None:
        self._grids = {grid.solver.id: grid for grid in grids}
        self._open = list(self._grids)
        self._times: dict[Choice, float | None] = {}
        self._random = np.random.default_rng()

    def ask(self) -> Choice | None:
        for _ in range(_DRAWS if self._open else 0):
            grid = self._grids[self._open[self._random.integers(len(self._open))]]
            (point,) = grid.sample(1, self._random)
            if grid.allows(point) and grid.choice(point) not in self._times:
                return grid.choice(point)
        return None

    def tell(self, choice: Choice, reading: Reading | None) -> None:
        self._times[choice] = reading.microseconds if reading else None

    def abandon(self, solver: str) -> None:
        self._open = [other for other in self._open if other != solver]

    def ranking(self) -> list[Choice]:
        timed = {choice: time for choice, time in self._times.items() if time is not None}
        return sorted(timed, key=timed.__getitem__)


class TreeParzenSearch(RandomSearch):
    """Optuna's TPE with its default settings. Numbers are ordered, names are not, and conflicts are pruned."""

    def __init__(self, grids: Sequence[Grid]) -> None:
        super().__init__(grids)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(sampler=optuna.samplers.TPESampler())
        self._asked: dict[Choice, Any] = {}

    def ask(self) -> Choice | None:
        for _ in range(20):
            trial, grid, point = self._draw()
            choice = grid.choice(point)
            if grid.solver.id not in self._open or not grid.allows(point):
                self._study.tell(trial, state=optuna.trial.TrialState.PRUNED)
            elif choice in self._times:
                self._finish(trial, self._times[choice])
            else:
                self._asked[choice] = trial
                return choice
        return super().ask()

    def tell(self, choice: Choice, reading: Reading | None) -> None:
        super().tell(choice, reading)
        if choice not in self._asked:
            point = self._grids[choice.solver].point(choice.config)
            indices = zip(self._grids[choice.solver].values, point, strict=True)
            self._study.enqueue_trial({"solver": choice.solver} | {f"{choice.solver}.{n}": i for n, i in indices})
            self._asked[choice] = self._draw()[0]
        self._finish(self._asked.pop(choice), self._times[choice])

    def _draw(self) -> tuple[Any, Grid, Point]:
        trial = self._study.ask()
        grid = self._grids[trial.suggest_categorical("solver", list(self._grids))]
        point = tuple(
            trial.suggest_int(f"{grid.solver.id}.{name}", 0, len(values) - 1)
            if isinstance(values[0], int)
            else trial.suggest_categorical(f"{grid.solver.id}.{name}", range(len(values)))
            for name, values in grid.values.items()
        )
        return trial, grid, point

    def _finish(self, trial: Any, microseconds: float | None) -> None:
        self._study.tell(trial, microseconds, None if microseconds else optuna.trial.TrialState.PRUNED)
