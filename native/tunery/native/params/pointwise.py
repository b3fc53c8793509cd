"""Element-by-element work between any layouts and types."""

from collections.abc import Sequence
from dataclasses import dataclass

from tunery.native.params import KernelParams
from tunery.native.params.dtype import DType
from tunery.native.params.steps import StepParams


@dataclass(frozen=True, kw_only=True)
class OperandParams:
    slot: int
    type: DType
    offset: int  # in elements, like the strides
    strides: Sequence[int]  # one per loop


@dataclass(frozen=True, kw_only=True)
class LoopNestParams:
    """Loops in which every operand has constant strides. A tile's columns are the innermost one."""

    counts: Sequence[int]
    tile: Sequence[int]  # its extent along each loop
    row_loop: int  # the loop that makes a tile's rows
    operands: Sequence[OperandParams]  # dst, src, then those of the steps; with dst alone, it is zeroed
    steps: Sequence[StepParams]


@dataclass(frozen=True, kw_only=True)
class PointwiseParams(KernelParams):
    boxes: Sequence[LoopNestParams]
