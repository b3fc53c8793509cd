"""Winograd convolution, in all three directions."""

from dataclasses import dataclass

from tunery.native.params import KernelParams
from tunery.native.params.convolution import AttributesParams, ConvolutionParams, Packing, ThreadGridParams
from tunery.native.params.gemm import TileParams
from tunery.native.params.gradient import WeightGradientParams


@dataclass(frozen=True, kw_only=True)
class WinogradTilesParams:
    height: int  # of a tile, in outputs
    width: int
    per_block: int  # tiles that are at their points at a time


@dataclass(frozen=True, kw_only=True)
class WinogradParams(KernelParams):
    convolution: ConvolutionParams
    attributes: AttributesParams
    tiles: WinogradTilesParams
    tile: TileParams  # the microkernel's
    grid: ThreadGridParams
    by_points: bool  # whether all threads share each step of a block, which is then larger by their number
    packing: Packing
    block_panels: int
    chunk_words: int
    prefetch: bool


@dataclass(frozen=True, kw_only=True)
class WinogradGradientParams(KernelParams):
    gradient: WeightGradientParams
    tiles: WinogradTilesParams
    prefetch: bool
