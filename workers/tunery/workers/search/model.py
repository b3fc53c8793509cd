"""A Gaussian process over one solver's configs, which predicts how much slower than the best a config is.

Most parameters of a kernel matter little for a given shape and a few matter a lot, so it learns a weight for each.
A machine's speed drifts by more than good configs differ, so an observation is the config's own time plus a drift
that it shares with those measured just before and after.
"""

from dataclasses import dataclass

import numpy as np

from tunery.workers.search.space import Floats, Grid

# Standard deviations, as shares of the time. The first two are only where learning starts.
NOISE, _DRIFT, _DISTURBED_NOISE = 0.015, 0.02, 0.12
_DRIFT_SECONDS = 0.3
_SESSION = 0.05  # how far the whole of an earlier run may be off
_LEARNING_RATE = 0.25
_PRIOR_STRENGTH = 0.5  # holds log weights near their starting values


@dataclass(frozen=True)
class Observations:
    features: Floats
    values: Floats
    disturbed: Floats  # 0 or 1
    times: Floats  # seconds; negative for an earlier run


class Model:
    def __init__(self, grid: Grid) -> None:
        self._groups, self._prior = grid.feature_groups, grid.group_weights
        self._log_scales = np.zeros(len(self._prior) + 3)  # of each group's weight, then of signal, drift and noise

    def fit(self, seen: Observations) -> Floats:
        """Conditions on `seen` and returns each observed config's value without noise and drift.

        It also takes one step towards likelier weights, which serve the next fit.
        """
        self._features = seen.features
        self._weights = (self._prior * np.exp(self._log_scales[:-3]))[self._groups]
        signal_scale, drift_scale, noise_scale = np.exp(self._log_scales[-3:])
        self._variance = float(2 * (seen.values.var() + 0.003) * signal_scale)
        signal = self._covariance(seen.features, seen.features)
        earlier = seen.times < 0
        closeness = np.exp(-np.abs(seen.times[:, None] - seen.times) / _DRIFT_SECONDS)
        drift = drift_scale * _DRIFT**2 * closeness * np.outer(~earlier, ~earlier)
        # A slow config is timed more briefly, and its exact time is of no interest.
        noise = np.diag(noise_scale * (NOISE * (1 + 3 * np.maximum(seen.values, 0))) ** 2)
        # A disturbed time is only an upper bound, so the slower it is, the less it says.
        doubt = seen.disturbed * (_DISTURBED_NOISE + 2 * np.maximum(seen.values, 0))
        fixed = _SESSION**2 * np.outer(earlier, earlier) + np.diag(doubt**2)
        self._inverse = np.linalg.inv(signal + drift + noise + fixed)
        # A plain mean would count the many configs around the leader each in full, and so flatter the unknown ones.
        self._mean = float(np.average(seen.values, weights=self._inverse.sum(axis=0)))
        self._coefficients = self._inverse @ (seen.values - self._mean)
        self._learn(signal, drift, noise)
        return self._mean + signal @ self._coefficients

    def predict(self, features: Floats) -> tuple[Floats, Floats]:
        """The mean and the variance at each row."""
        cross = self._covariance(features, self._features)
        explained = np.einsum("ij,ij->i", cross @ self._inverse, cross)
        return self._mean + cross @ self._coefficients, np.maximum(self._variance - explained, 1e-9)

    def joint_covariance(self, features: Floats) -> Floats:
        cross = self._covariance(features, self._features)
        return self._covariance(features, features) - cross @ self._inverse @ cross.T

    def _covariance(self, left: Floats, right: Floats) -> Floats:
        """Features are 0 or 1, so their weighted Manhattan distance is a matrix product."""
        distance = (left @ self._weights)[:, None] + right @ self._weights - 2 * (left * self._weights) @ right.T
        covariance: Floats = self._variance * np.exp(-distance)
        return covariance

    def _learn(self, signal: Floats, drift: Floats, noise: Floats) -> None:
        """The gradient of the log marginal likelihood, squashed so that no step is large."""
        misfit = np.outer(self._coefficients, self._coefficients) - self._inverse
        pull = misfit * signal
        by_feature = np.einsum("if,if->f", pull @ self._features - pull.sum(axis=1)[:, None], self._features)
        by_group = np.bincount(self._groups, by_feature * self._weights, len(self._prior))
        gradient = (
            np.append(by_group, [np.vdot(misfit, part) / 2 for part in (signal, drift, noise)])
            - _PRIOR_STRENGTH * self._log_scales
        )
        self._log_scales += _LEARNING_RATE * gradient / (1 + np.abs(gradient))
