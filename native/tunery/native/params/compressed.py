"""Products with weights that stay compressed in memory, and the quantizer that makes such weights."""

from dataclasses import dataclass
from enum import Enum, auto

from tunery.native.params import KernelParams
from tunery.native.params.convolution import AttributesParams, ConvolutionParams


class Product(Enum):
    """How a block is multiplied; compressed/tiles.h says what each costs."""

    unpacked = auto()
    widened = auto()
    s16 = auto()
    u4s8 = auto()
    u8s8 = auto()
    sdot = auto()


@dataclass(frozen=True, kw_only=True)
class CompressedParams(KernelParams):
    convolution: ConvolutionParams
    attributes: AttributesParams
    bits: int  # of one weight
    group: int  # neighbours along the reduction that share their scale and zero point
    src_group: int  # neighbours that are quantized together, or 0 to leave the source as it is
    packed_ahead: bool
    product: Product
    rows: int  # of one work item
    panels: int  # of one work item
    chunk_blocks: int  # of a panel, which stay in L1 while all of an item's rows meet them
    prefetch_bytes: int
    stealing: bool


@dataclass(frozen=True, kw_only=True)
class QuantizerParams(KernelParams):
    """From f32 values in slot 0 to signed bytes in slot 1, and an f16 scale for each group in slot 2."""

    groups: int
    group: int
    bits: int
