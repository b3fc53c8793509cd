"""A floating-point source that is quantized row by row for a kernel of integers."""

from collections.abc import Sequence
from dataclasses import dataclass

from tunery.native.params import KernelParams
from tunery.native.params.amx import AmxParams
from tunery.native.params.byte_pairs import BytePairsParams
from tunery.native.params.direct import DirectParams


@dataclass(frozen=True, kw_only=True)
class QuantizedRowsParams(KernelParams):
    """See compressed/quantized_rows.cpp. It has one of the three kernels, whose slots are those of its own problem."""

    rows: int
    depth: int
    outer_slots: Sequence[int]  # for each of those slots; -1 where this kernel makes the tensor
    src_slot: int
    row_scales_slot: int
    zero_point_slot: int
    weights_scales_slot: int | None
    weights_scales_bytes: int
    direct: DirectParams | None = None
    byte_pairs: BytePairsParams | None = None
    amx: AmxParams | None = None
