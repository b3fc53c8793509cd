"""How the threads of Winograd's forward solver share out the work, and what each way should cost."""

from typing import NamedTuple

from tunery.native.contraction import blocking
from tunery.native.contraction.blocking import BARRIER_COST, EXCHANGE_COST, ceil_div
from tunery.native.contraction.form import Form
from tunery.native.contraction.winograd_tiles import TRANSFORM_COST
from tunery.native.machine import isa_of
from tunery.primitives.target import Target

BLOCKS, POINTS = "blocks", "points"


class Sharing(NamedTuple):
    way: str
    column_parts: int = 1


def weights_stay_in_cache(form: Form, target: Target, points: int) -> bool:
    return 4 * points * form.in_channels * form.out_channels <= 0.7 * target.hardware.l2_bytes


def default_sharing(form: Form, target: Target, threads: int, tiles: int, points: int) -> Sharing:
    if threads <= 2:
        # With few tiles to share, threads do better to share the weights, though each then transforms every tile.
        few_tiles = tiles < 40 * threads and form.out_channels >= max(32, 3 * tiles) * threads
        return Sharing(BLOCKS, threads if few_tiles and not weights_stay_in_cache(form, target, points) else 1)
    by_blocks = [Sharing(BLOCKS, parts) for parts in blocking.part_choices(target) if threads % parts == 0]
    return min([*by_blocks, Sharing(POINTS)], key=lambda way: _cost(form, target, threads, tiles, points, way))


def _cost(form: Form, target: Target, threads: int, tiles: int, points: int, sharing: Sharing) -> float:
    """Of the busiest thread, in multiply-add instructions."""
    lanes, read_cost = isa_of(target).lanes, blocking.read_cost(target, threads)
    in_vectors = ceil_div(form.in_channels, lanes)
    tile = blocking.default_tile(target, form.out_channels, sharing.column_parts)
    vectors = blocking.busiest_vectors(target, form.out_channels, tile, sharing.column_parts)
    weights = points * form.in_channels * vectors
    transformed = points * (in_vectors + vectors)  # for each tile
    if sharing.way == BLOCKS:
        own_tiles = ceil_div(tiles, threads // sharing.column_parts)
        return own_tiles * (weights + TRANSFORM_COST * transformed) + read_cost * weights
    # The steps are cut finely enough to come out even, but what one thread transforms another multiplies.
    exchanged = (TRANSFORM_COST + EXCHANGE_COST * lanes / 16) * transformed
    return (tiles * (weights + exchanged) + read_cost * weights) / threads + 2 * BARRIER_COST
