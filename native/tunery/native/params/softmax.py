"""Softmax, with a vector either along its axis or across it."""

from dataclasses import dataclass

from tunery.native.params import KernelParams
from tunery.native.params.channels import ChannelViewParams
from tunery.native.params.dtype import DType


@dataclass(frozen=True, kw_only=True)
class SoftmaxRowsParams(KernelParams):
    src_type: DType
    dst_type: DType
    logarithm: bool
    rows: int
    length: int  # of a row
    block_rows: int


@dataclass(frozen=True, kw_only=True)
class SoftmaxColumnsParams(KernelParams):
    src_type: DType
    dst_type: DType
    logarithm: bool
    view: ChannelViewParams  # its channels are the softmax's axis
    width: int  # softmaxes side by side, a multiple of the lanes
