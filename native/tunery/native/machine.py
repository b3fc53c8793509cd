"""Describes this machine as a target, and says what each instruction set offers."""

import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from tunery.native import _core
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


def usable_cores() -> int:
    """OpenMP's count, since under OMP_PROC_BIND it has narrowed this thread's affinity to a single core."""
    return _core.usable_cores()


def local_hardware(max_isa: str | None = None) -> Hardware:
    """This machine's class, under the cap `max_isa` or else `$TUNERY_MAX_ISA`."""
    cap = (max_isa or os.environ.get("TUNERY_MAX_ISA") or "avx512").strip().lower()
    if cap not in ISAS:
        raise Error(f"TUNERY_MAX_ISA must be one of {', '.join(ISAS)}, not {cap!r}")
    isa = supported_isas()[: list(ISAS).index(cap) + 1][-1]
    return Hardware("cpu", _model(), isa, *_caches())


def local_target(threads: int | None = None, *, cold_weights: bool = False, max_isa: str | None = None) -> Target:
    count = usable_cores() if threads is None else checks.integer("threads", threads, 1, MAX_THREADS)
    return Target(local_hardware(max_isa), count, cold_weights)


@functools.cache
def _model() -> str:
    """The brand, which hypervisors often cut short, then the design's numbers, which no library upgrade renames."""
    lines = re.findall(r"^(.+?)\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    first = dict(reversed(lines))
    fields = ("model name", "cpu family", "model", "CPU implementer", "CPU part")
    return " ".join(word for field in fields for word in first.get(field, "").split())


@functools.cache
def _caches() -> tuple[int, int, int]:
    sizes = {1: 32 << 10, 2: 512 << 10, 3: 0}  # for a system that reports none
    for cache in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"):
        if cache.with_name("type").read_text().strip() != "Instruction":
            sizes[int(cache.with_name("level").read_text())] = int(cache.read_text().strip().removesuffix("K")) << 10
    return sizes[1], sizes[2], sizes[3]
