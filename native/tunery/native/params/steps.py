"""The steps that post-ops are made of."""

from dataclasses import dataclass
from enum import Enum, auto


class ActivationAlgorithm(Enum):
    relu = auto()
    logistic = auto()
    gelu_erf = auto()
    gelu_tanh = auto()
    tanh = auto()
    swish = auto()
    elu = auto()
    hardswish = auto()
    clip = auto()
    clip_v2 = auto()
    linear = auto()
    exp = auto()


class Combine(Enum):
    """How the running values meet an operand."""

    add = auto()
    sub = auto()
    mul = auto()
    div = auto()
    min = auto()
    max = auto()
    sum = auto()


@dataclass(frozen=True, kw_only=True)
class ActivationParams:
    """scale * algorithm(x; alpha, beta)."""

    algorithm: ActivationAlgorithm
    alpha: float
    beta: float
    scale: float = 1


@dataclass(frozen=True, kw_only=True)
class StepParams:
    """An activation if there is one, and else a combination with an operand."""

    activation: ActivationParams | None = None
    combine: Combine = Combine.sum
    scale: float = 1  # a sum adds scale * (operand - zero_point)
    zero_point: float = 0
