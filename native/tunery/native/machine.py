"""Describes this machine as a target, and says what each instruction set offers."""

import ctypes
import functools
import os
from dataclasses import dataclass
from typing import Literal

from tunery.native import _core
from tunery.native.topology import Topology
from tunery.primitives import checks
from tunery.primitives.errors import Error
from tunery.primitives.target import Hardware, Target

MAX_THREADS = 1024


@dataclass(frozen=True)
class Isa:
    """A processor's class is named by the `family` of its newest instruction set, and not by that set itself.

    So a release that learns a processor's extension leaves the class its name, and its stored winners.
    """

    family: str
    lanes: int  # f32 values in a vector
    registers: int
    dots: tuple[str, ...] = ("f32", "s16")  # see gemm/dot.h
    amx: Literal["hardware", "model"] | None = None


# In the order of the caps. core/cpu.cpp finds which of them a processor has.
ISAS = {
    "portable": Isa("portable", 4, 16),
    "neon": Isa("portable", 4, 32),
    "neon_dot": Isa("portable", 4, 32, ("f32", "s16", "sdot")),
    "neon_matrix": Isa("portable", 4, 32, ("f32", "s16", "sdot", "usmmla", "bfmmla")),
    "avx2_fma": Isa("avx2", 8, 16, ("f32", "s16", "u8s7")),
    "avx2_vnni": Isa("avx2", 8, 16, ("f32", "s16", "u8s8")),
    "avx512_core": Isa("avx512_core", 16, 32, ("f32", "s16", "u8s7")),
    "avx512_vnni": Isa("avx512_vnni", 16, 32, ("f32", "s16", "u8s8")),
    "avx512_bf16": Isa("avx512", 16, 32, ("f32", "s16", "u8s8", "bf16")),
    "amx": Isa("avx512", 16, 32, ("f32", "s16", "u8s8", "bf16"), "hardware"),
    "amx_model_avx2": Isa("amx_model_avx2", 8, 16, amx="model"),
    "amx_model": Isa("amx_model", 16, 32, amx="model"),
}
# A family as a cap admits all of its instruction sets. Another machine's is taken to have only the first.
_CAPS = {name: name for name in ISAS} | {isa.family: name for name, isa in ISAS.items()}
_FOREIGN = {isa.family: isa for isa in reversed(ISAS.values())} | ISAS


def isa_of(target: Target) -> Isa:
    hardware = target.hardware
    local = hardware.isa in _classes() and hardware.model == _local_model()
    return ISAS[_classes()[hardware.isa]] if local else _FOREIGN[hardware.isa]


def supported_isas(*, models: bool = False) -> list[str]:
    """The `Hardware.isa` of each class that this processor can be, oldest first, or those of the models of AMX."""
    return [label for label, name in _classes().items() if (ISAS[name].amx == "model") == models]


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
    cap = (max_isa or os.environ.get("TUNERY_MAX_ISA") or "amx").strip().lower()
    if cap not in _CAPS:
        raise Error(f"TUNERY_MAX_ISA must be one of {', '.join(_CAPS)}, not {cap!r}")
    admitted = list(ISAS)[: list(ISAS).index(_CAPS[cap]) + 1]
    classes = supported_isas(models=ISAS[_CAPS[cap]].amx == "model")
    isa = next((label for label in reversed(classes) if _classes()[label] in admitted), None)
    if isa is None:
        raise Error(f"this processor cannot run {cap}, or TUNERY_BUILDS left its kernels out of this installation")
    kind = _topology().groups(allowed_cpus())[0].kind
    return Hardware("cpu", kind.model, isa, kind.l1_bytes, kind.l2_bytes, kind.l3_bytes)


def local_target(threads: int | None = None, *, cold_weights: bool = False, max_isa: str | None = None) -> Target:
    count = default_threads() if threads is None else checks.integer("threads", threads, 1, MAX_THREADS)
    return Target(local_hardware(max_isa), count, cold_weights)


@functools.cache
def _classes() -> dict[str, str]:
    """Each instruction set of this processor, by what a class calls it."""
    names = [name for name in ISAS if name in _core.supported_isas()]
    newest = {ISAS[name].family: name for name in names}
    return {ISAS[name].family if name in newest.values() else name: name for name in names}


@functools.cache
def _local_model() -> str:
    return _topology().groups(allowed_cpus())[0].kind.model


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
