"""The Winograd tiles that exist, and what each costs in time and in accuracy."""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

from tunery.native.contraction.base import usual_form
from tunery.native.contraction.blocking import ceil_div, ladder
from tunery.native.contraction.form import Axis, Form
from tunery.native.machine import isa_of
from tunery.primitives.contraction import Contraction
from tunery.primitives.layouts import ANY
from tunery.primitives.problem import BACKWARD_WEIGHTS
from tunery.primitives.results import Config
from tunery.primitives.target import Target


class Tile(NamedTuple):
    points: int
    growth: float  # of the rounding error over a direct sum's: the root mean square of the three matrices' row norms


# By (taps, stride, divisor), then by outputs per tile, as in winograd/transforms.cpp.
_TILES = {
    (1, 1, 1): {1: Tile(1, 1.0)},
    (3, 1, 1): {2: Tile(4, 1.3), 3: Tile(5, 1.6), 4: Tile(6, 2.2), 5: Tile(7, 3.1), 6: Tile(8, 4.5)},
    (5, 1, 1): {2: Tile(6, 2.3), 4: Tile(8, 4.4)},
    (7, 1, 1): {2: Tile(8, 5.0)},
    (3, 2, 1): {2: Tile(5, 1.3), 4: Tile(9, 1.5), 7: Tile(15, 4.1)},
    (3, 1, 2): {4: Tile(5, 1.3), 8: Tile(9, 1.5), 14: Tile(15, 4.1)},
}
# What one vector costs in multiply-adds: on its way to or from a point, and, of the weights, from L3 or from memory.
TRANSFORM_COST, _L3_COST, _MEMORY_COST = 13, 8, 20
# The transforms round about as much as this many further terms of the sum would.
_TRANSFORM_TERMS = 30
_ROUNDING = 2**-24


def axis_tiles(axis: Axis) -> Mapping[int, Tile]:
    tiles = _TILES.get((axis.kernel, axis.stride, axis.divisor), {}) if axis.dilation == 1 else {}
    return {outputs: tiles[outputs] for outputs in ladder(tuple(tiles), axis.output)}


def tile_count(form: Form, height: int, width: int) -> int:
    return math.prod(map(ceil_div, form.outputs, (1, 1, height, width)))


def point_count(form: Form, height: int, width: int) -> int:
    return axis_tiles(form.axes[2])[height].points * axis_tiles(form.axes[3])[width].points


def expected_instructions(problem: Contraction, target: Target, height: int, width: int) -> float:
    form = usual_form(problem)
    lanes, points, tiles = isa_of(target).lanes, point_count(form, height, width), tile_count(form, height, width)
    in_vectors, out_vectors = ceil_div(form.in_channels, lanes), ceil_div(form.out_channels, lanes)
    weights = points * form.in_channels * out_vectors
    weights_bytes = weights * lanes * 4
    fetch = _L3_COST if weights_bytes < 0.6 * target.hardware.l3_bytes else _MEMORY_COST
    fetch = 0 if weights_bytes < 0.7 * target.hardware.l2_bytes else fetch * lanes // 16
    # Fetching overlaps with multiplying, though not wholly.
    products = weights * (max(tiles, fetch) + 0.4 * fetch * ceil_div(tiles, 48))
    if problem.direction == BACKWARD_WEIGHTS or problem.weights_layout != ANY:  # transformed on every run
        products += weights * (TRANSFORM_COST + 2 * fetch)
    # A gradient's points stay in the cache less well, and its tasks transform some tiles twice.
    transform = TRANSFORM_COST * (1.5 if problem.direction == BACKWARD_WEIGHTS else 1)
    return products + transform * tiles * points * (in_vectors + out_vectors)


def ranked_tiles(problem: Contraction, target: Target) -> list[tuple[int, int]]:
    """Every (height, width), the one expected to be fastest first."""
    axes = usual_form(problem).axes
    shapes = itertools.product(axis_tiles(axes[2]), axis_tiles(axes[3]))
    return sorted(shapes, key=lambda shape: expected_instructions(problem, target, *shape))


def inaccuracy(problem: Contraction, config: Config, terms: float) -> str | None:
    """Refuses a tile whose expected error, over a sum of `terms` roundings, is more than half of the strict bound.

    Winners are measured too, but a default or a neighbour's config runs unchecked.
    """
    if problem.accumulation != "strict" and next(iter(problem.outputs.values())).type != "f32":
        return None  # The mode permits a 16-bit partial sum, which is far coarser.
    axes = usual_form(problem).axes
    growth = axis_tiles(axes[2])[int(config["height"])].growth * axis_tiles(axes[3])[int(config["width"])].growth
    expected = growth * 0.3 * _ROUNDING * math.sqrt(terms + _TRANSFORM_TERMS)
    bound = max(1e-5, 2 * math.sqrt(problem.reduction) * _ROUNDING)
    return None if expected <= bound / 2 else "this tile would come too near the error bound"
