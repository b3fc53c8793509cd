"""int8 without VNNI, where the weights decide the instruction."""

from dataclasses import dataclass

from tunery.native.params import KernelParams
from tunery.native.params.direct import DirectParams


@dataclass(frozen=True, kw_only=True)
class BytePairsParams(KernelParams):
    """Two ways to run one problem, which both pack ahead; see conv/byte_pairs.cpp."""

    narrow: DirectParams  # with the dot u8s7
    wide: DirectParams  # with s16
