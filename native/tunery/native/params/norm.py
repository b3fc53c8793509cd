"""Layer, batch and local response normalization. A tensor's slot is None where the problem lacks it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from tunery.native.params import KernelParams
from tunery.native.params.channels import ChannelViewParams
from tunery.native.params.dtype import DType


@dataclass(frozen=True, kw_only=True)
class NormSlots:
    mean: int | None
    variance: int | None
    scale: int | None
    shift: int | None


@dataclass(frozen=True, kw_only=True)
class LayerNormParams(KernelParams):
    dst: int | None
    slots: NormSlots
    src_type: DType
    dst_type: DType
    global_stats: bool
    rms: bool
    epsilon: float
    rows: int
    length: int  # of a row
    block_rows: int


@dataclass(frozen=True, kw_only=True)
class BatchNormParams(KernelParams):
    dst: int | None  # diff_src, backward
    slots: NormSlots
    diff_dst: int | None
    diff_scale: int | None
    diff_shift: int | None
    workspace: int | None
    view: ChannelViewParams
    type: DType
    global_stats: bool
    relu: bool
    epsilon: float
    split_positions: bool  # or else threads share out the blocks of channels


@dataclass(frozen=True, kw_only=True)
class LrnParams(KernelParams):
    view: ChannelViewParams
    extents: Annotated[Sequence[int], 3]  # depth, height and width
    type: DType
    backward: bool
    within: bool  # whether the window spans positions of one channel, or channels
    half: int  # neighbours that the window reaches each way
    weight: float  # alpha over the window's size
    beta: float
    k: float
    width: int  # of a tile: positions, or channels where the window is within one
