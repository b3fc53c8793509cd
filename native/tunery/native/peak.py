"""Measures how fast this machine multiplies when memory is no object."""

import time
from collections.abc import Callable, Iterator

from tunery.native import _core
from tunery.native.contraction.amx import has_amx
from tunery.native.machine import isa_of
from tunery.native.params import KernelParams
from tunery.native.params.amx import AmxPeakParams, TileProduct, UnitParams
from tunery.native.params.gemm import PeakParams
from tunery.primitives.target import Target

_INSTRUCTIONS, _TILE_STEPS = 12_000_000, 50_000  # a few milliseconds
_RUNS, _ENOUGH_RUNS = 8, 3
_MAX_WAIT = 0.02  # of a run
_FLOATS, _INTEGERS = ("f32", "f16", "bf16"), ("s8", "u8")
# The source types that each instruction runs, and its products in a lane.
_DOTS = {
    "f32": (_FLOATS, 1),
    "bf16": (("bf16",), 2),
    "bfmmla": (("bf16",), 4),
    "s16": (_INTEGERS, 2),
    "u8s7": (_INTEGERS, 4),
    "u8s8": (_INTEGERS, 4),
    "sdot": (_INTEGERS, 4),
    "usmmla": (_INTEGERS, 8),
}
# The same for AMX, with the products in a step of each of 32 x 32 sums.
_TILE_PRODUCTS = {
    TileProduct.bf16x6: (_FLOATS, 32),
    TileProduct.bf16: (("bf16",), 32),
    TileProduct.u8s8: (_INTEGERS, 64),
}


def measure_peaks(target: Target, stolen_seconds: Callable[[], float] = lambda: 0.0) -> dict[str, float]:
    """Billions of operations a second on the target's threads, for each source type.

    Empty if too few runs had the cores to themselves, by `stolen_seconds`: a running total of the wait for them.
    """
    peaks: dict[str, float] = {}
    for params, types, products in _kernels(target):
        seconds = _undisturbed_runs(target, params, stolen_seconds)
        if len(seconds) < _ENOUGH_RUNS:
            return {}
        speed = 2 * products * target.threads / min(seconds) / 1e9
        peaks |= {name: max(speed, peaks.get(name, 0)) for name in types}
    return peaks


def _kernels(target: Target) -> Iterator[tuple[KernelParams, tuple[str, ...], int]]:
    """Each with the types that it stands for, and the products that a thread makes."""
    isa = isa_of(target)
    for dot in isa.dots:
        types, products = _DOTS[dot]
        params = PeakParams(threads=target.threads, dot=dot, instructions=_INSTRUCTIONS)
        yield params, types, products * isa.lanes * _INSTRUCTIONS
    if isa.amx == "hardware" and has_amx(target):
        for product, (types, products) in _TILE_PRODUCTS.items():
            unit = UnitParams(product=product, modelled=False)
            yield (
                AmxPeakParams(threads=target.threads, unit=unit, steps=_TILE_STEPS),
                types,
                products * 32 * 32 * _TILE_STEPS,
            )


def _undisturbed_runs(target: Target, params: KernelParams, stolen_seconds: Callable[[], float]) -> list[float]:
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
