"""Times a kernel as a caller's loop would run it: back to back, after a warm-up, and judged by the median."""

import functools
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

# Runs that many calls back to back and returns the microseconds per call.
Timer = Callable[[int], float]

LONG_CALL = 15_000  # microseconds; cold caches and sleeping threads no longer show in a call this long
_SAMPLES = 9  # in a burst of short calls
_CLEAR_LOSS = 1.3
# Where the data just exceed a cache, the second call is still a fifth slower than the fifth, and the third a tenth.
_WARM_CALLS, _WARM_SECONDS = 4, 0.002


@dataclass(frozen=True)
class Burst:
    samples: tuple[float, ...]  # microseconds per call
    disturbed: bool = False  # the kernel was held up, so its time is only an upper bound
    crowded: bool = False  # other programs were at work on the device at about that time

    @property
    def calm(self) -> bool:
        return not (self.disturbed or self.crowded)

    @functools.cached_property
    def microseconds(self) -> float:
        return statistics.median(self.samples)


def time_burst(timer: Timer, stolen_seconds: Callable[[], float], seconds: float, best: float = math.inf) -> Burst:
    """Samples for about `seconds`, or only until it is clear that the kernel is slower than `best` microseconds."""
    sample_length = seconds * 1e6 / _SAMPLES
    calls, warm_calls, begin = 1, 0, time.perf_counter()
    while True:
        stolen, start = stolen_seconds(), time.perf_counter()
        call = timer(calls)
        warm = warm_calls >= _WARM_CALLS or (warm_calls > 0 and start - begin > _WARM_SECONDS)
        hopeless = call > max(2.5 * best, 1000) if warm_calls == 0 else call > 1.6 * best and calls * call > 100
        if (warm and calls * max(call, 0.01) >= sample_length / 2) or hopeless or call > LONG_CALL:
            break
        calls, warm_calls = math.ceil(sample_length / max(call, 0.01)), warm_calls + calls
    samples = [call]
    while len(samples) < _SAMPLES and time.perf_counter() - start < seconds and min(samples) < _CLEAR_LOSS * best:
        samples.append(timer(calls))
    elapsed = time.perf_counter() - start
    outliers = (sum(samples) - len(samples) * statistics.median(samples)) * calls / 1e6
    return Burst(tuple(samples), _is_disturbed(stolen_seconds() - stolen, outliers, elapsed))


def turn_seconds(microseconds: float, seconds: float) -> float:
    """About how long a burst of a kernel of this speed takes, warm-up included."""
    call = microseconds / 1e6
    return call if microseconds > LONG_CALL else max(min(_WARM_CALLS * call, _WARM_SECONDS), call) + max(seconds, call)


def _is_disturbed(stolen: float, outliers: float, elapsed: float) -> bool:
    """A short interruption is harmless if it shows as a few slow samples, which the median ignores."""
    return stolen > 0.25 * elapsed or stolen - max(outliers, 0) > 0.03 * elapsed
