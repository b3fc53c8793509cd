"""Tells whether other programs are at work on a device, also where they never make a kernel wait for it."""

import math
import time
from collections import deque
from collections.abc import Callable

_WINDOW_SECONDS = 0.1  # the system counts in hundredths of a second, so a single burst is too short to judge
_READINGS = 4  # in a window
_TOLERATED_CORES, _COUNTING_ERROR_SECONDS = 0.2, 0.02


class CrowdMeter:
    """`others_seconds` is a running total of their time on the cores that `threads` threads use."""

    def __init__(self, others_seconds: Callable[[], float], threads: int) -> None:
        self._others_seconds = others_seconds
        self._scale = math.sqrt(threads)  # more cores have more housekeeping, and more rounded counts
        self._readings = deque([(time.monotonic(), others_seconds())])

    def is_crowded(self) -> bool:
        """Of the last tenth of a second, or of the time since the previous question if that is longer."""
        readings, now = self._readings, time.monotonic()
        if now - readings[-1][0] >= _WINDOW_SECONDS / _READINGS:
            readings.append((now, self._others_seconds()))
            while now - readings[1][0] >= _WINDOW_SECONDS:
                readings.popleft()
        (start, before), (end, after) = readings[0], readings[-1]
        return after - before > self._scale * (_TOLERATED_CORES * (end - start) + _COUNTING_ERROR_SECONDS)
