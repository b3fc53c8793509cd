"""The direct algorithm on AMX's tiles: matmul, inner product and dense convolution, but for the weights gradient."""

import functools
import math
import warnings
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from tunery.native import _core
from tunery.native.contraction import amx_unit, blocking
from tunery.native.contraction.amx_check import find_fault
from tunery.native.contraction.amx_unit import PANEL, PLANES, TILE, TILE_BYTES, terms_per_step
from tunery.native.contraction.base import ContractionSolver, usual_form
from tunery.native.contraction.blocking import BARRIER_COST, EXCHANGE_COST, ceil_div, ladder
from tunery.native.contraction.direct_grids import Grid, all_grids, split_choices
from tunery.native.contraction.form import SRC, Form
from tunery.native.contraction.layouts import layout_choices
from tunery.native.contraction.lowering import lower
from tunery.native.contraction.plan import ContractionPlan, attributes_params, find_quantization, usual_packing
from tunery.native.machine import isa_of, local_target
from tunery.native.params.amx import AmxParams, Source
from tunery.native.plan import slots
from tunery.native.solver import Plan, Space, thread_counts
from tunery.primitives.contraction import Contraction
from tunery.primitives.dtypes import TYPE_BYTES
from tunery.primitives.layouts import ANY
from tunery.primitives.problem import BACKWARD_WEIGHTS
from tunery.primitives.results import Config
from tunery.primitives.target import Target

_ROWS = (32, 64, 96, 128, 192, 256, 384, 512, 1024)
_PANELS = (1, 2, 4, 8, 16, 32, 128)
_DEPTHS = (8, 12, 16, 24, 48, 256)
_L1_STEPS = 16  # of one plane of a panel: two thirds of the cache
_STORED_AS = {"bf16": "bf16", "u8s8": "u8", "s8s8": "s8"}
_ALONE = Grid(1, 1, 1)
_MOST_BOX_ROWS = 512  # of the defaults
_LEAST_BUSY = 0.82


