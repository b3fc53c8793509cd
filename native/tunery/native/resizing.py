"""Takes a plan to another length of its tensors' outermost axis, far sooner than it could be planned afresh.

No stride depends on that length, except a mask's. Blocks of rows are cut again, no larger than they were and so that
they still go round the threads.
"""

from dataclasses import replace

from tunery.native.contraction.amx_unit import TILE
from tunery.native.contraction.blocking import box_extent, ceil_div, even_piece
from tunery.native.params import KernelParams
from tunery.native.params.amx import AmxParams, Source
from tunery.native.params.attention import (
    AppendParams,
    AttentionPanelsParams,
    AttentionParams,
    AttentionRowsParams,
    HeadStrides,
)
from tunery.native.params.byte_pairs import BytePairsParams
from tunery.native.params.compressed import CompressedParams
from tunery.native.params.convolution import ConvolutionParams
from tunery.native.params.direct import DirectParams
from tunery.native.params.few_columns import FewColumnsParams
from tunery.native.params.norm import LayerNormParams
from tunery.native.params.quantized_rows import QuantizedRowsParams
from tunery.native.plan import NativePlan


def with_fewer_rows(plan: NativePlan, rows: int) -> NativePlan | None:
    """Of a linear layer or a layer norm. The same packed weights serve both. None if it has to be planned afresh."""
    params = _recut(plan.stages[0], rows) if len(plan.stages) == 1 else None
    return plan.restaged(params) if params else None


def with_cache_length(plan: NativePlan, length: int) -> NativePlan | None:
    """Of attention or of appending, planned for a cache of two tokens or more. None if it has to be planned afresh."""
    match plan.stages:
        case [AppendParams() as params]:
            return plan.restaged(replace(params, old_bytes=length * params.batch * params.heads * params.row_bytes))
        case [AttentionRowsParams() | AttentionPanelsParams() as params] if _has_open_end(params.attention):
            return plan.restaged(replace(params, attention=_with_keys(params.attention, length)))
    return None


def _has_open_end(attention: AttentionParams) -> bool:
    tokens_first = all(each.token > max(each.batch, each.head) for each in (attention.key, attention.value))
    return tokens_first and attention.first_visible == attention.keys


def _with_keys(attention: AttentionParams, keys: int) -> AttentionParams:
    if (mask := attention.mask) and mask.has_keys:
        strides = {axis: stride // attention.keys * keys for axis, stride in vars(mask.rows).items()}
        mask = replace(mask, rows=HeadStrides(**strides))
    return replace(attention, keys=keys, first_visible=keys, mask=mask)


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
        case LayerNormParams():
            return replace(params, rows=rows)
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
