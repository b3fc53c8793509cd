"""Describes this machine as a target, and says what each instruction set offers."""

import ctypes
import functools
import os
from dataclasses import dataclass

from tunery.native import _core
from tunery.native.topology import Topology
from tunery.primitives import checks
from tunery.primitives.errors import Error
from tunery.primitives.target import Hardware, Target

MAX_THREADS = 1024


@dataclass(frozen=True)
class Isa:
    lanes: int  # f32 values in a vector
    registers: int
    dots: tuple[str, ...] = ("f32", "s16")  # see gemm/dot.h


ISAS = {
    "portable": Isa(4, 16),
    "avx2": Isa(8, 16),
    "avx512_core": Isa(16, 32),
    "avx512_vnni": Isa(16, 32, ("f32", "s16", "u8s8")),
    "avx512": Isa(16, 32, ("f32", "s16", "u8s8", "bf16")),
}


def isa_of(target: Target) -> Isa:
    return ISAS[target.hardware.isa]


def supported_isas() -> list[str]:
    """What this processor runs, oldest first."""
    return _core.supported_isas()


def allowed_cpus() -> frozenset[int]:
    """The affinity mask as it was before OMP_PROC_BIND, if set, narrowed this thread to a single core."""
    return _openmp_places() | os.sched_getaffinity(0)


def default_threads() -> int:
    """The size of a team wherever none is asked for."""
    return min(_topology().default_threads(allowed_cpus(), os.environ), MAX_THREADS)


def team_cpus(threads: int) -> frozenset[int]:
    """Where a team of this size runs best."""
    return _topology().team_cpus(allowed_cpus(), threads)


def local_hardware(max_isa: str | None = None) -> Hardware:
    """This machine's class, under the cap `max_isa` or else `$TUNERY_MAX_ISA`."""
    cap = (max_isa or os.environ.get("TUNERY_MAX_ISA") or "avx512").strip().lower()
    if cap not in ISAS:
        raise Error(f"TUNERY_MAX_ISA must be one of {', '.join(ISAS)}, not {cap!r}")
    isa = supported_isas()[: list(ISAS).index(cap) + 1][-1]
    kind = _topology().groups(allowed_cpus())[0].kind
    return Hardware("cpu", kind.model, isa, kind.l1_bytes, kind.l2_bytes, kind.l3_bytes)


def local_target(threads: int | None = None, *, cold_weights: bool = False, max_isa: str | None = None) -> Target:
    count = default_threads() if threads is None else checks.integer("threads", threads, 1, MAX_THREADS)
    return Target(local_hardware(max_isa), count, cold_weights)


@functools.cache
def _topology() -> Topology:
    return Topology()


@functools.cache
def _openmp_places() -> frozenset[int]:
    """Empty where OpenMP binds nothing."""
    openmp = ctypes.CDLL(_core.__file__)  # finds the symbols of the runtime that the kernels are linked with
    cpus: set[int] = set()
    for place in range(openmp.omp_get_num_places()):
        ids = (ctypes.c_int * openmp.omp_get_place_num_procs(place))()
        openmp.omp_get_place_proc_ids(place, ids)
        cpus.update(ids)
    return frozenset(cpus)
