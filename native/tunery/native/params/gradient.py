"""The gradients of the weights and of the bias."""

from dataclasses import dataclass

from tunery.native.params import KernelParams
from tunery.native.params.convolution import ConvolutionParams, Extents, ViewParams
from tunery.native.params.dtype import DType
from tunery.native.params.gemm import TileParams


@dataclass(frozen=True, kw_only=True)
class BiasGradientParams:
    slot: int
    type: DType
    diff_dst: ViewParams
    channels: int
    positions: Extents


@dataclass(frozen=True, kw_only=True)
class WeightGradientParams:
    """What every algorithm needs; see conv/weight_gradient.h."""

    convolution: ConvolutionParams
    bias: BiasGradientParams | None
    tile: TileParams
    block_channels: int  # a task's in channels
    block_panels: int  # and its panels of out channels
    splits: int  # of the reduction over positions


@dataclass(frozen=True, kw_only=True)
class DirectGradientParams(KernelParams):
    gradient: WeightGradientParams
    box: Extents
    staged: bool  # or else the source is read where it lies
    prefetch: bool
