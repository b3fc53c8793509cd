"""Measures how fast this machine multiplies when memory is no object."""

import time

from tunery.native import _core
from tunery.native.machine import isa_of
from tunery.primitives.target import Target

_INSTRUCTIONS = 12_000_000  # a few milliseconds
_RUNS = 8
_DOTS = {"f32": 1, "bf16": 2, "s16": 2, "u8s8": 4}


def measure_peaks(target: Target) -> dict[str, float]:
    """Billions of operations a second on the target's threads, for each source type."""
    speed = {dot: _measure(target, dot) for dot in isa_of(target).dots}
    int8 = speed.get("u8s8", speed["s16"])
    return {"f32": speed["f32"], "f16": speed["f32"], "bf16": speed.get("bf16", speed["f32"]), "s8": int8, "u8": int8}


def _measure(target: Target, dot: str) -> float:
    params = {"dot": dot, "threads": target.threads, "instructions": _INSTRUCTIONS}
    kernel = _core.plan(target.hardware.isa, "peak", params)
    run = kernel.bind([], kernel.pack([]), None)
    seconds = []
    for _ in range(_RUNS):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return 2 * _DOTS[dot] * isa_of(target).lanes * _INSTRUCTIONS * target.threads / min(seconds) / 1e9
