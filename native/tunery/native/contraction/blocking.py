"""Register tiles, block sizes and thread grids: the parameters that all contraction solvers share."""

import math
from collections.abc import Sequence

from tunery.native.machine import isa_of
from tunery.native.params.convolution import ThreadGridParams
from tunery.native.params.gemm import TileParams
from tunery.native.solver import thread_counts
from tunery.primitives.results import Config
from tunery.primitives.target import Target

ELEMENTS_PER_WORD = {"f32": 1, "split": 2, "bf16": 2, "s16": 2, "u8s8": 4}

# Rows x vectors, within the limits of gemm/microkernel.h. The widest comes first.
_TILES = {32: ("6x4", "5x4", "8x3", "6x3", "8x2", "8x1"), 16: ("4x3", "6x2", "5x2", "8x1")}
# Below this many multiply-add instructions a thread, waking it costs more than it saves.
_INSTRUCTIONS_PER_THREAD = 8_000
_INSTRUCTIONS_TO_STEAL = 150_000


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
    return tuple(
        tile for tile in _TILES[isa.registers] if min(needed, 2) - (needed <= 4) <= parse_tile(tile)[1] <= needed
    )


def default_tile(target: Target, columns: int, column_parts: int = 1) -> str:
    """The tile that keeps the busiest thread's multipliers fullest."""
    isa = isa_of(target)
    needed = ceil_div(columns, isa.lanes)

    def cycles(vectors: int) -> float:
        return (
            vectors * (1, 1.3, 1.03, 1.02, 1)[vectors] if isa.registers == 32 else vectors * (1, 1.3, 1, 1.02)[vectors]
        )

    def busiest(tile: str) -> float:
        vectors = parse_tile(tile)[1]
        if column_parts > 1:
            return ceil_div(ceil_div(needed, vectors), column_parts) * cycles(vectors)
        return needed // vectors * cycles(vectors) + cycles(needed % vectors)

    return min(tile_choices(target, columns), key=busiest)


def ladder(steps: Sequence[int], whole: int) -> tuple[int, ...]:
    """The steps below `whole`, and the first that covers it."""
    return tuple(steps[: next((index + 1 for index, step in enumerate(steps) if step >= whole), len(steps))])


def part_choices(target: Target) -> tuple[int, ...]:
    """Ways to cut one side of a thread grid."""
    divisors = {parts for parts in range(1, target.threads + 1) if target.threads % parts == 0}
    return tuple(sorted(divisors.union(thread_counts(target))))


def default_threads(target: Target, instructions: float) -> int:
    return max(
        count for count in thread_counts(target) if count == 1 or instructions >= count * _INSTRUCTIONS_PER_THREAD
    )


def grid_params(config: Config, instructions: float) -> ThreadGridParams:
    """Taking over a neighbour's work is worth its cost in all but very short kernels."""
    stealing = instructions > int(config["threads"]) * _INSTRUCTIONS_TO_STEAL
    return ThreadGridParams(column_parts=int(config["column_parts"]), stealing=stealing)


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
        if inside * size[axis] <= rows * 1.1:
            extent[axis] = size[axis]
            continue
        outside = math.prod(size[:axis]) * copies
        pieces = ceil_div(size[axis], max(1, round(rows / inside)))
        if pieces * outside < 32 * parts:
            pieces = next(count for count in range(pieces, pieces + parts) if count * outside % parts == 0)
        extent[axis] = ceil_div(size[axis], pieces)
        break
    return extent
