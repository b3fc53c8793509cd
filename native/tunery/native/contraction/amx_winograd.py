"""Winograd convolution with the products at the points on AMX's tiles, forward and for the gradient of the data."""

import functools
import itertools
import math
from collections.abc import Hashable, Sequence

from tunery.native.contraction import amx_unit, blocking
from tunery.native.contraction.amx import has_amx
from tunery.native.contraction.amx_unit import PANEL, PLANES, TILE, TILE_BYTES
from tunery.native.contraction.base import ContractionSolver, permits_bf16, usual_form
from tunery.native.contraction.blocking import ceil_div, ladder
from tunery.native.contraction.form import Form
from tunery.native.contraction.layouts import layout_choices
from tunery.native.contraction.lowering import lower
from tunery.native.contraction.plan import ContractionPlan, attributes_params, usual_packing
from tunery.native.contraction.winograd import Winograd
from tunery.native.contraction.winograd_tiles import axis_tiles, inaccuracy, point_count, tile_count
from tunery.native.params.amx import AmxWinogradParams
from tunery.native.params.winograd import WinogradTilesParams
from tunery.native.plan import slots
from tunery.native.solver import Plan, Space, thread_counts
from tunery.primitives.contraction import Contraction
from tunery.primitives.conv import Conv
from tunery.primitives.layouts import ANY
from tunery.primitives.results import Config
from tunery.primitives.target import Target

_BLOCK_TILES = (16, 32, 48, 64, 96, 128)
_DEPTHS = (1, 2, 4, 8)
# Of one tile of operands or sums: on its way to or from a point, and from L3 or beyond.
_TRANSFORM_CYCLES, _FAR_FETCH_CYCLES = 104, 100


class AmxWinograd(ContractionSolver):
    """Parameters: the `winograd` solver's `height`, `width` and `tiles`. The others are the `amx` solver's."""

    id = "amx_winograd"
    problem_type = Conv
    packing_parameters = ("height", "width", "product", "depth")

    def applies(self, problem: Contraction, target: Target) -> bool:
        """The points need more bits than bf16 has, and three products cost what the transforms save."""
        suited = has_amx(target) and Winograd().applies(problem, target) and not permits_bf16(problem)
        return suited and bool(self.starts(problem, target))

    def is_exact(self, problem: Contraction, config: Config) -> bool:
        return False

    def cost(self, problem: Contraction, target: Target) -> float:
        config = self.default(problem, target)
        return amx_unit.relative_cost(problem, target, _cycles(problem, target, config))

    @functools.lru_cache(maxsize=64)  # noqa: B019 - solvers are stateless singletons
    def space(self, problem: Contraction, target: Target) -> Space:
        form = usual_form(problem)
        heights, widths = (tuple(axis_tiles(axis)) for axis in form.axes[2:])
        return {
            "height": heights,
            "width": widths,
            "tiles": ladder(_BLOCK_TILES, tile_count(form, heights[0], widths[0])),
            "depth": ladder(_DEPTHS, _steps(form)),
            "threads": thread_counts(target),
            "column_parts": blocking.part_choices(target),
            "prefetch": (0, 1),
            "product": amx_unit.products(problem),
            "layout": layout_choices(problem),
        }

    def conflict(self, problem: Contraction, target: Target, config: Config) -> str | None:
        steps = _steps(usual_form(problem))
        depth = min(int(config["depth"]), steps)
        # A tile adds 16 terms in a row, and each of a step's six products then rounds the sum.
        return super().conflict(problem, target, config) or inaccuracy(
            problem, config, TILE + 6 * depth + steps / depth
        )

    @functools.lru_cache(maxsize=64)  # noqa: B019 - solvers are stateless singletons
    def starts(self, problem: Contraction, target: Target) -> Sequence[Config]:
        space = self.space(problem, target)
        threads = blocking.default_threads(target, usual_form(problem).products / 3 / TILE)
        first = self.nearest(problem, target, tiles=32, threads=threads, prefetch=1)
        grids = [parts for parts in blocking.part_choices(target) if threads % parts == 0]
        configs: list[Config] = []
        for height, width in itertools.product(space["height"], space["width"]):
            shaped = [{**first, "height": height, "width": width, "column_parts": parts} for parts in grids]
            best = min(shaped, key=lambda config: _cycles(problem, target, config))
            by_depth = ({**best, "depth": depth} for depth in reversed(space["depth"]))
            configs += [config for config in by_depth if not self.conflict(problem, target, config)][:1]
        return sorted(configs, key=lambda config: _cycles(problem, target, config))[:3]

    def packing(self, problem: Contraction, target: Target, config: Config) -> Hashable | None:
        layout = str(config["layout"])
        form = lower(problem, layout)
        windows = [(axis.stride, axis.divisor, axis.padding % axis.divisor) for axis in form.axes if axis.kernel > 1]
        order = config["height"], config["width"], config["product"]
        return self.describe_packing(problem, target, layout, form, *windows, order)

    def plan(self, problem: Contraction, target: Target, config: Config) -> Plan:
        layout = str(config["layout"])
        form = lower(problem, layout)
        params = AmxWinogradParams(
            threads=int(config["threads"]),
            convolution=form.params(slots(problem)),
            attributes=attributes_params(problem, form),
            tiles=WinogradTilesParams(
                height=int(config["height"]), width=int(config["width"]), per_block=int(config["tiles"])
            ),
            unit=amx_unit.unit_params(target, config),
            grid=blocking.grid_params(config, form.products / 3 / TILE),
            packing=usual_packing(problem),
            chunk_steps=int(config["depth"]),
            prefetch=bool(config["prefetch"]),
        )
        return ContractionPlan(problem, target, layout, params)


def _steps(form: Form) -> int:
    return ceil_div(form.in_channels, amx_unit.terms_per_step("bf16x6"))


def _cycles(problem: Contraction, target: Target, config: Config) -> float:
    """Of the busiest thread."""
    form, product, column_parts = usual_form(problem), str(config["product"]), int(config["column_parts"])
    shape = int(config["height"]), int(config["width"])
    tiles, points, steps = tile_count(form, *shape), point_count(form, *shape), _steps(form)
    blocks = ceil_div(tiles, int(config["tiles"]))
    rows = ceil_div(ceil_div(tiles, blocks), TILE)
    columns = 2 * ceil_div(ceil_div(form.out_channels, PANEL), column_parts)
    weights = steps * columns * PLANES[product]
    resident = points * (weights + rows * steps * PLANES[product]) * TILE_BYTES <= 0.7 * target.hardware.l2_bytes
    fetching = weights * (amx_unit.FETCH_CYCLES if resident else _FAR_FETCH_CYCLES)
    multiplying = rows * columns * steps * amx_unit.dot_cycles(product)
    transforming = rows * (steps * amx_unit.staging_cycles(product) + (2 * steps + columns) * _TRANSFORM_CYCLES)
    own_blocks = ceil_div(blocks, int(config["threads"]) // column_parts)
    each_run = (
        (problem.weights_layout != ANY) * steps * columns * (2 * _TRANSFORM_CYCLES + amx_unit.staging_cycles(product))
    )
    strided = math.prod(axis.stride * axis.divisor for axis in form.axes) > 1
    return points * (own_blocks * (max(multiplying, fetching) + transforming) + each_run) * (1.5 if strided else 1)
