"""A program that times kernels on request: a line of JSON in, a line out.

It runs under the Python of either build, so it uses only tunery's public interface, which every release keeps.
"""

import functools
import json
import math
import sys
import time
from collections.abc import Callable

import numpy as np

import tunery

_TURN_SECONDS = 0.004
_SAMPLE_SECONDS = 0.0002
_LONG_SECONDS = 0.015  # cold caches and sleeping threads no longer show in a call this long
_LEAST_SAMPLES = 3


@functools.cache
def _client(bundle: str, threads: int) -> tunery.Client:
    return tunery.Client(bundle=bundle, threads=threads)


def _bind(kernel: tunery.Kernel) -> Callable[[], None]:
    """Values lie between 0.5 and 1.5, where none is special. A workspace holds indexes, and 0 is always one."""
    values = np.random.default_rng(0).uniform(0.5, 1.5, 251).astype(np.float32)
    arrays = {}
    for name, spec in {**kernel.inputs, **kernel.outputs}.items():
        arrays[name] = kernel.empty(name)
        arrays[name][...] = 0 if name == "workspace" else np.resize(values.astype(spec.dtype), spec.shape)
    run = kernel.bind(**arrays)
    run()
    return run


def _turn(run: Callable[[], None]) -> float:
    """Microseconds a call in the least disturbed sample, since whatever else happens only adds time."""
    samples: list[float] = []
    calls, end = 1, time.perf_counter() + _TURN_SECONDS
    while time.perf_counter() < end or not samples or (len(samples) < _LEAST_SAMPLES and samples[-1] < _LONG_SECONDS):
        start = time.perf_counter()
        for _ in range(calls):
            run()
        samples.append((time.perf_counter() - start) / calls)
        calls = math.ceil(_SAMPLE_SECONDS / samples[-1])
    return 1e6 * min(samples)


def main() -> None:
    """`["bind", SLOT, BUNDLE, THREADS, DESCRIPTOR]` gives the answer's match, and `["time", SLOT]` its time."""
    bound = {}
    for line in sys.stdin:
        method, slot, *arguments = json.loads(line)
        if method == "bind":
            client, (problem,) = _client(*arguments[:2]), tunery.parse(arguments[2])
            bound[slot] = _bind(client.kernel(problem))
            print(json.dumps(client.lookup(problem).match), flush=True)
        else:
            print(json.dumps(_turn(bound[slot])), flush=True)


if __name__ == "__main__":
    main()
