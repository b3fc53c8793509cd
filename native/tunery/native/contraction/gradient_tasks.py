"""How a gradient of the weights is cut into tasks, whatever its algorithm.

`channels` and `panels` are a task's block of in and out channels. `splits` cuts the reduction over positions, and the
splits are added in a fixed order. `tile` is the register tile.
"""

import itertools
from collections.abc import Iterator

from tunery.native.contraction import blocking
from tunery.native.contraction.blocking import ceil_div, ladder
from tunery.native.contraction.form import Form
from tunery.native.contraction.plan import bias_gradient_params
from tunery.native.machine import isa_of
from tunery.native.params.gradient import WeightGradientParams
from tunery.native.plan import slots
from tunery.native.solver import Space, thread_counts
from tunery.primitives.contraction import Contraction
from tunery.primitives.results import Config, Value
from tunery.primitives.target import Target

_CHANNELS = (32, 64, 128, 256, 512, 1024)
_PANELS = (1, 2, 4, 8, 16)
# What copying one vector of a task's operands costs, in multiply-adds, and what adding up one vector of a split does.
_COPY_COST, _SPLIT_COST = 8, 16


def task_space(form: Form, target: Target) -> Space:
    return {
        "tile": blocking.tile_choices(target, form.out_channels),
        "channels": ladder(_CHANNELS, form.in_channels),
        "panels": ladder(_PANELS, ceil_div(form.out_channels, isa_of(target).lanes * 2)),
        "threads": thread_counts(target),
        "splits": blocking.part_choices(target),
    }


def task_params(problem: Contraction, form: Form, target: Target, config: Config, dot: str) -> WeightGradientParams:
    tile, lanes = blocking.tile_params(config, dot), isa_of(target).lanes
    channel_vectors = blocking.even_piece(ceil_div(form.in_channels, lanes), int(config["channels"]) // lanes)
    return WeightGradientParams(
        convolution=form.params(slots(problem)),
        bias=bias_gradient_params(problem, str(config["layout"])),
        tile=tile,
        block_channels=channel_vectors * lanes,
        block_panels=blocking.even_piece(ceil_div(form.out_channels, tile.vectors * lanes), int(config["panels"])),
        splits=int(config["splits"]),
    )


def task_starts(form: Form, target: Target, rows: int, depth: int, copies: int = 1) -> Iterator[dict[str, Value]]:
    """The best few cuts by a model, for `rows` sums per in channel, each over `depth` terms, of `copies` operands."""
    lanes, space = isa_of(target).lanes, task_space(form, target)
    tile = blocking.default_tile(target, form.out_channels)
    vectors = ceil_div(form.out_channels, lanes)
    threads = blocking.default_threads(target, form.groups * form.in_channels * vectors * rows * (depth + 4))
    panel_vectors = blocking.parse_tile(tile)[1]

    def cost(cut: tuple[Value, ...]) -> float:
        channels, panels, splits = map(int, cut)
        channel_blocks, column_blocks = ceil_div(form.in_channels, channels), ceil_div(vectors, panels * panel_vectors)
        height, width = form.in_channels / channel_blocks, vectors / column_blocks
        sums = rows * height * width
        spills = sums * lanes * 4 > target.hardware.l2_bytes / 2
        copied = copies * (width if form.depthwise else ceil_div(int(height), lanes)) + copies * width
        task = (sums * (1 + 0.04 * spills) + _COPY_COST * copied) * ceil_div(depth, splits)
        task += _SPLIT_COST * sums * (splits > 1 or spills)
        # The faster cores take over tasks of the slower, but no part of one.
        waiting = 0.15 if threads > 1 else 0
        return task * (ceil_div(form.groups * channel_blocks * column_blocks * splits, threads) + waiting)

    cuts = itertools.product(space["channels"], space["panels"], space["splits"])
    for channels, panels, splits in sorted(cuts, key=cost)[:3]:
        yield {"tile": tile, "channels": channels, "panels": panels, "splits": splits, "threads": threads}
