"""The GPU's stream that a user's kernel is launched on. A launch returns at once, so a hung one can be given up on."""

import functools
import time
from typing import Any

from tunery.autotuning.call import Launch
from tunery.native.gpu.hardware import require
from tunery.primitives.errors import Error

_FLUSH_BYTES = 256 << 20
_SPIN_SECONDS = 0.01


class Hung(Error):
    """The device is still busy, and whatever waits for it now may wait for ever."""


class Stream:
    def __init__(self, device: str, timeout: float) -> None:
        self._torch, self._device, self._timeout = require("torch"), device, timeout
        self._torch.cuda.synchronize(device)  # so that no config is blamed for what the program launched before

    def finish(self) -> None:
        """Raises Hung."""
        self._await(self._mark())

    def microseconds(self, launch: Launch) -> float:
        """Emptying the caches also keeps the device busy while the host queues the launch."""
        self._cache_filler.zero_()
        start = self._mark()
        launch()
        self._await(end := self._mark())
        return float(start.elapsed_time(end)) * 1e3

    def is_lost(self) -> bool:
        """After a kernel's fault, a GPU refuses every further call of this process."""
        try:
            self._torch.cuda.synchronize(self._device)
        except RuntimeError:
            return True
        return False

    @functools.cached_property
    def _cache_filler(self) -> Any:
        return self._torch.empty(_FLUSH_BYTES, dtype=self._torch.uint8, device=self._device)

    def _mark(self) -> Any:
        event = self._torch.cuda.Event(enable_timing=True)
        event.record(self._torch.cuda.current_stream(self._device))
        return event

    def _await(self, event: Any) -> None:
        """It counts pauses, so that a process which was suspended does not take that for a hang."""
        spinning_ends, waited = time.monotonic() + _SPIN_SECONDS, 0.0
        while not event.query():
            if waited > self._timeout:
                raise Hung
            if time.monotonic() > spinning_ends:
                time.sleep(pause := min(_SPIN_SECONDS, self._timeout))
                waited += pause
