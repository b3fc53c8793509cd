"""Winograd convolution in all three directions, computed in f32 under any floating-point type."""

import functools
import itertools
from collections.abc import Hashable, Sequence
from typing import ClassVar

from tunery.native.contraction import blocking
from tunery.native.contraction.base import ContractionSolver, float_dots, usual_form
from tunery.native.contraction.blocking import ceil_div, ladder
from tunery.native.contraction.gradient_tasks import task_params, task_space, task_starts
from tunery.native.contraction.layouts import layout_choices
from tunery.native.contraction.lowering import lower
from tunery.native.contraction.plan import ContractionPlan, attributes_params, usual_packing
from tunery.native.contraction.winograd_grids import BLOCKS, POINTS, default_sharing, weights_stay_in_cache
from tunery.native.contraction.winograd_tiles import (
    axis_tiles,
    expected_instructions,
    inaccuracy,
    point_count,
    ranked_tiles,
    tile_count,
)
from tunery.native.machine import isa_of
from tunery.native.params.winograd import WinogradGradientParams, WinogradParams, WinogradTilesParams
from tunery.native.plan import slots
from tunery.native.solver import Plan, Space, thread_counts
from tunery.primitives.contraction import Contraction
from tunery.primitives.conv import Conv
from tunery.primitives.problem import BACKWARD_WEIGHTS
from tunery.primitives.results import Config
from tunery.primitives.target import Target

_BLOCK_TILES = (6, 12, 18, 24, 36, 48, 64, 96, 144)
_PANELS = (1, 2, 4, 8)
_DEPTHS = (32, 64, 128, 256)
_LEAST_CHANNELS = 8
_STRIDED_SLOWDOWN = 1.5  # over what the count of instructions expects, as measured


class _Winograd(ContractionSolver):
    """Parameters: `height` and `width` of a tile, in outputs, and `tiles`, how many are at the points at a time."""

    problem_type = Conv

    def applies(self, problem: Contraction, target: Target) -> bool:
        if not isinstance(problem, Conv) or problem.algorithm != "auto" or problem.is_integer or problem.groups > 1:
            return False
        form = usual_form(problem)
        wide = min(form.in_channels, form.out_channels) >= _LEAST_CHANNELS
        planar = form.taps > 1 and form.axes[1].is_pointwise and all(map(axis_tiles, form.axes[2:]))
        return wide and planar and bool(self.starts(problem, target))

    def is_exact(self, problem: Contraction, config: Config) -> bool:
        return False

    def cost(self, problem: Contraction, target: Target) -> float:
        form, config = usual_form(problem), self.default(problem, target)
        direct = form.products / isa_of(target).lanes / (2 if float_dots(problem, target)[0] == "bf16" else 1)
        own = expected_instructions(problem, target, int(config["height"]), int(config["width"]))
        strided = any(axis.stride * axis.divisor > 1 for axis in form.axes[2:])
        return own / direct * (_STRIDED_SLOWDOWN if strided else 1)

    def _tile_space(self, problem: Contraction) -> Space:
        form = usual_form(problem)
        heights, widths = (tuple(axis_tiles(axis)) for axis in form.axes[2:])
        return {
            "height": heights,
            "width": widths,
            "tiles": ladder(_BLOCK_TILES, tile_count(form, heights[0], widths[0])),
            "prefetch": (0, 1),
            "layout": layout_choices(problem),
        }


