"""A product's config as numbers: its tiles, the work that they divide, and the memory that they take."""

import functools
import math
from dataclasses import dataclass
from typing import Any

from tunery.native.gpu.lowering import Gemm, in_strips, lower, unroll
from tunery.native.gpu.programs import Panel
from tunery.primitives.contraction import Contraction
from tunery.primitives.conv import Conv
from tunery.primitives.results import Config
from tunery.primitives.target import Hardware

PIECES = {"bf16x3": 2, "bf16x6": 3}  # of each factor, for the dots that are split products
_PIECE_BYTES = 2


@dataclass(frozen=True)
class Blocking:
    """A config's values. They are named as its parameters are."""

    dot: str
    tile_m: int
    tile_n: int
    tile_k: int
    warps: int
    stages: int
    split: int = 1
    sum: str = "two_pass"
    band: int = 1
    mfma: int = 0
    phases: str = "together"
    loads: str = "runs"
    strip: int = 1
    turns: int = 1
    cut_ahead: str = "none"

    @property
    def panels(self) -> tuple[Panel, ...]:
        """Each is a power of two, for Triton. Odd tiles are mirrored, so that each starts at a multiple of itself."""
        if self.tile_n % 3:
            return (Panel(self.tile_n),)
        third = self.tile_n // 3
        return Panel(2 * third, even=0, odd=third), Panel(third, even=2 * third, odd=0)

    @property
    def is_cut_ahead(self) -> tuple[bool, bool]:
        """The left factor and the right one."""
        return self.cut_ahead == "both", self.cut_ahead != "none"


def steps_per_part(depth: int, tile_k: int, split: int) -> int:
    return -(-depth // (tile_k * split))


def blocking_of(config: Config) -> Blocking:
    """A parameter that a stored config lacks has the value that it implied."""
    fields: dict[str, Any] = dict(config)
    return Blocking(**fields)


def gemms_of(problem: Contraction, phases: str, strip: int) -> tuple[Gemm, ...]:
    gemms = lower(problem, phases == "apart")
    if strip > 1 and isinstance(problem, Conv):
        return tuple(in_strips(gemm, len(problem.input) - 1, strip) for gemm in gemms)
    return gemms


@dataclass(frozen=True)
class Work:
    """The sizes of a product, what a program does at each step, and the elements of the two factors."""

    matrices: int
    rows: int
    columns: int
    depth: int
    lefts: int
    rights: int
    totals: int
    products: int
    factors: tuple[int, ...]

    @property
    def results(self) -> int:
        return self.totals * self.matrices * self.rows * self.columns

    def programs(self, blocking: Blocking) -> int:
        """If each took one turn."""
        return self.matrices * -(-self.rows // blocking.tile_m) * -(-self.columns // blocking.tile_n) * blocking.split


def work_of(problem: Contraction, blocking: Blocking) -> Work:
    """That of the largest phase."""
    return _work(problem, blocking.phases, blocking.strip)


@functools.lru_cache(maxsize=1024)
def _work(problem: Contraction, phases: str, strip: int) -> Work:
    gemm = max(gemms_of(problem, phases, strip), key=lambda gemm: math.prod(gemm.sizes))
    matrices, rows, columns, depth = gemm.sizes
    tiles = unroll(gemm)
    counts = len(tiles.lefts), len(tiles.rights), len(tiles.results), sum(map(len, tiles.products))
    factors = tuple(math.prod(problem.tensors[factor.name].shape) for factor in gemm.factors)
    return Work(matrices, rows, columns, depth, *counts, factors)


def shared_bytes(problem: Contraction, hardware: Hardware, blocking: Blocking) -> int:
    """An estimate. The compiler has the last word."""
    work, element = work_of(problem, blocking), next(iter(problem.inputs.values())).dtype.itemsize
    buffers = max(blocking.stages - 1, 1) if hardware.device == "hip" else blocking.stages
    pieces = PIECES.get(blocking.dot, 0) * _PIECE_BYTES
    left, right = (buffers * pieces if ahead else buffers * element + pieces for ahead in blocking.is_cut_ahead)
    return (blocking.tile_m * work.lefts * left + blocking.tile_n * work.rights * right) * blocking.tile_k
