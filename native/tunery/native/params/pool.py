"""Max and average pooling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from tunery.native.params import KernelParams
from tunery.native.params.channels import ChannelViewParams
from tunery.native.params.dtype import DType


@dataclass(frozen=True, kw_only=True)
class PoolAxisParams:
    """The window along one spatial axis. Every output's window holds at least one input."""

    input: int = 1
    output: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    padding: int = 0


@dataclass(frozen=True, kw_only=True)
class PoolParams(KernelParams):
    view: ChannelViewParams  # of src
    axes: Annotated[Sequence[PoolAxisParams], 3]  # depth, height and width
    src_type: DType
    dst_type: DType
    maximum: bool  # or else the average
    divisor: float  # of an average; 0 to count the taps
    tile_channels: int
    tile_rows: int
    tile_columns: int
