"""The one form of every contraction, which geometry/convolution.h explains, and what its kernels share."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated

from tunery.native.params.dtype import DType
from tunery.native.params.steps import StepParams

# One number for each of images, depth, height and width.
Extents = Annotated[Sequence[int], 4]


class Packing(Enum):
    """When the weights become panels: once, on every run, or never because they are read where they lie."""

    ahead = auto()
    each_run = auto()
    none = auto()


@dataclass(frozen=True, kw_only=True)
class AxisParams:
    """Output o and tap k meet at input (o * stride - padding + k * dilation) / divisor, if that is whole and inside."""

    input: int
    output: int
    kernel: int
    stride: int
    divisor: int
    dilation: int
    padding: int


@dataclass(frozen=True, kw_only=True)
class ViewParams:
    """An activation tensor. Strides count elements, and are 0 along a broadcast axis."""

    slot: int
    type: DType
    batch_strides: Sequence[int]
    strides: Extents
    channel_stride: int  # between blocks, where there are any
    block: int  # channels per block, or 0


@dataclass(frozen=True, kw_only=True)
class WeightsParams:
    """The weights, or their gradient. Strides count elements."""

    slot: int
    type: DType
    batch_strides: Sequence[int]
    tap_strides: Extents  # negative where the weights are mirrored
    first_tap: int  # its offset, which is 0 unless they are
    group_stride: int
    in_stride: int
    out_stride: int


@dataclass(frozen=True, kw_only=True)
class ConvolutionParams:
    axes: Annotated[Sequence[AxisParams], 4]
    batch: Sequence[int]
    groups: int
    in_channels: int  # per group
    out_channels: int  # per group
    depthwise: bool
    src: ViewParams
    dst: ViewParams
    weights: WeightsParams


@dataclass(frozen=True, kw_only=True)
class Coefficients:
    """Scales, zero points or a bias: one value per (in channel, out channel) or fewer, shared by groups of those."""

    slot: int
    type: DType
    in_stride: int = 0
    out_stride: int
    in_group: int = 1
    out_group: int = 1


@dataclass(frozen=True, kw_only=True)
class PostOpParams:
    step: StepParams
    operand: ViewParams | None = None  # unless the step is an activation


@dataclass(frozen=True, kw_only=True)
class AttributesParams:
    """What happens to the operands before the products, and to the sums after them."""

    src_scales: Coefficients | None
    src_zero_points: Coefficients | None
    weights_scales: Coefficients | None  # applied to the sums
    dequantize_scales: Coefficients | None  # applied to integer weights as they are packed
    weights_zero_points: Coefficients | None
    bias: Coefficients | None
    post_ops: Sequence[PostOpParams]
    dst_scales: Coefficients | None
    dst_zero_points: Coefficients | None
    raw: bool  # integer sums go to dst as they are


@dataclass(frozen=True, kw_only=True)
class ThreadGridParams:
    """The threads form a grid; see geometry/thread_grid.h."""

    column_parts: int
    splits: int = 1  # of the reduction; the threads that remain share out the rows
    stealing: bool  # whether a thread that is done takes over a neighbour's work