class Winograd(_Winograd):
    """Forward, and the gradient of the data.

    `sharing` is how threads share out the work: by `blocks` of tiles and panels, or all together at the `points` of
    `tiles` tiles for each thread. The other parameters are the direct solver's.
    """

    id = "winograd"
    revision = 2
    added_parameters: ClassVar[Config] = {"sharing": BLOCKS}
    packing_parameters = ("height", "width", "tile", "depth")  # a larger tile may be accurate only at a smaller depth

    def applies(self, problem: Contraction, target: Target) -> bool:
        return problem.direction != BACKWARD_WEIGHTS and super().applies(problem, target)

    @functools.lru_cache(maxsize=64)  # noqa: B019 - solvers are stateless singletons
    def space(self, problem: Contraction, target: Target) -> Space:
        form = usual_form(problem)
        return {
            **self._tile_space(problem),
            "tile": blocking.tile_choices(target, form.out_channels),
            "panels": ladder(_PANELS, ceil_div(form.out_channels, isa_of(target).lanes * 2)),
            "depth": ladder(_DEPTHS, form.in_channels),
            "threads": thread_counts(target),
            "column_parts": blocking.part_choices(target),
            "sharing": (BLOCKS, POINTS) if target.threads > 1 else (BLOCKS,),
        }

    def conflict(self, problem: Contraction, target: Target, config: Config) -> str | None:
        if self.completed(config)["sharing"] == POINTS and (config["column_parts"] != 1 or config["threads"] == 1):
            return "sharing the points takes several threads, and no column_parts"
        depth = min(int(config["depth"]), usual_form(problem).in_channels)
        terms = depth + usual_form(problem).in_channels / depth
        return super().conflict(problem, target, config) or inaccuracy(problem, config, terms)

    def starts(self, problem: Contraction, target: Target) -> Sequence[Config]:
        form = usual_form(problem)
        threads = blocking.default_threads(target, form.products / 3 / isa_of(target).lanes)
        configs = []
        for height, width in ranked_tiles(problem, target)[:4]:
            tiles, points = tile_count(form, height, width), point_count(form, height, width)
            resident = weights_stay_in_cache(form, target, points)
            sharing, column_parts = default_sharing(form, target, threads, tiles, points)
            tile = blocking.default_tile(target, form.out_channels, column_parts)
            shape: Config = {
                "height": height,
                "width": width,
                "tile": tile,
                "threads": threads,
                "column_parts": column_parts,
                "sharing": sharing,
            }
            # Weights that stream are read again for each block, so blocks should then be large.
            block_tiles = 12 if resident else 64 if column_parts > 1 else 36
            blocks = {"tiles": block_tiles, "prefetch": int(not resident or sharing == POINTS)}
            by_depth = (self.nearest(problem, target, **shape, **blocks, depth=depth) for depth in (128, 64, 32))
            configs += [config for config in by_depth if not self.conflict(problem, target, config)][:1]
        return configs

    def packing(self, problem: Contraction, target: Target, config: Config) -> Hashable | None:
        layout = str(config["layout"])
        form = lower(problem, layout)
        windows = [(axis.stride, axis.divisor, axis.padding % axis.divisor) for axis in form.axes if axis.kernel > 1]
        tile = config["height"], config["width"], blocking.parse_tile(config["tile"])[1]
        return self.describe_packing(problem, target, layout, form, *windows, tile)

    def plan(self, problem: Contraction, target: Target, config: Config) -> Plan:
        layout = str(config["layout"])
        form = lower(problem, layout)
        params = WinogradParams(
            threads=int(config["threads"]),
            convolution=form.params(slots(problem)),
            attributes=attributes_params(problem, form),
            tiles=_tiles_params(config),
            tile=blocking.tile_params(config, "f32"),
            grid=blocking.grid_params(config, form.products / 3 / isa_of(target).lanes),
            by_points=self.completed(config)["sharing"] == POINTS,
            packing=usual_packing(problem),
            block_panels=int(config["panels"]),
            chunk_words=blocking.even_piece(form.in_channels, int(config["depth"])),
            prefetch=bool(config["prefetch"]),
        )
        return ContractionPlan(problem, target, layout, params)


class WinogradGradient(_Winograd):
    """The gradient of the weights. The other parameters are those of gradient_tasks.py."""

    id = "winograd_gradient"
    revision = 2

    def applies(self, problem: Contraction, target: Target) -> bool:
        return problem.direction == BACKWARD_WEIGHTS and super().applies(problem, target)

    @functools.lru_cache(maxsize=64)  # noqa: B019 - solvers are stateless singletons
    def space(self, problem: Contraction, target: Target) -> Space:
        return {**self._tile_space(problem), **task_space(usual_form(problem), target)}

    def conflict(self, problem: Contraction, target: Target, config: Config) -> str | None:
        tiles = tile_count(usual_form(problem), int(config["height"]), int(config["width"]))
        depth = min(int(config["tiles"]), tiles)
        return inaccuracy(problem, config, depth + tiles / depth)

    def starts(self, problem: Contraction, target: Target) -> Sequence[Config]:
        form = usual_form(problem)
        configs = []
        for height, width in ranked_tiles(problem, target)[:3]:
            points = point_count(form, height, width)
            for tasks in itertools.islice(
                task_starts(form, target, points, tile_count(form, height, width), points), 2
            ):
                config = self.nearest(problem, target, height=height, width=width, tiles=48, prefetch=1, **tasks)
                configs += [] if self.conflict(problem, target, config) else [config]
        return configs

    def plan(self, problem: Contraction, target: Target, config: Config) -> Plan:
        layout = str(config["layout"])
        params = WinogradGradientParams(
            threads=int(config["threads"]),
            gradient=task_params(problem, lower(problem, layout), target, config, "f32"),
            tiles=_tiles_params(config),
            prefetch=bool(config["prefetch"]),
        )
        return ContractionPlan(problem, target, layout, params)


def _tiles_params(config: Config) -> WinogradTilesParams:
    return WinogradTilesParams(height=int(config["height"]), width=int(config["width"]), per_block=int(config["tiles"]))
