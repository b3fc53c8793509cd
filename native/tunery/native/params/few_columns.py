"""A matrix product whose vectors run along the reduction."""

from dataclasses import dataclass

from tunery.native.params import KernelParams
from tunery.native.params.convolution import AttributesParams, ConvolutionParams, Packing, ThreadGridParams


@dataclass(frozen=True, kw_only=True)
class FewColumnsParams(KernelParams):
    convolution: ConvolutionParams
    attributes: AttributesParams
    grid: ThreadGridParams
    packing: Packing
    box_rows: int
    chunk_vectors: int  # of the reduction
    prefetch: bool
