"""Group normalization."""

from collections.abc import Sequence
from dataclasses import dataclass

from tunery.native.params import KernelParams
from tunery.native.params.channels import ChannelViewParams
from tunery.native.params.dtype import DType
from tunery.native.params.norm import NormSlots
from tunery.native.params.steps import ActivationParams


@dataclass(frozen=True, kw_only=True)
class GroupNormParams(KernelParams):
    dst: int
    slots: NormSlots
    view: ChannelViewParams
    groups: int
    src_type: DType
    dst_type: DType
    global_stats: bool
    epsilon: float
    activations: Sequence[ActivationParams]
    split_positions: bool  # or else threads share out the groups of all images
