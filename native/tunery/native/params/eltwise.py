"""An activation or its gradient."""

from dataclasses import dataclass
from enum import Enum, auto

from tunery.native.params import KernelParams
from tunery.native.params.dtype import DType
from tunery.native.params.steps import ActivationParams


class Pass(Enum):
    forward = auto()
    backward = auto()
    backward_from_dst = auto()


@dataclass(frozen=True, kw_only=True)
class EltwiseParams(KernelParams):
    activation: ActivationParams
    direction: Pass
    type: DType
    bytes: int  # of each tensor
    table: bool  # or else the formula
    streaming: bool  # whether stores bypass the cache
    prefetch: int  # bytes ahead, or 0
