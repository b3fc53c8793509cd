"""The microkernel, and the kernel that measures its ceiling."""

from dataclasses import dataclass

from tunery.native.params import KernelParams


@dataclass(frozen=True, kw_only=True)
class TileParams:
    """The sums that the microkernel holds in registers."""

    dot: str  # the multiply-add instruction; gemm/dot.h says which each instruction set has
    rows: int
    vectors: int


@dataclass(frozen=True, kw_only=True)
class PeakParams(KernelParams):
    dot: str
    instructions: int  # on each thread
