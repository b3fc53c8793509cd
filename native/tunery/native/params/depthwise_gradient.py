"""The gradient of a depthwise convolution's weights."""

from dataclasses import dataclass

from tunery.native.params import KernelParams
from tunery.native.params.convolution import ConvolutionParams
from tunery.native.params.gradient import BiasGradientParams


@dataclass(frozen=True, kw_only=True)
class DepthwiseGradientParams(KernelParams):
    convolution: ConvolutionParams
    bias: BiasGradientParams | None
    column_parts: int  # of the channels; the threads that remain split the rows
    run: int  # most positions of diff_dst held in registers
    band_rows: int
    prefetch: bool
