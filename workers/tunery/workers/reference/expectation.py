"""What one output may hold, and the comparison with what it does hold."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunery.primitives.dtypes import FLOAT_TYPES, NUMPY_TYPES
from tunery.workers.reference.arithmetic import stored
from tunery.workers.reference.ball import UNDERFLOW, UNIT, Ball


class Expectation:
    """Every element lies between `least` and `most`; with a `typical` ball, the errors also have no larger a norm.

    Storing is monotonic, so storing both ends of the ball accounts for ties, saturation and overflow alike.
    """

    def __init__(self, worst: Ball, type_name: str, typical: Ball | None = None) -> None:
        self.type = type_name
        self.value = np.asarray(worst.value, np.float64)
        below, above = self.value - worst.reach, self.value + worst.reach
        known = np.isfinite(below) & np.isfinite(above)
        self.least = self.comparable(stored(np.where(known, below, -np.inf), type_name))
        self.most = self.comparable(stored(np.where(known, above, np.inf), type_name))
        self._judged = known & np.isfinite(self.least) & np.isfinite(self.most)
        self._allowed_norm = np.inf
        if typical is not None:
            # The largest single error is granted on top, since a few elements do not average out.
            largest = np.where(self._judged, worst.reach, 0).max()
            self._allowed_norm = float(np.linalg.norm(np.where(self._judged, typical.reach, 0)) + largest)

    def comparable(self, values: NDArray[Any]) -> NDArray[Any]:
        """In a type that NumPy compares quickly."""
        return values.astype(np.float32, copy=False) if self.type in FLOAT_TYPES else values

    def poison(self) -> NDArray[Any]:
        """Integers have no NaN, so each element gets the value that is furthest from its own."""
        if self.type in FLOAT_TYPES:
            return np.full(self.value.shape, np.nan, NUMPY_TYPES[self.type])
        return np.asarray(self.least ^ np.array(1 << 8 * self.least.itemsize - 1).astype(self.least.dtype))

    def errors(self, got: NDArray[Any]) -> tuple[float, float]:
        """The relative L2 error, and the part of the allowed norm that is used by more than the output's rounding."""
        actual = np.where(self._judged, got.astype(np.float64), 0)
        wanted = np.where(self._judged, self.value, 0)
        if self.type in FLOAT_TYPES:
            rounding: Any = UNIT[self.type] * np.abs(actual) + UNDERFLOW[self.type]
        else:
            wanted, rounding = wanted.clip(np.iinfo(got.dtype).min, np.iinfo(got.dtype).max), 0.5
        difference = np.abs(actual - wanted)
        excess = float(np.linalg.norm(np.maximum(difference - rounding, 0)))
        relative = float(np.linalg.norm(difference) / (np.linalg.norm(wanted) or 1.0))
        return relative, excess and excess / (self._allowed_norm or np.finfo(np.float64).tiny)
