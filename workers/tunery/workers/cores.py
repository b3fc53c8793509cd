"""Confines a worker to a set of cores, so that several can share a large machine."""

import contextlib
import os
import re
from collections.abc import Collection
from pathlib import Path

from tunery.primitives.errors import Error


def parse_cores(text: str) -> set[int]:
    """A list as `taskset -c` takes it, such as `0-3,8`. Each core must be one that this process may use."""
    usable = os.sched_getaffinity(0)
    cores: set[int] = set()
    for part in text.split(","):
        found = re.fullmatch(r"\s*([0-9]{1,5})\s*(?:-\s*([0-9]{1,5})\s*)?", part)
        if not found or int(found[2] or found[1]) < int(found[1]):
            raise Error(f"cores must be numbers and rising ranges, such as 0-3,8, not {text!r}")
        cores.update(range(int(found[1]), int(found[2] or found[1]) + 1))
        if missing := cores - usable:
            raise Error(
                f"core {min(missing)} is not among this process's {len(usable)}, {min(usable)} to {max(usable)}"
            )
    return cores


def pin_process(cores: Collection[int]) -> None:
    """Libraries may have started threads already, and each has its own affinity."""
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), cores)
