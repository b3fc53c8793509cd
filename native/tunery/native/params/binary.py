"""An operation on two tensors, element by element."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated

from tunery.native.params import KernelParams
from tunery.native.params.dtype import DType
from tunery.native.params.pointwise import LoopNestParams


class BinaryAlgorithm(Enum):
    add = auto()
    sub = auto()
    mul = auto()
    div = auto()
    min = auto()
    max = auto()
    ge = auto()
    gt = auto()
    le = auto()
    lt = auto()
    eq = auto()
    ne = auto()


@dataclass(frozen=True, kw_only=True)
class SourceScaleParams:
    slot: int | None
    type: DType


@dataclass(frozen=True, kw_only=True)
class BinaryParams(KernelParams):
    algorithm: BinaryAlgorithm
    scales: Annotated[Sequence[SourceScaleParams], 2]
    boxes: Sequence[LoopNestParams]  # their operands are dst, both sources, then those of the steps
