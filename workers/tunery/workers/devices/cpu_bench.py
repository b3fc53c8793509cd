"""Checks and times kernels on the processor, with the weights in its caches or out of them."""

import contextlib
import functools
import importlib.util
import itertools
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tunery.native.kernel import Kernel, build_kernel
from tunery.native.registry import default_choice
from tunery.primitives.matmul import Matmul
from tunery.primitives.problem import Problem
from tunery.primitives.target import Target
from tunery.workers.check import Checker, Verdict
from tunery.workers.timing import Timer

Call = Callable[[], object]
Binder = Callable[[Mapping[str, Any]], Call]

_ROTATION_BYTES = 1 << 20
_MAX_COPIES = 8


class CpuBench:
    def __init__(self, problem: Problem, target: Target) -> None:
        self._problem, self._target = problem, target
        self._checker = Checker(problem)
        self._checker.prepare()

    def check(self, kernel: Kernel, exact: bool) -> Verdict:
        return self._checker.check(kernel, exact=exact, repeat=True)

    def timer(self, kernel: Kernel) -> Timer:
        return self._timer(lambda arrays: kernel.bind(**arrays), self._checker.timing_arrays(kernel))

    def baseline(self, kernel: Kernel) -> tuple[str, Mapping[str, Timer]] | None:
        if os.environ.get("TUNERY_BASELINE", "").strip().lower() == "off" or not importlib.util.find_spec("torch"):
            return None
        arrays = self._checker.timing_arrays(kernel)
        if not all(isinstance(array, np.ndarray) for array in arrays.values()):  # PyTorch has no blocked layouts
            return None
        import torch

        from tunery.native import torch_baseline

        def bind(way: torch_baseline.Way, given: Mapping[str, Any]) -> Call:
            return way({name: torch_baseline.as_tensor(array) for name, array in given.items()})

        torch.set_num_threads(self._target.threads)
        torch.set_grad_enabled(False)
        timers = {}
        for name, way in torch_baseline.ways(self._problem).items():
            with contextlib.suppress(RuntimeError, AttributeError):  # not in this build, or not on this processor
                timer = self._timer(functools.partial(bind, way), arrays)
                timer(1)
                timers[name] = timer
        return torch_baseline.LIBRARY, timers

    def _timer(self, bind: Binder, arrays: Mapping[str, Any]) -> Timer:
        weights = self._problem.inputs.get("weights")
        if not self._target.cold_weights or weights is None or weights.nbytes >= _flush_bytes(self._target):
            return functools.partial(_time_calls, bind(arrays))
        count = min(max(_ROTATION_BYTES // weights.nbytes, 1), _MAX_COPIES)
        copies = [bind({**arrays, "weights": np.copy(arrays["weights"], order="K")}) for _ in range(count)]
        return functools.partial(_time_cold_calls, _other_layers(self._target), bind(arrays), copies)


def _time_calls(run: Call, calls: int) -> float:
    start = time.perf_counter_ns()
    for _ in itertools.repeat(None, calls):
        run()
    return (time.perf_counter_ns() - start) / calls / 1e3


def _time_cold_calls(flush: Call, warm_up: Call, copies: Sequence[Call], calls: int) -> float:
    """One turn of a rotation through more weights than the caches hold, of which only a few are this kernel's own.

    Packing enough copies to fill the caches would take longer than a hundred trials. `warm_up` has weights of its own,
    and brings back the activations, scratch and code, which inside a model have just been used.
    """
    flush()
    warm_up()
    start = time.perf_counter_ns()
    for run in copies:
        run()
    return (time.perf_counter_ns() - start) / len(copies) / 1e3


def _flush_bytes(target: Target) -> int:
    return 2 * (target.hardware.l3_bytes + target.threads * target.hardware.l2_bytes)


@functools.lru_cache(maxsize=1)
def _other_layers(target: Target) -> Call:
    """Streams weights through every thread's caches, as the rest of a model would."""
    depth = 1024
    problem = Matmul(src_shape=(1, depth), weights_shape=(depth, _flush_bytes(target) // depth // 4))
    kernel = build_kernel(problem, target, default_choice(problem, target))
    return kernel.bind(**{name: np.ones(spec.shape, spec.dtype) for name, spec in problem.tensors.items()})
