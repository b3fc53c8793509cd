"""Proposes the configs with the greatest expected gain, under one model for each solver.

A trial can take a millisecond, so the models are fitted once per batch, on a bounded number of observations, and
batches are long enough to keep that to about a tenth of the time.
"""

import itertools
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tunery.primitives.results import Choice
from tunery.workers.search.model import NOISE, Model, Observations
from tunery.workers.search.space import Floats, Grid, Point
from tunery.workers.search.strategy import Reading

_MAX_OBSERVATIONS = 256
_LEADERS = 3
_SHORTLIST = 48
_MAX_BATCH = 24
_KNEE = 0.15  # beyond this loss, the model is told little about how bad a config is
_UNKNOWN = 0.25  # the loss, and its deviation, to expect of a solver that has no time yet
# Batches take turns to count only gains beyond these, or the search would polish one local optimum for ever.
_AMBITIONS = (0.0, 0.15, 0.04, 0.15)
_FIRST_RETIMING, _RETIME_EVERY = 30, 10
_SCANS = 4096  # random points to try before calling a space exhausted


@dataclass
class _Shortlist:
    """The most promising untried points of one solver, with the model's joint belief about them."""

    points: list[Point]
    mean: Floats
    covariance: Floats

    def gains(self, best: float) -> Floats:
        return _expected_gain(best, self.mean, np.maximum(self.covariance.diagonal(), 1e-12))

    def take(self, index: int) -> Point:
        """Assumes that the point turns out as predicted, so that its look-alikes lose their appeal."""
        column = self.covariance[index].copy()
        self.covariance -= np.outer(column, column) / (column[index] + NOISE**2)
        self.mean[index] = 1e3
        return self.points[index]


