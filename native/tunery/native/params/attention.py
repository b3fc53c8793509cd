"""Attention, and what prepares its operands: the rotary embedding, and appending to a cache."""

from dataclasses import dataclass

from tunery.native.params import KernelParams
from tunery.native.params.dtype import DType
from tunery.native.params.gemm import TileParams


@dataclass(frozen=True, kw_only=True)
class HeadStrides:
    """Bytes between neighbours in a tensor of (batch, heads, tokens, width). They are 0 along a broadcast axis."""

    batch: int
    head: int
    token: int


@dataclass(frozen=True, kw_only=True)
class MaskParams:
    type: DType  # u8 is boolean
    rows: HeadStrides
    has_keys: bool  # or one value stands for a whole row


@dataclass(frozen=True, kw_only=True)
class AttentionParams:
    """The slots are query, key, value, the mask if there is one, and dst."""

    type: DType
    batch: int
    kv_heads: int
    group: int  # query heads for each of those
    queries: int
    keys: int
    width: int
    scale: float
    first_visible: int  # keys that the first query sees; each later one sees one more
    nan_if_hidden: bool
    query: HeadStrides
    key: HeadStrides
    value: HeadStrides
    dst: HeadStrides
    mask: MaskParams | None


@dataclass(frozen=True, kw_only=True)
class AttentionPanelsParams(KernelParams):
    attention: AttentionParams
    tile: TileParams  # its vectors make a panel
    panels: int  # that share one pass over the keys
    key_block: int
    staging: bool  # copy keys and values even if they are f32


@dataclass(frozen=True, kw_only=True)
class AttentionRowsParams(KernelParams):
    attention: AttentionParams
    splits: int  # of the keys
    key_block: int
    bundle: int  # key heads that take turns, block by block


@dataclass(frozen=True, kw_only=True)
class RotaryParams(KernelParams):
    type: DType
    batch: int
    heads: int
    tokens: int
    width: int
    src: HeadStrides
    angles: HeadStrides
    dst: HeadStrides


@dataclass(frozen=True, kw_only=True)
class AppendParams(KernelParams):
    """src_0 and dst are (tokens, batch, heads, width) in memory."""

    old_bytes: int
    batch: int
    heads: int
    tokens: int  # new ones
    row_bytes: int
    src: HeadStrides  # of the new tokens
