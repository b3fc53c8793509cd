"""Undoes OpenMP's binding for the moment in which a child process starts.

Under OMP_PROC_BIND, OpenMP narrows a thread to one core, and a worker must not inherit that.
"""

import contextlib
import os
from collections.abc import Iterator

from tunery.native.machine import allowed_cpus


@contextlib.contextmanager
def all_cores() -> Iterator[None]:
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, allowed_cpus())
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
