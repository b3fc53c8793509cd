"""Times a kernel as a caller's loop would run it: back to back, after a warm-up, and judged by the median."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

# Runs that many calls back to back and returns the microseconds per call.
Timer = Callable[[int], float]

LONG_CALL = 15_000  # microseconds; cold caches and sleeping threads no longer show in a call this long
_SAMPLES = 9  # in a burst of short calls
_CLEAR_LOSS = 1.2


@dataclass(frozen=True)
class Burst:
    samples: tuple[float, ...]  # microseconds per call
    disturbed: bool = False

    @property
    def microseconds(self) -> float:
        return statistics.median(self.samples)


def time_burst(timer: Timer, stolen_seconds: Callable[[], float], seconds: float, best: float = math.inf) -> Burst:
    """Samples for about `seconds`, or only until it is clear that the kernel is slower than `best` microseconds."""
    stolen, start = stolen_seconds(), time.perf_counter()
    call = timer(1)
    if call > LONG_CALL or call > max(2.5 * best, 1000):
        samples, calls = [call], 1
    else:
        sample_length = seconds * 1e6 / _SAMPLES
        calls = 1
        while calls * call < sample_length / 2 or (calls == 1 and time.perf_counter() - start < seconds / 4):
            calls = math.ceil(sample_length / max(call, 0.01))
            call = timer(calls)
        stolen, start = stolen_seconds(), time.perf_counter()
        samples = [timer(calls)]
    while len(samples) < _SAMPLES and time.perf_counter() - start < seconds and not _has_lost(samples, calls, best):
        samples.append(timer(calls))
    elapsed = time.perf_counter() - start
    outliers = (sum(samples) - len(samples) * statistics.median(samples)) * calls / 1e6
    return Burst(tuple(samples), _is_disturbed(stolen_seconds() - stolen, outliers, elapsed))


def _has_lost(samples: list[float], calls: int, best: float) -> bool:
    return min(samples) > _CLEAR_LOSS * best and (len(samples) > 1 or samples[0] * calls > 500)


def _is_disturbed(stolen: float, outliers: float, elapsed: float) -> bool:
    """A short interruption is harmless if it shows as a few slow samples, which the median ignores."""
    return stolen > 0.25 * elapsed or stolen - max(outliers, 0) > 0.03 * elapsed
