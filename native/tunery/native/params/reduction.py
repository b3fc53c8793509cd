"""Reductions."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from tunery.native.params import KernelParams
from tunery.native.params.pointwise import LoopNestParams


class Fold(Enum):
    """How a term joins a running result."""

    add = auto()
    add_magnitude = auto()
    add_square = auto()
    max = auto()
    min = auto()
    mul = auto()


@dataclass(frozen=True, kw_only=True)
class ReductionParams(KernelParams):
    """A result is max(folded / divisor + addend, least), or its square root, and then goes through the steps."""

    fold: Fold
    divisor: float
    addend: float
    least: float
    root: bool
    boxes: Sequence[LoopNestParams]  # over the results; their operands are src, dst, then those of the steps
    term_counts: Sequence[int]  # the loops over one result's terms, outermost first
    term_strides: Sequence[int]
    split_terms: bool  # or else threads share out the tiles of results
