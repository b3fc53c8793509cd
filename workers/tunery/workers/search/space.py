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
_MUTANTS = 160
_STRANGERS = 40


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
        steps = np.eye(len(self._sizes), dtype=np.int64)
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
        """Points worth a look: one change to the best leaders, several changes to any, and a few from anywhere."""
        if self.size <= _SMALL_SPACE:
            return list(itertools.product(*map(range, self._sizes)))
        if not leaders:
            return self.sample(_STRANGERS, random)
        neighbours = [
            (*leader[:axis], index, *leader[axis + 1 :])
            for leader in leaders[:3]
            for axis, size in enumerate(self._sizes)
            for index in range(size)
        ]
        diagonals = np.clip(np.add(leaders[0], self._diagonals), 0, self._sizes - 1)
        shape = (_MUTANTS, len(self._sizes))
        parents, partners = np.array(leaders)[(random.random((2, _MUTANTS)) ** 2 * len(leaders)).astype(int)]
        crossed = np.where(random.random(shape) < 0.25, partners, parents)
        stepped = np.clip(crossed + random.choice([-1, 1], shape), 0, self._sizes - 1)
        changed = np.where(random.random(shape) < 0.5, stepped, random.integers(self._sizes, size=shape))
        mutants = np.where(random.random(shape) < 2.5 / np.count_nonzero(self._sizes > 1), changed, crossed)
        return [*neighbours, *map(tuple, np.vstack([diagonals, mutants]).tolist()), *self.sample(_STRANGERS, random)]

    def sample(self, count: int, random: np.random.Generator) -> list[Point]:
        return list(map(tuple, random.integers(self._sizes, size=(count, len(self._sizes))).tolist()))

    def _config(self, point: Point) -> Config:
        return {name: values[index] for (name, values), index in zip(self.values.items(), point, strict=True)}


def _weights(values: Sequence[Value]) -> tuple[float, float]:
    """The distance that one step makes, and half of what any change makes, before anything is measured."""
    along, apart = (0.35, 0.03) if all(isinstance(value, int) for value in values) else (0.1, 0.1)
    return along / max(len(values) - 1, 1), apart
