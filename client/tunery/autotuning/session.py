"""Runs and times a user's kernel on the caller's own arguments, each time from the state that they came in."""

import contextlib
import functools
import itertools
import os
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from tunery.autotuning import arrays
from tunery.autotuning.arrays import Array, Saved
from tunery.autotuning.call import RETURNED, Call, Launch
from tunery.autotuning.stream import Stream
from tunery.primitives.results import Choice
from tunery.workers.devices.device import Device
from tunery.workers.timing import Burst, time_burst

Outputs = dict[str, Array]  # what a run returned, and the arguments that it changed

_SAMPLE_SECONDS = 0.001  # with putting the arrays back, which can take far longer than the kernel
_GPUS = ("cuda", "hip")

_thread = threading.local()
_is_trials_process = False


def is_in_trial() -> bool:
    return _is_trials_process or getattr(_thread, "in_trial", False)


def devote_process_to_trials() -> None:
    """Then the threads that a config starts are in its trial too."""
    global _is_trials_process
    _is_trials_process = True


class Session:
    def __init__(self, call: Call, saved: Mapping[str, Saved], device: Device) -> None:
        self._call, self._saved, self._device = call, saved, device
        self._launches: dict[Choice, Launch] = {}
        self._written: dict[Choice | None, list[Saved]] = {}
        self._returned: set[arrays.Block] = set()
        self._stream = Stream(call.device, call.options.timeout) if device.hardware.device in _GPUS else None

    def serve(self, method: str, *arguments: Any) -> Any:
        _thread.in_trial = True
        try:
            return getattr(self, method)(*arguments)
        finally:
            _thread.in_trial = False

    def has_lost_device(self) -> bool:
        return self._stream is not None and self._stream.is_lost()

    def build(self, choice: Choice) -> None:
        if choice not in self._launches:
            self._launches[choice] = self._call.prepare(choice.config)

    def run(self, choice: Choice | None, shifted: Collection[str] = ()) -> Outputs:
        """None stands for the reference. The `shifted` arrays start out with their values in other places.

        What a config returns may lie where an earlier run left the right values. So free memory of those sizes is
        spoilt first, and a config that returns other sizes than the last one runs again.
        """
        expected, outputs = self._returned, self._run_once(choice, shifted)
        return self._run_once(choice, shifted) if choice and self._returned - expected else outputs

    def _run_once(self, choice: Choice | None, shifted: Collection[str]) -> Outputs:
        launch = self._launches[choice] if choice else self._call.reference
        assert launch is not None
        arrays.restore(self._saved.values())
        for name in shifted:
            self._saved[name].shift()
        arrays.spoil_free_memory(self._returned)
        with self._hooks(choice):
            returned = dict(arrays.leaves(RETURNED, launch()))
            if self._stream:
                self._stream.finish()
            self._returned = arrays.blocks_of(returned.values())
            outputs = {name: arrays.host_copy(value) for name, value in returned.items() if value is not None}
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
        if self._written[choice] or self._call.hooks or self._stream:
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
                times.append(self._stream.microseconds(launch) if self._stream else self._time_calls(launch, 1))
        return sum(times) / len(times)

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
