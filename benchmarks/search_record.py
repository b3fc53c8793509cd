#!/usr/bin/env python3
"""Times every config of the spaces that `search_replay.py` searches, on one thread. It needs GCC and an idle machine.

python benchmarks/search_record.py [NAME...]

A recording is named after its space and the instruction set.
"""

import argparse
import functools
import itertools
import os
import random
import time
from collections.abc import Callable

import numpy as np
from search_study import c_kernels
from search_study.recordings import Recording

import tunery
from tunery.native.kernel import build_kernel
from tunery.native.machine import local_target
from tunery.native.registry import find_solver
from tunery.workers.devices.registry import open_device

# Each stage gives so many more passes to that share of the configs which leads.
_STAGES = ((2, 1), (3, 1 / 4), (6, 1 / 12), (16, 1 / 40))
_CONV = "--conv --dir=FWD_B --stag=axb --dtag=axb mb1ic48ih20oc96kh3ph1"
_STRIDED = "--conv --dir=FWD_B --stag=axb --dtag=axb mb1ic32ih27oc80kh3sh2ph1"


class SolverKernel:
    """A part of a solver's space, with the `fixed` parameters at their defaults."""

    def __init__(self, line: str, solver: str, fixed: list[str]) -> None:
        (self._problem,), self._target = tunery.parse(line), local_target(1)
        self._solver = find_solver(solver, self._problem, self._target)
        self._default = self._solver.default(self._problem, self._target)
        space = self._solver.space(self._problem, self._target)
        self.space = {name: list(values) for name, values in space.items() if name not in fixed and len(values) > 1}
        self._bench = open_device("cpu", 1).bench(self._problem, self._target)

    def allows(self, config: dict) -> bool:
        return not self._solver.conflict(self._problem, self._target, {**self._default, **config})

    def timer(self, config: dict) -> Callable[[int], float]:
        choice = self._solver.choice({**self._default, **config})
        return self._bench.timer(build_kernel(self._problem, self._target, choice))


SPACES = {
    "matmul": functools.partial(c_kernels.matmul, 96, 384, 256),
    "stencil": functools.partial(c_kernels.stencil, 16, 64, 128),
    "transpose": functools.partial(c_kernels.transpose, 512, 512),
    "winograd": functools.partial(SolverKernel, _CONV, "winograd", ["depth", "prefetch"]),
    "direct": functools.partial(SolverKernel, _STRIDED, "direct", ["weights_padding"]),
    "tall_transpose": functools.partial(c_kernels.transpose, 1280, 256),
}


def record(name: str) -> Recording:
    """A pass takes the configs in a new order, and times the second of two calls. The lower quartile counts."""
    kernel, shuffler = SPACES[name](), random.Random(0)
    configs = [dict(zip(kernel.space, row, strict=True)) for row in itertools.product(*kernel.space.values())]
    passes: dict[int, list[float]] = {index: [] for index, config in enumerate(configs) if kernel.allows(config)}
    times = dict.fromkeys(passes, 1.0)
    for count, share in _STAGES:
        contenders = sorted(times, key=times.get)[: round(share * len(times))]
        for _ in range(count):
            shuffler.shuffle(contenders)
            for index in contenders:
                timer = kernel.timer(configs[index])
                timer(1)
                passes[index].append(timer(1))
        times = {index: float(np.quantile(each, 0.25)) for index, each in passes.items()}
    hardware = local_target(1).hardware
    microseconds = list(map(times.get, range(len(configs))))
    return Recording(f"{name}-{hardware.isa}", hardware.name, kernel.space, microseconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(SPACES)} (default: all)")
    names = parser.parse_args().names or list(SPACES)
    if unknown := set(names) - SPACES.keys():
        parser.error(f"there is no space {min(unknown)!r}")
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    for name in names:
        start = time.monotonic()
        (recording := record(name)).save()
        print(f"{recording}; recorded in {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
