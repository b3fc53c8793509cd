"""Measures how fast this machine multiplies when memory is no object."""

import time
from collections.abc import Callable

from tunery.native import _core
from tunery.native.machine import isa_of
from tunery.native.params.gemm import PeakParams
from tunery.primitives.target import Target

_INSTRUCTIONS = 12_000_000  # a few milliseconds
_RUNS, _ENOUGH_RUNS = 8, 3
_MAX_WAIT = 0.02  # of a run
_DOTS = {"f32": 1, "bf16": 2, "s16": 2, "u8s8": 4}


def measure_peaks(target: Target, stolen_seconds: Callable[[], float] = lambda: 0.0) -> dict[str, float]:
    """Billions of operations a second on the target's threads, for each source type.

    Empty if too few runs had the cores to themselves, by `stolen_seconds`: a running total of the wait for them.
    """
    speed = {}
    for dot in isa_of(target).dots:
        seconds = _undisturbed_runs(target, dot, stolen_seconds)
        if len(seconds) < _ENOUGH_RUNS:
            return {}
        speed[dot] = 2 * _DOTS[dot] * isa_of(target).lanes * _INSTRUCTIONS * target.threads / min(seconds) / 1e9
    int8 = speed.get("u8s8", speed["s16"])
    return {"f32": speed["f32"], "f16": speed["f32"], "bf16": speed.get("bf16", speed["f32"]), "s8": int8, "u8": int8}


def _undisturbed_runs(target: Target, dot: str, stolen_seconds: Callable[[], float]) -> list[float]:
    params = PeakParams(threads=target.threads, dot=dot, instructions=_INSTRUCTIONS)
    kernel = _core.plan(target.hardware.isa, [params])
    run = kernel.bind([], kernel.pack([]), None)
    seconds = []
    for _ in range(_RUNS):
        stolen, start = stolen_seconds(), time.perf_counter()
        run()
        elapsed = time.perf_counter() - start
        if stolen_seconds() - stolen <= _MAX_WAIT * elapsed:
            seconds.append(elapsed)
    return seconds
