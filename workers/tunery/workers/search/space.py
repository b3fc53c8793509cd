"""A solver's configs as points on a grid, and as the features that the model compares."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunery.native.solver import Solver
from tunery.primitives.problem import Problem
from tunery.primitives.results import Choice, Config, Value
from tunery.primitives.target import Target

Point = tuple[int, ...]  # the index of each parameter's value
Floats = NDArray[np.float64]

_SMALL_SPACE = 256  # it is cheaper to list than to sample
_STRANGERS = 128


class Grid:
    """The space of one solver for one problem.

    Each parameter gives two groups of binary features: one counts the steps between two values, and one says only
    whether they differ. The model learns which of them matters, since block sizes act smoothly and divisors do not.
    """

    def __init__(self, solver: Solver[Any], problem: Problem, target: Target) -> None:
        self.solver, self._problem, self._target = solver, problem, target
        self.values = {name: list(values) for name, values in solver.space(problem, target).items()}
        self._sizes = np.array([len(values) for values in self.values.values()], dtype=np.int64)
        self.size = math.prod(map(len, self.values.values()))
        self._tables = [np.hstack([np.tri(size, size - 1, -1), np.eye(size)]) for size in self._sizes.tolist()]
        groups = [[2 * index] * (size - 1) + [2 * index + 1] * size for index, size in enumerate(self._sizes)]
        self.feature_groups = np.array(list(itertools.chain(*groups)), dtype=np.int64)
        steps = np.eye(len(self._sizes), dtype=np.int64)[self._sizes > 1]
        self._diagonals = [one + other for one, other in itertools.combinations([*steps, *-steps], 2)]
        self.group_weights = np.array([weight for values in self.values.values() for weight in _weights(values)])

    def point(self, config: Config) -> Point:
        return tuple(values.index(config[name]) for name, values in self.values.items())

    def choice(self, point: Point) -> Choice:
        return self.solver.choice(self._config(point))

    def contains(self, config: Config) -> bool:
        """What the solver's `validate` says, without listing the space again for each of thousands of trials."""
        listed = config.keys() == self.values.keys() and all(config[name] in self.values[name] for name in config)
        return listed and self.allows(self.point(config))

    def allows(self, point: Point) -> bool:
        return self.solver.conflict(self._problem, self._target, self._config(point)) is None

    def features(self, points: Sequence[Point]) -> Floats:
        indices = np.array(points, dtype=np.int64).reshape(len(points), len(self._tables))
        columns = [table[column] for table, column in zip(self._tables, indices.T, strict=True)]
        return np.hstack([np.empty((len(points), 0)), *columns])

    def around(self, leaders: Sequence[Point], random: np.random.Generator) -> list[Point]:
        """Points worth a look: a leader with one change, or with a step in two parameters, and some from anywhere."""
        if self.size <= _SMALL_SPACE:
            return list(itertools.product(*map(range, self._sizes)))
        # The best tiles and blocks often lie on a ridge, where one size must grow as another shrinks.
        stepped = (np.clip(np.add(leader, self._diagonals), 0, self._sizes - 1).tolist() for leader in leaders)
        return [*self.neighbours(leaders), *map(tuple, itertools.chain(*stepped)), *self.sample(_STRANGERS, random)]

    def neighbours(self, points: Sequence[Point]) -> list[Point]:
        """Those that differ from one of them in one parameter at most."""
        return [
            (*point[:axis], index, *point[axis + 1 :])
            for point in points
            for axis, size in enumerate(self._sizes)
            for index in range(size)
        ]

    def sample(self, count: int, random: np.random.Generator) -> list[Point]:
        return list(map(tuple, random.integers(self._sizes, size=(count, len(self._sizes))).tolist()))

    def _config(self, point: Point) -> Config:
        return {name: values[index] for (name, values), index in zip(self.values.items(), point, strict=True)}


def _weights(values: Sequence[Value]) -> tuple[float, float]:
    """The distance that one step makes, and half of what any change makes, before anything is measured."""
    along, apart = (0.2, 0.03) if all(isinstance(value, int) for value in values) else (0.07, 0.07)
    return along / max(len(values) - 1, 1), apart
