"""Register tiles, block sizes and thread grids: the parameters that all contraction solvers share.

docs/kernels.md defines the words. Costs are in the time of one multiply-add instruction.
"""

import math
from collections.abc import Sequence

from tunery.native.machine import isa_of
from tunery.native.params.convolution import ThreadGridParams
from tunery.native.params.gemm import TileParams
from tunery.native.solver import most_threads, thread_counts
from tunery.primitives.results import Config
from tunery.primitives.target import Target

QUAD_DOTS = ("usmmla", "sdot", "u8s8", "u8s7")  # the instructions on bytes, the fastest first
ELEMENTS_PER_WORD = {"f32": 1, "split": 2, "bf16": 2, "bfmmla": 2, "s16": 2} | dict.fromkeys(QUAD_DOTS, 4)

# Rows x vectors, within the limits of gemm/microkernel.h. The widest comes first.
_TILES = {32: ("6x4", "5x4", "8x3", "6x3", "8x2", "8x1"), 16: ("4x3", "6x2", "5x2", "8x1")}
# How much longer a multiply-add takes in a tile of that many vectors, by registers. Narrow tiles load more for each.
_SLOWDOWNS = {32: {1: 1.3, 2: 1.03, 3: 1.02, 4: 1}, 16: {1: 1.3, 2: 1, 3: 1.02}}
# Below this, waking a team costs more than it saves.
_INSTRUCTIONS_FOR_A_TEAM = 16_000
# The whole team wakes anyway, so each further thread needs less to be worth its cache misses.
_INSTRUCTIONS_PER_THREAD = 2_000
_INSTRUCTIONS_TO_STEAL = 150_000
# Shared cores differ in speed by up to a half. With this many items each, the faster can take over enough of them.
_ITEMS_TO_STEAL_FROM = 8
# Of one more round, and of one vector that a thread writes and another reads. Both are estimates.
BARRIER_COST, EXCHANGE_COST = 4_000, 16
# What starting on a box costs, in rows.
_BOX_COST = 3


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def parse_tile(tile: object) -> tuple[int, int]:
    rows, vectors = str(tile).split("x")
    return int(rows), int(vectors)


def tile_params(config: Config, dot: str) -> TileParams:
    rows, vectors = parse_tile(config["tile"])
    return TileParams(dot=dot, rows=rows, vectors=vectors)


def tile_choices(target: Target, columns: int) -> tuple[str, ...]:
    """Those no wider than the columns need. One vector wide is kept only where little else is."""
    isa = isa_of(target)
    needed = ceil_div(columns, isa.lanes)
    least = 1 if needed <= 4 else 2
    # Stored configs name the tiles that Arm had on half of its registers.
    tiles = dict.fromkeys(_TILES[isa.registers] + (_TILES[16] if isa.family == "portable" else ()))
    return tuple(tile for tile in tiles if least <= parse_tile(tile)[1] <= needed)


def busiest_vectors(target: Target, columns: int, tile: str, column_parts: int) -> float:
    """The vectors of columns that the busiest of `column_parts` threads has, each weighted by its tile's slowdown."""
    isa = isa_of(target)
    slowdowns = _SLOWDOWNS[isa.registers]
    all_vectors, panel_vectors = ceil_div(columns, isa.lanes), parse_tile(tile)[1]
    panel = panel_vectors * slowdowns[panel_vectors]
    if column_parts > 1:
        panels = ceil_div(all_vectors, panel_vectors)
        return ceil_div(panels, column_parts) * panel
    # A lone thread gains from a narrower last panel.
    whole_panels, last_vectors = divmod(all_vectors, panel_vectors)
    return whole_panels * panel + (last_vectors * slowdowns[last_vectors] if last_vectors else 0)


def default_tile(target: Target, columns: int, column_parts: int = 1) -> str:
    """The tile that keeps the busiest thread's multipliers fullest."""
    return min(tile_choices(target, columns), key=lambda tile: busiest_vectors(target, columns, tile, column_parts))


def read_cost(target: Target, threads: int) -> float:
    """Of one vector from beyond a core's own caches, as far as multiplying does not hide it.

    It grows with the threads, since they share the way there.
    """
    return min(4 + math.log2(threads), 10) * isa_of(target).lanes / 16


def ladder(steps: Sequence[int], whole: int) -> tuple[int, ...]:
    """The steps below `whole`, and the first that covers it."""
    below = sum(step < whole for step in steps)
    return tuple(steps[: below + 1])


def part_choices(target: Target) -> tuple[int, ...]:
    """Ways to cut one side of a thread grid."""
    divisors = {parts for parts in range(1, target.threads + 1) if target.threads % parts == 0}
    return tuple(sorted(divisors.union(thread_counts(target))))


def default_threads(target: Target, instructions: float) -> int:
    if instructions < _INSTRUCTIONS_FOR_A_TEAM:
        return 1
    return most_threads(target, instructions / _INSTRUCTIONS_PER_THREAD)


def grid_params(config: Config, instructions: float) -> ThreadGridParams:
    """Taking over a neighbour's work is worth its cost in all but very short kernels."""
    stealing = instructions > int(config["threads"]) * _INSTRUCTIONS_TO_STEAL
    return ThreadGridParams(
        column_parts=int(config["column_parts"]), splits=int(config.get("splits", 1)), stealing=stealing
    )


def stealable_block(most: int, pieces: int, other_blocks: int) -> int:
    """How many of a thread's `pieces` make a block, if each is an item of work with each of `other_blocks`."""
    return max(1, min(most, pieces // ceil_div(_ITEMS_TO_STEAL_FROM, other_blocks)))


def imbalance(items: int, parts: int) -> float:
    """The busiest part's share over the mean share."""
    return ceil_div(items, parts) * parts / items


def even_piece(whole: int, most: int) -> int:
    """The size that cuts `whole` into the fewest near-equal pieces of at most `most`."""
    return ceil_div(whole, ceil_div(whole, most))


def box_extent(size: Sequence[int], rows: int, parts: int = 1, copies: int = 1) -> list[int]:
    """A box of about `rows` positions that spans the innermost axes first.

    `copies` grids of such boxes are shared by `parts` threads, so it prefers a count that they divide.
    """
    rows = min(rows, ceil_div(math.prod(size) * copies, parts))
    extent = [1] * len(size)
    for axis in reversed(range(len(size))):
        inside = math.prod(extent)
        if inside * size[axis] <= rows * 1.1:  # The whole axis fits, or nearly.
            extent[axis] = size[axis]
            continue
        # This axis is cut, and the box is one position deep along the outer ones.
        outside = math.prod(size[:axis]) * copies
        pieces = ceil_div(size[axis], max(1, round(rows / inside)))
        if pieces * outside < 32 * parts:  # With more boxes than that, an odd one hardly matters.
            pieces = _even_pieces(size[axis], pieces, inside, outside, parts)
        extent[axis] = ceil_div(size[axis], pieces)
        break
    return extent


def _even_pieces(length: int, least: int, inside: int, outside: int, parts: int) -> int:
    """Into how many pieces to cut an axis, so that the boxes go evenly into `parts`."""

    def busiest(pieces: int) -> int:
        extent = ceil_div(length, pieces)
        boxes = ceil_div(length, extent) * outside
        return ceil_div(boxes, parts) * (extent * inside + _BOX_COST)

    divisible = next(pieces for pieces in range(least, least + parts) if pieces * outside % parts == 0)
    if divisible <= least + 1:
        return divisible
    # Many parts may divide only a count of boxes that are too small to be fast.
    return min(range(least, divisible + 1), key=busiest)