class _Branch:
    """The search within one solver."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.model = grid, Model(grid)
        self.readings: list[tuple[Point, Reading]] = []
        self.closed: set[Point] = set()  # tried, asked for or in conflict
        self.estimates: dict[Point, float] = {}  # best first
        self.open = True
        self._fitted = (0, 0.0)

    def fit(self, fastest: float) -> None:
        if self._fitted == (len(self.readings), fastest):
            return
        self._fitted, self.estimates = (len(self.readings), fastest), {}
        if not self.readings:
            return
        points, readings = zip(*self._informative(), strict=True)
        loss = np.log([reading.microseconds / fastest for reading in readings])
        values = np.where(loss > 0, _KNEE * np.log1p(np.abs(loss) / _KNEE), loss)
        disturbed = np.array([reading.disturbed for reading in readings], dtype=float)
        times = np.array([reading.at for reading in readings])
        estimates = self.model.fit(Observations(self.grid.features(points), values, disturbed, times))
        self.estimates = {points[index]: float(estimates[index]) for index in np.argsort(estimates)}

    def shortlist(self, best: float, random: np.random.Generator) -> _Shortlist | None:
        nearby = self.grid.around(list(self.estimates)[:_LEADERS], random)
        points = self._promising(nearby, best) or self._promising(self.grid.sample(_SCANS, random), best)
        if not points:
            self.open = False
            return None
        if not self.estimates:  # all that were tried have failed
            return _Shortlist(points[:1], np.array([_UNKNOWN]), np.array([[_UNKNOWN**2]]))
        points = self._promising([*points, *self.grid.neighbours(points[:_LEADERS])], best)
        features = self.grid.features(points)
        return _Shortlist(points, self.model.predict(features)[0], self.model.joint_covariance(features))

    def _promising(self, candidates: list[Point], best: float) -> list[Point]:
        points = [point for point in dict.fromkeys(candidates) if point not in self.closed]
        if points and self.estimates:
            gains = _expected_gain(best, *self.model.predict(self.grid.features(points)))
            points = [points[index] for index in np.argsort(-gains).tolist()]
        allowed: list[Point] = []
        for point in points:
            if len(allowed) == _SHORTLIST:
                break
            if self.grid.allows(point):
                allowed.append(point)
            else:
                self.closed.add(point)
        return allowed

    def _informative(self) -> list[tuple[Point, Reading]]:
        """The fastest, the newest, and an even sample of the rest to remember where not to look."""
        if len(self.readings) <= _MAX_OBSERVATIONS:
            return self.readings
        quarter = _MAX_OBSERVATIONS // 4
        older = sorted(self.readings[:-quarter], key=lambda entry: entry[1].microseconds)
        rest = np.linspace(2 * quarter, len(older) - 1, quarter).astype(int)
        return [*older[: 2 * quarter], *(older[index] for index in rest), *self.readings[-quarter:]]


class BayesianSearch:
    def __init__(self, grids: Sequence[Grid], seed: int | None = None) -> None:
        self._branches = {grid.solver.id: _Branch(grid) for grid in grids}
        self._random = np.random.default_rng(seed)
        self._queue: deque[Choice] = deque()
        self._fastest = math.inf
        self._ambitions = itertools.cycle(_AMBITIONS)
        self._clock, self._count, self._retime_at = 0.0, 0, _FIRST_RETIMING

    def ask(self) -> Choice | None:
        if not self._queue:
            self._plan_batch()
        if not self._queue:
            return None
        choice = self._queue.popleft()
        branch = self._branches[choice.solver]
        branch.closed.add(branch.grid.point(choice.config))
        return choice

    def tell(self, choice: Choice, reading: Reading | None) -> None:
        branch = self._branches[choice.solver]
        point = branch.grid.point(choice.config)
        branch.closed.add(point)
        if reading is None:
            branch.readings = [entry for entry in branch.readings if entry[0] != point]
            times = (entry[1].microseconds for other in self._branches.values() for entry in other.readings)
            self._fastest = min(times, default=math.inf)
            self._queue.clear()
            return
        branch.readings.append((point, reading))
        self._fastest = min(self._fastest, reading.microseconds)
        if reading.at >= 0:
            self._clock, self._count = reading.at, self._count + 1

    def abandon(self, solver: str) -> None:
        self._branches[solver].open = False
        self._queue.clear()

    def ranking(self) -> list[Choice]:
        return [branch.grid.choice(point) for _, branch, point in self._ranked()]

    def _ranked(self) -> list[tuple[float, _Branch, Point]]:
        for branch in self._branches.values():
            branch.fit(self._fastest)
        entries = [
            (estimate, branch, point)
            for branch in self._branches.values()
            for point, estimate in branch.estimates.items()
        ]
        return sorted(entries, key=lambda entry: entry[0])

    def _plan_batch(self) -> None:
        ranked = self._ranked()
        best = (ranked[0][0] if ranked else 0.0) - next(self._ambitions)
        shortlists = [
            (branch, shortlist)
            for branch in self._branches.values()
            if branch.open and (shortlist := branch.shortlist(best, self._random))
        ]
        for _ in range(min(self._batch_size(), sum(len(shortlist.points) for _, shortlist in shortlists))):
            gains = [shortlist.gains(best) for _, shortlist in shortlists]
            chosen = max(range(len(gains)), key=lambda index: gains[index].max())
            branch, shortlist = shortlists[chosen]
            self._queue.append(branch.grid.choice(shortlist.take(int(gains[chosen].argmax()))))
        if self._queue and ranked and self._count >= self._retime_at:
            # Timing the leader again exposes a lucky reading, and tells the model how the machine has drifted.
            self._retime_at = self._count + _RETIME_EVERY
            self._queue.appendleft(ranked[0][1].grid.choice(ranked[0][2]))

    def _batch_size(self) -> int:
        observations = sum(min(len(branch.readings), _MAX_OBSERVATIONS) for branch in self._branches.values())
        planning_seconds = 2e-3 * len(self._branches) + 2.5e-5 * observations
        trial_seconds = max(self._clock / max(self._count, 1), 1e-4)
        return max(1, min(round(8 * planning_seconds / trial_seconds), 1 + self._count // 6, _MAX_BATCH))


def _expected_gain(best: float, mean: Floats, variance: Floats) -> Floats:
    """The logarithm of the expected improvement, by a softplus that is close to the normal's and never underflows."""
    deviation = np.sqrt(variance)
    score = 1.75 * (best - mean) / deviation
    gain: Floats = np.log(deviation) + np.where(score < -20, score, np.log(np.logaddexp(0, np.maximum(score, -20))))
    return gain
