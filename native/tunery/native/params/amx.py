"""The kernels on AMX's tiles."""

from dataclasses import dataclass
from enum import Enum, auto

from tunery.native.params import KernelParams
from tunery.native.params.convolution import AttributesParams, ConvolutionParams, Extents, Packing, ThreadGridParams
from tunery.native.params.gradient import WeightGradientParams
from tunery.native.params.winograd import WinogradTilesParams


class TileProduct(Enum):
    """bf16x3 and bf16x6 multiply f32 as that many products of bf16 pieces; see amx/pieces.h."""

    bf16 = auto()
    bf16x3 = auto()
    bf16x6 = auto()
    u8s8 = auto()
    s8s8 = auto()


class Source(Enum):
    """A folded source is staged with a whole window along the width at each position, so few channels fill a tile."""

    staged = auto()
    folded = auto()
    in_place = auto()


@dataclass(frozen=True, kw_only=True)
class UnitParams:
    product: TileProduct
    modelled: bool  # whether the tile instructions run in software


@dataclass(frozen=True, kw_only=True)
class AmxParams(KernelParams):
    convolution: ConvolutionParams
    attributes: AttributesParams
    unit: UnitParams
    grid: ThreadGridParams
    box: Extents
    source: Source
    packing: Packing
    block_panels: int
    chunk_steps: int
    rows_outer: bool  # whether a thread's outer loop walks boxes, or blocks of panels
    prefetch: bool


@dataclass(frozen=True, kw_only=True)
class AmxGradientParams(KernelParams):
    gradient: WeightGradientParams  # its register tile only gives the width of a panel
    unit: UnitParams
    box: Extents
    staged: bool  # even what could be read where it lies


@dataclass(frozen=True, kw_only=True)
class AmxWinogradParams(KernelParams):
    convolution: ConvolutionParams
    attributes: AttributesParams
    tiles: WinogradTilesParams
    unit: UnitParams  # of a split product
    grid: ThreadGridParams
    packing: Packing
    chunk_steps: int
    prefetch: bool


@dataclass(frozen=True, kw_only=True)
class AmxPeakParams(KernelParams):
    unit: UnitParams
    steps: int  # of 2 x 2 tiles, on each thread