class Amx(ContractionSolver):
    """Parameters:

    rows, panels, depth: the block of output positions, of panels of 32 output channels, and of the reduction, in steps
    of one tile. outer: which of the first two the outer loop walks. threads, column_parts, splits: the thread grid,
    whose splits share out the input channels. source: how it reaches the tiles. prefetch: whether the next panel is
    pulled in ahead. product: the tiles' instruction, and for f32 how many of them make one product.
    """

    id = "amx"
    packing_parameters = ("layout", "source", "product")

    def applies(self, problem: Contraction, target: Target) -> bool:
        if problem.direction == BACKWARD_WEIGHTS or problem.needs_compression or not has_amx(target):
            return False
        return bool(amx_unit.products(problem)) and amx_unit.is_dense(usual_form(problem))

    def cost(self, problem: Contraction, target: Target) -> float:
        if problem.is_linear and TYPE_BYTES[problem.weights_type] < TYPE_BYTES[problem.src_type]:
            return 1.0  # Weights that were made small should stay so, unless a measurement says otherwise.
        config = self.default(problem, target)
        cycles = _cycles(usual_form(problem), str(config["product"]), _grid(config))
        return amx_unit.relative_cost(problem, target, cycles)

    @functools.lru_cache(maxsize=64)  # noqa: B019 - solvers are stateless singletons
    def space(self, problem: Contraction, target: Target) -> Space:
        form, products = usual_form(problem), amx_unit.products(problem)
        panels = ceil_div(form.out_channels, PANEL)
        return {
            "rows": ladder(_ROWS, math.prod(form.outputs)),
            "panels": ladder(_PANELS, panels),
            "depth": ladder(_DEPTHS, _steps(form, products[0], folded=False)),
            "outer": ("rows", "columns")[: 1 + (panels > 1)],
            "threads": thread_counts(target),
            "column_parts": blocking.part_choices(target),
            "splits": _split_choices(problem, form, target),
            "source": _sources(form, products[0]),
            "prefetch": (0, 1)[: 1 + (problem.weights_layout == ANY)],
            "product": products,
            "layout": layout_choices(problem),
        }

    def conflict(self, problem: Contraction, target: Target, config: Config) -> str | None:
        form = lower(problem, str(config["layout"]))
        if config["source"] not in _sources(form, str(config["product"])):
            return f"in this layout the source cannot be {config['source']}"
        if config["splits"] not in _split_choices(problem, form, target):
            return "in this layout there are too few input channels for that many splits"
        if int(config["threads"]) % (int(config["column_parts"]) * int(config["splits"])):
            return "column_parts times splits must divide threads"
        return None

    def starts(self, problem: Contraction, target: Target) -> Sequence[Config]:
        form, product = usual_form(problem), amx_unit.products(problem)[0]
        threads = blocking.default_threads(target, 2 * _cycles(form, product, _ALONE))
        grids = all_grids(target, threads, _split_choices(problem, form, target))
        grids.sort(key=lambda grid: _cycles(form, product, grid))
        # The cycles are estimates, while idle threads are a certain loss.
        busy = (g for g in grids if _busy_fraction(form, self._shaped(problem, target, g, False)) >= _LEAST_BUSY)
        first = next(busy, grids[0])
        return [
            self._shaped(problem, target, grid, keep_weights)
            for grid in list(dict.fromkeys([first, *grids]))[:2]
            for keep_weights in (False, True)
        ]

    def _shaped(self, problem: Contraction, target: Target, grid: Grid, keep_weights: bool) -> Config:
        """Blocks that keep either a box of the source or some panels of the weights in L2 while the other streams."""
        form, product = usual_form(problem), amx_unit.products(problem)[0]
        sources, planes, cache = _sources(form, product), PLANES[product], target.hardware.l2_bytes // 2
        steps = ceil_div(_steps(form, product, sources[0] == "folded"), grid.splits)
        panel_bytes = 2 * TILE_BYTES * planes * steps
        own_panels = ceil_div(ceil_div(form.out_channels, PANEL), grid.column_parts)
        resident = own_panels * panel_bytes <= cache
        row_bytes = 64 * planes * steps * math.prod(min(axis.stride, axis.kernel) for axis in form.axes) // form.taps
        packed_each_run = problem.weights_layout != ANY
        few_rows = math.prod(form.outputs) <= PANEL
        return self.nearest(
            problem,
            target,
            rows=min(cache // 2 // row_bytes, 128 if resident and form.taps == 1 else _MOST_BOX_ROWS),
            panels=max(1, cache // panel_bytes) if keep_weights or packed_each_run else 8,
            # Split products use each tile that they load several times, so they can afford to load both from L2.
            depth=_L1_STEPS if planes == 1 and not few_rows else _DEPTHS[-1],
            outer="columns" if keep_weights or (packed_each_run and not resident) else "rows",
            threads=math.prod(grid),
            column_parts=grid.column_parts,
            splits=grid.splits,
            source="in_place" if "in_place" in sources and (own_panels <= 4 or keep_weights) else sources[0],
            prefetch=int(not resident and not few_rows),
        )

    def packing(self, problem: Contraction, target: Target, config: Config) -> Hashable | None:
        layout, summed = str(config["layout"]), find_quantization(problem.zero_points, "src") is not None
        form = lower(problem, layout)
        window = form.axes[-1].kernel if config["source"] == "folded" else 1
        return self.describe_packing(problem, target, layout, form, config["product"], window, summed)

    def plan(self, problem: Contraction, target: Target, config: Config) -> Plan:
        layout, threads = str(config["layout"]), int(config["threads"])
        form = lower(problem, layout)
        params = AmxParams(
            threads=threads,
            convolution=form.params(slots(problem)),
            attributes=attributes_params(problem, form, integer_sums=problem.is_integer),
            unit=amx_unit.unit_params(target, config),
            grid=blocking.grid_params(config, 2 * _cycles(form, str(config["product"]), _ALONE)),
            box=_box(form, int(config["rows"]), _grid(config).row_parts),
            source=Source[str(config["source"])],
            packing=usual_packing(problem),
            block_panels=int(config["panels"]),
            chunk_steps=int(config["depth"]),
            rows_outer=config["outer"] == "rows",
            prefetch=bool(config["prefetch"]),
        )
        return ContractionPlan(problem, target, layout, params)


def has_amx(target: Target) -> bool:
    """This processor's own is first put to the test."""
    amx = isa_of(target).amx
    return amx is not None and (amx == "model" or "amx" not in _core.supported_isas() or _is_sound())


@functools.cache
def _is_sound() -> bool:
    if fault := find_fault(Amx(), local_target(1, max_isa="amx")):
        warnings.warn(f"tunery runs on AVX-512 and not on AMX: {fault}", RuntimeWarning, stacklevel=1)
    return not fault


def _grid(config: Config) -> Grid:
    column_parts, splits = int(config["column_parts"]), int(config["splits"])
    return Grid(int(config["threads"]) // (column_parts * splits), column_parts, splits)


def _split_choices(problem: Contraction, form: Form, target: Target) -> tuple[int, ...]:
    if problem.weights_layout != ANY:
        return (1,)  # Every split would pack all of the weights.
    return split_choices(form, target, _channel_blocks(form, amx_unit.products(problem)[0]), least_words=1)


def _channel_blocks(form: Form, product: str) -> int:
    return ceil_div(form.in_channels, terms_per_step(product))


def _is_matrix(form: Form) -> bool:
    return all(axis.is_pointwise and axis.output == 1 for axis in form.axes[1:])


def _box(form: Form, rows: int, row_parts: int) -> list[int]:
    """`rows` counts those of one phase of the outputs."""
    per_phase = [ceil_div(axis.output, axis.divisor) for axis in form.axes]
    if _is_matrix(form):
        return [TILE * _box_tiles(ceil_div(per_phase[0], TILE), rows // TILE, row_parts, form.matrices), 1, 1, 1]
    extent = blocking.box_extent(per_phase, rows, row_parts, form.matrices)
    return [count * axis.divisor for count, axis in zip(extent, form.axes, strict=True)]


def _box_tiles(tiles: int, most: int, row_parts: int, matrices: int) -> int:
    """Each box costs about a quarter of a tile of rows, and so does one tile without a neighbour."""

    def busiest(height: int) -> float:
        return ceil_div(matrices * ceil_div(tiles, height), row_parts) * (height + (1 + height % 2) / 4)

    return min(range(min(tiles, most), 0, -1), key=busiest)


def _steps(form: Form, product: str, folded: bool) -> int:
    window = form.axes[-1].kernel if folded else 1
    return form.taps // window * ceil_div(window * form.in_channels, terms_per_step(product))


def _sources(form: Form, product: str) -> tuple[str, ...]:
    width, terms = form.axes[-1], terms_per_step(product)
    foldable = width.dilation == width.divisor == 1 and form.in_channels < terms
    if foldable and _steps(form, product, folded=True) < _steps(form, product, folded=False):
        return ("folded", "staged")
    as_needed = form.channels_adjacent(SRC) and form.operands[SRC].type == _STORED_AS.get(product)
    whole_tiles = _is_matrix(form) and form.outputs[0] >= TILE and form.in_channels % terms == 0
    return ("staged", "in_place") if as_needed and whole_tiles else ("staged",)


class _Share(NamedTuple):
    """Of the busiest thread."""

    row_tiles: int
    column_tiles: int
    channel_blocks: int
    steps: float


def _busiest_share(form: Form, product: str, grid: Grid, box_rows: int) -> _Share:
    own_panels = ceil_div(ceil_div(form.out_channels, PANEL), grid.column_parts)
    blocks = _channel_blocks(form, product)
    own_blocks = ceil_div(blocks, grid.splits)
    return _Share(
        _busiest_row_tiles(form, grid.row_parts, box_rows),
        min(ceil_div(form.out_channels, TILE), 2 * own_panels),
        own_blocks,
        _steps(form, product, _sources(form, product)[0] == "folded") * own_blocks / blocks,
    )


def _busiest_row_tiles(form: Form, row_parts: int, box_rows: int) -> int:
    """Of one phase of the outputs. Rows that fall on the padding between lines are multiplied too."""
    box = _box(form, box_rows, row_parts)
    boxes = form.matrices * math.prod(map(ceil_div, form.outputs, box))
    rows = math.prod(min(count, axis.output) / axis.divisor for count, axis in zip(box, form.axes, strict=True))
    dropped = math.prod(
        1 + (axis.reach(1) - 1) / axis.stride / 2 / axis.output for axis in form.axes if axis.output > 1
    )
    return ceil_div(boxes, row_parts) * math.ceil(rows * min(dropped, TILE) / TILE)


def _busy_fraction(form: Form, config: Config) -> float:
    """Of the threads, for which adding up the splits is no useful work."""
    product, grid = str(config["product"]), _grid(config)

    def work(grid: Grid, box_rows: int) -> float:
        share = _busiest_share(form, product, grid, box_rows)
        adding_splits = TILE / 2 if grid.splits > 1 else 0
        return share.row_tiles * share.column_tiles * (share.steps * amx_unit.dot_cycles(product) + adding_splits)

    return work(_ALONE, math.prod(form.outputs) + TILE) / work(grid, int(config["rows"])) / math.prod(grid)


def _cycles(form: Form, product: str, grid: Grid) -> float:
    """Of the busiest thread."""
    row_tiles, column_tiles, channel_blocks, steps = _busiest_share(form, product, grid, _MOST_BOX_ROWS)
    multiplying = row_tiles * column_tiles * steps * amx_unit.dot_cycles(product)
    staging = row_tiles * channel_blocks * amx_unit.staging_cycles(product)
    fetching = ceil_div(form.matrices, grid.row_parts) * column_tiles * steps * PLANES[product] * amx_unit.FETCH_CYCLES
    sums = min(row_tiles * TILE, form.matrices * math.prod(form.outputs)) * column_tiles
    adding_splits = (BARRIER_COST + EXCHANGE_COST * sums) / 2 if grid.splits > 1 else 0
    return multiplying + staging + fetching + adding_splits + amx_unit.SETUP_CYCLES
