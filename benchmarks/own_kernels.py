"""Checks `tunery.autotune` against `triton.autotune`, and times a launch through each once its winner is known.

    python -m benchmarks.own_kernels

It needs a GPU, or TRITON_INTERPRET=1. `benchmarks.gpu` runs it too.
"""

import functools
import sys
import timeit
import warnings
from types import SimpleNamespace

import tunery
from tunery.native.gpu.hardware import local_gpu


def run_once(call, quantiles):
    call()
    return [1.0] * 3


def launch_microseconds(tuners, x) -> list[float]:
    """Of the autotuners alone, in turns: each has its winner, and then launches nothing."""
    from tests.autotuning import kernels

    launches = []
    for tuner in tuners:
        kernels.launch(tuner, x, x.clone())
        tuner.fn = SimpleNamespace(run=lambda *args, **kwargs: None)
        launches.append(functools.partial(tuner[(1,)], x, x, len(x)))
    rounds = [[timeit.timeit(launch, number=200) for launch in launches] for _ in range(50)]
    return [min(seconds) * 1e6 / 200 for seconds in zip(*rounds, strict=True)]


def check(client: tunery.Client, device: str) -> bool:
    import torch
    import triton

    from tests.autotuning import kernels

    place = local_gpu(device).torch_device
    if place != "cpu":
        torch.cuda.set_device(place)
    ours = functools.partial(tunery.autotune, client=client, seconds=0.02 if place == "cpu" else 1)
    theirs = functools.partial(triton.autotune, do_bench=run_once)
    got, expected = kernels.features(ours, place), kernels.features(theirs, place)
    same = sum(torch.allclose(got[name], expected[name]) for name in expected)
    print(f"\n{same} of {len(expected)} kernels give Triton's results under tunery.autotune")
    x = torch.arange(1000.0, device=place)
    with warnings.catch_warnings(action="ignore", category=tunery.ServiceWarning):
        caught = torch.equal(kernels.launch(kernels.planted(ours), x, torch.zeros_like(x)), 2 * x)
    print("a config that is fastest and wrong", "lost" if caught else "WON")
    times = launch_microseconds([each(kernels.configs(), ["n"])(kernels.scale) for each in (ours, theirs)], x)
    print("choosing the config costs a launch {:.2f} us, and {:.2f} us under triton.autotune".format(*times))
    return same == len(expected) and caught


if __name__ == "__main__":
    with tunery.Client(device="cuda") as client:
        sys.exit(not check(client, "cuda:0"))
