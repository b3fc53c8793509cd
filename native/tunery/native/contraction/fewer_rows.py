"""Takes a linear layer's plan to fewer rows, in a small part of the time that planning them afresh would.

Its rows are the outermost axis of every tensor, so no stride depends on their number. Only the blocks are cut again,
no larger than they were and so that they still go round the threads.
"""

from dataclasses import replace

from tunery.native.contraction.amx_unit import TILE
from tunery.native.contraction.blocking import box_extent, ceil_div, even_piece
from tunery.native.params import KernelParams
from tunery.native.params.amx import AmxParams, Source
from tunery.native.params.byte_pairs import BytePairsParams
from tunery.native.params.compressed import CompressedParams
from tunery.native.params.convolution import ConvolutionParams
from tunery.native.params.direct import DirectParams
from tunery.native.params.few_columns import FewColumnsParams
from tunery.native.params.quantized_rows import QuantizedRowsParams
from tunery.native.plan import NativePlan


def with_fewer_rows(plan: NativePlan, rows: int) -> NativePlan | None:
    """The same packed weights serve both. None for a kernel that has to be planned afresh."""
    params = _recut(plan.stages[0], rows) if len(plan.stages) == 1 else None
    return params and plan.restaged(params)


def _recut(params: KernelParams, rows: int) -> KernelParams | None:
    match params:
        case DirectParams():
            return _recut_direct(params, rows)
        case BytePairsParams():
            return _recut_byte_pairs(params, rows)
        case AmxParams():
            return _recut_amx(params, rows)
        case QuantizedRowsParams():
            direct, amx = (
                params.direct and _recut_direct(params.direct, rows),
                params.amx and _recut_amx(params.amx, rows),
            )
            byte_pairs = params.byte_pairs and _recut_byte_pairs(params.byte_pairs, rows)
            return replace(params, rows=rows, direct=direct, byte_pairs=byte_pairs, amx=amx)
        case CompressedParams():
            return replace(params, convolution=_resized(params.convolution, rows), rows=even_piece(rows, params.rows))
        case FewColumnsParams():
            return replace(params, convolution=_resized(params.convolution, rows))
    return None


def _recut_direct(params: DirectParams, rows: int) -> DirectParams:
    box = box_extent((rows, 1, 1, 1), params.box[0], _row_parts(params))
    return replace(params, convolution=_resized(params.convolution, rows), box=box)


def _recut_byte_pairs(params: BytePairsParams, rows: int) -> BytePairsParams:
    return replace(params, narrow=_recut_direct(params.narrow, rows), wide=_recut_direct(params.wide, rows))


def _recut_amx(params: AmxParams, rows: int) -> AmxParams:
    (tiles,) = box_extent([ceil_div(rows, TILE)], params.box[0] // TILE, _row_parts(params))
    source = params.source if rows >= TILE else Source.staged  # a tile would read past the last row
    return replace(params, convolution=_resized(params.convolution, rows), box=[TILE * tiles, 1, 1, 1], source=source)


def _resized(convolution: ConvolutionParams, rows: int) -> ConvolutionParams:
    outermost, *others = convolution.axes
    return replace(convolution, axes=[replace(outermost, input=rows, output=rows), *others])


def _row_parts(params: DirectParams | AmxParams) -> int:
    return params.threads // (params.grid.column_parts * params.grid.splits)
