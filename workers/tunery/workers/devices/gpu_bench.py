"""Checks and times kernels on a GPU, beside cuDNN and cuBLAS. Importing this module imports PyTorch."""

import functools
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from tunery.native import torch_baseline
from tunery.native.kernel import Kernel
from tunery.primitives.problem import Problem
from tunery.primitives.target import Target
from tunery.workers.check import Checker, Verdict
from tunery.workers.timing import Timer

Call = Callable[[], object]
Tensors = Mapping[str, Any]

_MAX_COPIES = 32
_LEAST_CACHE_BYTES = {"cuda": 32 << 20, "hip": 256 << 20}  # AMD reports no size for the cache behind its L2


class GpuBench:
    def __init__(self, problem: Problem, target: Target, device: str) -> None:
        self._problem, self._device = problem, torch.device(device)
        self._checker = Checker(problem)
        self._rotation: list[Tensors] = []
        self._cache_bytes = max(target.hardware.l2_bytes, _LEAST_CACHE_BYTES.get(target.hardware.device, 0))
        if self._device.type == "cuda":
            torch.cuda.set_device(self._device)
            torch.cuda.empty_cache()  # of the last problem's tensors

    def check(self, kernel: Kernel, exact: bool) -> Verdict:
        return self._checker.check(OnHost(kernel, self._device), exact=exact, repeat=True)

    def timer(self, kernel: Kernel) -> Timer:
        return self._timer([kernel.bind(**tensors) for tensors in self._copies(kernel)])

    def baseline(self, kernel: Kernel) -> tuple[str, Mapping[str, Timer]] | None:
        if os.environ.get("TUNERY_BASELINE", "").strip().lower() == "off":
            return None
        torch.set_grad_enabled(False)
        torch.backends.cudnn.benchmark = True
        # cuDNN's default is tf32, which would not be the same problem.
        narrowed = self._problem.may_narrow
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = narrowed
        ways = {name: way for name, way in torch_baseline.ways(self._problem).items() if name.startswith("eager")}
        timers = {name: self._timer([way(tensors) for tensors in self._copies(kernel)]) for name, way in ways.items()}
        return torch_baseline.LIBRARY, timers

    def _copies(self, kernel: Kernel) -> list[Tensors]:
        """Sets of tensors to take turns with. All configs share them, since none chooses other layouts."""
        if not self._rotation:
            count = min(max(math.ceil(4 * self._cache_bytes / self._problem.nbytes), 1), _MAX_COPIES)
            first = _to_device(self._checker.timing_arrays(kernel), self._device)
            self._rotation = [first, *({name: t.clone() for name, t in first.items()} for _ in range(count - 1))]
        return self._rotation

    def _timer(self, calls: Sequence[Call]) -> Timer:
        if self._device.type == "cuda":
            return GraphTimer(calls, _cache_flusher(self._device, self._cache_bytes))
        return functools.partial(_time_on_host, calls[0])


class OnHost:
    """A device's kernel as the checker sees it. Inputs are copied back too, so that a stray write shows."""

    scratch_bytes = 0  # on the host

    def __init__(self, kernel: Kernel, device: Any) -> None:
        self.inputs, self.outputs = kernel.inputs, kernel.outputs
        self._kernel, self._device = kernel, device

    def bind(self, **arrays: Any) -> Callable[[], None]:
        host = {name: torch_baseline.as_tensor(array) for name, array in arrays.items()}
        device = _to_device(arrays, self._device)
        call = self._kernel.bind(**device)

        def run() -> None:
            for name in self.outputs:
                device[name].copy_(host[name])
            call()
            for name, tensor in device.items():
                host[name].copy_(tensor)  # waits for the kernel, and raises if it faulted

        return run


class GraphTimer:
    """Replays one turn through `calls` as a graph, between two device events, so that Python's time is not counted.

    `flush` empties the caches before each turn, and keeps the device busy while the host queues it.
    """

    def __init__(self, calls: Sequence[Call], flush: Call) -> None:
        self._calls, self._flush = calls, flush  # the graph holds their addresses
        stream = _capture_stream(torch.cuda.current_device())
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # a library picks its algorithm and takes its workspace in its first calls
            for call in calls:
                call()
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=stream):
            for call in calls:
                call()
        self._graph.replay()
        flush()
        torch.cuda.synchronize()

    def __call__(self, calls: int) -> float:
        turns = math.ceil(calls / len(self._calls))
        events = [(torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)) for _ in range(turns)]
        for start, end in events:
            self._flush()
            start.record()
            self._graph.replay()
            end.record()
        torch.cuda.synchronize()
        return float(sum(start.elapsed_time(end) for start, end in events)) * 1e3 / (turns * len(self._calls))


def _to_device(arrays: Tensors, device: Any) -> Tensors:
    """A dense tensor keeps its strides."""
    return {name: torch_baseline.as_tensor(array).to(device, copy=True) for name, array in arrays.items()}


@functools.cache
def _capture_stream(device_index: int) -> Any:
    """One for all graphs, since cuBLAS keeps a workspace for each stream that it has seen."""
    return torch.cuda.Stream(device_index)


@functools.cache
def _cache_flusher(device: Any, cache_bytes: int) -> Call:
    """It reads, and so leaves no dirty lines for the timed kernel to write back."""
    flush: Call = torch.zeros(cache_bytes, dtype=torch.float32, device=device).sum
    return flush


def _time_on_host(call: Call, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return (time.perf_counter() - start) * 1e6 / calls
