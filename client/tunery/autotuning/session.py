"""Runs and times a user's kernel on the caller's own arguments, each time from the state that they came in."""

import contextlib
import functools
import itertools
import os
import sys
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from tunery.autotuning import arrays
from tunery.autotuning.arrays import Array, Saved
from tunery.autotuning.call import RETURNED, Call, Launch
from tunery.primitives.results import Choice
from tunery.workers.devices.device import Device
from tunery.workers.timing import Burst, time_burst

Outputs = dict[str, Array]  # what a run returned, and the arguments that it changed

_SAMPLE_SECONDS = 0.001  # with putting the arrays back, which can take far longer than the kernel
_FLUSH_BYTES = 256 << 20

_thread = threading.local()


def is_in_trial() -> bool:
    return getattr(_thread, "in_trial", False)


class Session:
    def __init__(self, call: Call, saved: Mapping[str, Saved], device: Device) -> None:
        self._call, self._saved, self._device = call, saved, device
        self._launches: dict[Choice, Launch] = {}
        self._written: dict[Choice | None, list[Saved]] = {}
        self._is_on_gpu = device.hardware.device in ("cuda", "hip")

    def serve(self, method: str, *arguments: Any) -> Any:
        _thread.in_trial = True
        try:
            return getattr(self, method)(*arguments)
        finally:
            _thread.in_trial = False

    def has_lost_device(self) -> bool:
        """After a kernel's fault, a GPU refuses every further call of this process."""
        try:
            if self._is_on_gpu:
                sys.modules["torch"].cuda.synchronize(self._call.device)
        except RuntimeError:
            return True
        return False

    def build(self, choice: Choice) -> None:
        if choice not in self._launches:
            self._launches[choice] = self._call.prepare(choice.config)

    def run(self, choice: Choice | None, shifted: Collection[str] = ()) -> Outputs:
        """None stands for the reference. The `shifted` arrays start out with their values in other places."""
        launch = self._launches[choice] if choice else self._call.reference
        assert launch is not None
        arrays.restore(self._saved.values())
        for name in shifted:
            self._saved[name].shift()
        with self._hooks(choice):
            returned = arrays.leaves(RETURNED, launch())
            outputs = {name: arrays.host_copy(value) for name, value in returned if value is not None}
            changed = {name: each for name, each in self._saved.items() if each.has_changed()}
            self._written[choice] = list(changed.values())
            return outputs | {name: each.current() for name, each in changed.items()}

    def time(self, choice: Choice, seconds: float, best: float) -> Burst:
        if choice not in self._written:
            self.run(choice)
        arrays.restore(self._saved.values())
        if self._call.benchmark:
            return Burst((self._call.benchmark(functools.partial(self._run_afresh, choice)),))
        timer = functools.partial(self._time_calls, self._launches[choice])
        if self._written[choice] or self._call.hooks or self._is_on_gpu:
            timer = functools.partial(self._time_each_call, choice)
        return time_burst(timer, functools.partial(self._device.stolen_seconds, os.getpid()), seconds, best)

    def _time_calls(self, launch: Launch, calls: int) -> float:
        start = time.perf_counter_ns()
        for _ in itertools.repeat(None, calls):
            launch()
        return (time.perf_counter_ns() - start) / calls / 1e3

    def _time_each_call(self, choice: Choice, calls: int) -> float:
        """A second call on what the first left could overflow, find its data sorted, or wait for ever on a lock."""
        times: list[float] = []
        end = time.perf_counter() + _SAMPLE_SECONDS
        while not times or (len(times) < calls and time.perf_counter() < end):
            with self._afresh(choice) as launch:
                times.append(self._time_on_gpu(launch) if self._is_on_gpu else self._time_calls(launch, 1))
        return sum(times) / len(times)

    def _time_on_gpu(self, launch: Launch) -> float:
        """Emptying the caches also keeps the device busy while the host queues the launch."""
        cuda = sys.modules["torch"].cuda
        start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
        self._cache_filler.zero_()
        start.record()
        launch()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3

    @functools.cached_property
    def _cache_filler(self) -> Any:
        torch = sys.modules["torch"]
        return torch.empty(_FLUSH_BYTES, dtype=torch.uint8, device=self._call.device)

    def _run_afresh(self, choice: Choice) -> None:
        with self._afresh(choice) as launch:
            launch()

    @contextlib.contextmanager
    def _afresh(self, choice: Choice) -> Iterator[Launch]:
        for each in self._written[choice]:
            each.restore()
        with self._hooks(choice):
            yield self._launches[choice]

    def _hooks(self, choice: Choice | None) -> contextlib.AbstractContextManager[object]:
        return self._call.hooks(choice.config if choice else None) if self._call.hooks else contextlib.nullcontext()
