"""Undoes OpenMP's binding for the moment in which a child process starts.

Under OMP_PROC_BIND, OpenMP narrows a thread to one core, and a worker must not inherit that.
"""

import contextlib
import ctypes
import os
from collections.abc import Iterator

from tunery.native import _core


@contextlib.contextmanager
def all_cores() -> Iterator[None]:
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, before | _cores_of_places())
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def _cores_of_places() -> set[int]:
    """Empty where OpenMP binds nothing."""
    openmp = ctypes.CDLL(_core.__file__)  # finds the symbols of the runtime that the kernels are linked with
    cores: set[int] = set()
    for place in range(openmp.omp_get_num_places()):
        ids = (ctypes.c_int * openmp.omp_get_place_num_procs(place))()
        openmp.omp_get_place_proc_ids(place, ids)
        cores.update(ids)
    return cores
