"""How the direct solver's threads share out the rows, the columns and the reduction, and what each way should cost."""

import math
from typing import NamedTuple

from tunery.native.contraction import blocking
from tunery.native.contraction.blocking import BARRIER_COST, EXCHANGE_COST, ceil_div
from tunery.native.contraction.form import Form
from tunery.native.machine import isa_of
from tunery.primitives.target import Target

_MOST_BOX_ROWS = 216  # of the usual defaults
_LEAST_SPLIT_WORDS = 16
_SPLIT_BYTES_PER_THREAD = 256 << 10  # of sums, which bounds the scratch


class Grid(NamedTuple):
    row_parts: int
    column_parts: int
    splits: int


def split_choices(form: Form, target: Target, words: int, least_words: int = _LEAST_SPLIT_WORDS) -> tuple[int, ...]:
    """Splitting the reduction pays only where a few outputs have long sums."""
    if form.depthwise:
        return (1,)
    sums_bytes = 4 * form.matrices * math.prod(form.outputs) * max(form.out_channels, 16)
    most = min(words // least_words, target.threads * _SPLIT_BYTES_PER_THREAD // sums_bytes)
    return tuple(splits for splits in blocking.part_choices(target) if splits == 1 or splits <= most)


def all_grids(target: Target, threads: int, splits: tuple[int, ...]) -> list[Grid]:
    return [
        Grid(threads // (column_parts * split_count), column_parts, split_count)
        for split_count in splits
        for column_parts in blocking.part_choices(target)
        if threads % (column_parts * split_count) == 0
    ]


def ranked_grids(
    form: Form, target: Target, words: int, threads: int, splits: tuple[int, ...], tile: str | None = None
) -> list[Grid]:
    """Every grid of that many threads, the one expected to be fastest first.

    A row's sum has `words` steps. Without a `tile`, each grid gets the one that suits it.
    """
    grids = all_grids(target, threads, splits)
    own_rows = {parts: _busiest_rows(form, parts) for parts in {grid.row_parts for grid in grids}}
    return sorted(grids, key=lambda grid: _cost(form, target, words, grid, own_rows[grid.row_parts], tile))


def _busiest_rows(form: Form, row_parts: int) -> float:
    box = blocking.box_extent(form.outputs, _MOST_BOX_ROWS, row_parts, form.matrices)
    boxes = form.matrices * math.prod(map(ceil_div, form.outputs, box))
    own_boxes, all_rows = ceil_div(boxes, row_parts), form.matrices * math.prod(form.outputs)
    # The boxes at the ends are smaller. Only a part with a good share of all boxes is sure to get its share of those.
    return all_rows * own_boxes / boxes if row_parts <= 2 < boxes else min(own_boxes * math.prod(box), all_rows)


def _cost(form: Form, target: Target, words: int, grid: Grid, rows: float, tile: str | None) -> float:
    """Of the busiest thread, which has that many rows, in multiply-add instructions."""
    isa = isa_of(target)
    tile = tile or blocking.default_tile(target, form.out_channels, grid.column_parts)
    vectors = blocking.busiest_vectors(target, form.out_channels, tile, grid.column_parts)
    own_words = ceil_div(words, grid.splits)
    multiplying = rows * vectors * own_words
    # Padding is never multiplied. Halves save that work alike, but of more parts some lie in the middle and save none.
    if max(grid.row_parts / form.outputs[0], grid.splits) <= 2:
        multiplying *= math.prod(1 - axis.padded_fraction for axis in form.axes)

    # A thread reads all of the operand that the grid does not cut, so it is best to cut the larger one.
    all_rows = form.matrices * math.prod(form.outputs)
    inputs = form.matrices * math.prod(axis.input for axis in form.axes) * rows / all_rows
    source_vectors = inputs * (vectors if form.depthwise else own_words / min(form.taps, own_words) / isa.lanes)
    weights_vectors = ceil_div(form.matrices, grid.row_parts) * vectors * own_words
    reading = blocking.read_cost(target, math.prod(grid)) * (source_vectors + weights_vectors)

    adding_splits = BARRIER_COST + EXCHANGE_COST * rows * vectors if grid.splits > 1 else 0
    # Depthwise threads that share positions would share cache lines, and each stage them.
    return (multiplying + reading + adding_splits) * (grid.column_parts if form.depthwise else 1)
