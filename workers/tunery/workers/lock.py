"""Keeps the workers of one machine from timing on the same cores or GPU at once."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import filelock

from tunery.primitives.errors import Error

_PATIENCE = 0.25  # seconds between calls of `checkpoint`


def lock_directory() -> Path:
    return Path(os.environ.get("TUNERY_LOCK_DIR") or Path(tempfile.gettempdir(), f"tunery-locks-{os.getuid()}"))


@contextlib.contextmanager
def device_lock(names: Iterable[str], checkpoint: Callable[[], None]) -> Iterator[None]:
    """Holds a lock for each name, which the system frees if this process dies. `checkpoint` raises to stop waiting."""
    directory = lock_directory()
    with contextlib.ExitStack() as held:
        for name in sorted(names):  # one order for all, so that workers with overlapping cores cannot deadlock
            lock = filelock.FileLock(directory / f"{name}.lock")
            while not lock.is_locked:
                checkpoint()
                try:
                    held.enter_context(lock.acquire(timeout=_PATIENCE, poll_interval=0.02))
                except filelock.Timeout:
                    continue
                except OSError as error:
                    raise Error(f"cannot lock the device in {directory}: {error}; set TUNERY_LOCK_DIR") from None
        yield
