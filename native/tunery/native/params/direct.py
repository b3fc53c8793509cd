"""The direct algorithm, forward and for the gradient of the data."""

from dataclasses import dataclass
from enum import Enum, auto

from tunery.native.params import KernelParams
from tunery.native.params.convolution import AttributesParams, ConvolutionParams, Extents, Packing, ThreadGridParams
from tunery.native.params.gemm import TileParams


class Prefetch(Enum):
    none = auto()
    weights = auto()
    source = auto()
    result = auto()


@dataclass(frozen=True, kw_only=True)
class UnfoldParams:
    """A position's channels are a whole window along the width; see Form.unfolded. Both count elements of src."""

    leading_padding: int
    row_length: int


@dataclass(frozen=True, kw_only=True)
class SpreadParams:
    """The channels of one group, where several groups share a vector; see Form.as_depthwise."""

    in_channels: int
    out_channels: int


@dataclass(frozen=True, kw_only=True)
class StagingParams:
    """How a box of the source is copied to scratch."""

    padding_lines: int  # cache lines after each position
    unfold: UnfoldParams | None
    spread: SpreadParams | None


@dataclass(frozen=True, kw_only=True)
class PanelsParams:
    packing: Packing
    per_block: int
    padding_lines: int  # cache lines after each panel


@dataclass(frozen=True, kw_only=True)
class DirectParams(KernelParams):
    convolution: ConvolutionParams
    attributes: AttributesParams
    tile: TileParams
    grid: ThreadGridParams
    box: Extents
    panels: PanelsParams
    chunk_words: int
    rows_outer: bool  # whether a thread's outer loop walks boxes, or blocks of panels
    staged: bool  # or else the source is read where it lies
    staging: StagingParams
    prefetch: Prefetch
