"""Depthwise convolution that slides along the width."""

from dataclasses import dataclass

from tunery.native.params import KernelParams
from tunery.native.params.convolution import AttributesParams, ConvolutionParams, Packing, ThreadGridParams


@dataclass(frozen=True, kw_only=True)
class DepthwiseParams(KernelParams):
    convolution: ConvolutionParams
    attributes: AttributesParams
    grid: ThreadGridParams
    packing: Packing
    run: int  # outputs held in registers
    block_rows: int
    block_vectors: int
    band_rows: int
    prefetch: bool
