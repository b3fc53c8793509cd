"""The direct algorithm on AMX's tiles: matmul, inner product and dense convolution, but for the weights gradient."""

import functools
import math
import warnings
from collections.abc import Hashable, Sequence

from tunery.native import _core
from tunery.native.contraction import amx_unit, blocking
from tunery.native.contraction.amx_check import find_fault
from tunery.native.contraction.amx_unit import PANEL, PLANES, TILE, TILE_BYTES, terms_per_step
from tunery.native.contraction.base import ContractionSolver, usual_form
from tunery.native.contraction.blocking import ceil_div, ladder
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


class Amx(ContractionSolver):
    """Parameters:

    rows, panels, depth: the block of output positions, of panels of 32 output channels, and of the reduction, in steps
    of one tile. outer: which of the first two the outer loop walks. threads, column_parts: the thread grid. source: how
    it reaches the tiles. prefetch: whether the next panel is pulled in ahead. product: the tiles' instruction, and for
    f32 how many of them make one product.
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
        threads, column_parts = int(config["threads"]), int(config["column_parts"])
        cycles = _cycles(usual_form(problem), str(config["product"]), threads // column_parts, column_parts)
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
            "source": _sources(form, products[0]),
            "prefetch": (0, 1)[: 1 + (problem.weights_layout == ANY)],
            "product": products,
            "layout": layout_choices(problem),
        }

    def conflict(self, problem: Contraction, target: Target, config: Config) -> str | None:
        if config["source"] not in _sources(lower(problem, str(config["layout"])), str(config["product"])):
            return f"in this layout the source cannot be {config['source']}"
        return super().conflict(problem, target, config)

    def starts(self, problem: Contraction, target: Target) -> Sequence[Config]:
        form, product = usual_form(problem), amx_unit.products(problem)[0]
        threads = blocking.default_threads(target, 2 * _cycles(form, product, 1, 1))
        grids = sorted(
            (parts for parts in blocking.part_choices(target) if threads % parts == 0),
            key=lambda parts: _cycles(form, product, threads // parts, parts),
        )
        return [
            self._shaped(problem, target, threads, column_parts, keep_weights)
            for column_parts in grids[:2]
            for keep_weights in (False, True)
        ]

    def _shaped(
        self, problem: Contraction, target: Target, threads: int, column_parts: int, keep_weights: bool
    ) -> Config:
        """Blocks that keep either a box of the source or some panels of the weights in L2 while the other streams."""
        form, product = usual_form(problem), amx_unit.products(problem)[0]
        sources, planes, cache = _sources(form, product), PLANES[product], target.hardware.l2_bytes // 2
        steps = _steps(form, product, sources[0] == "folded")
        panel_bytes = 2 * TILE_BYTES * planes * steps
        own_panels = ceil_div(ceil_div(form.out_channels, PANEL), column_parts)
        resident = own_panels * panel_bytes <= cache
        row_bytes = 64 * planes * steps * math.prod(min(axis.stride, axis.kernel) for axis in form.axes) // form.taps
        packed_each_run = problem.weights_layout != ANY
        few_rows = math.prod(form.outputs) <= PANEL
        return self.nearest(
            problem,
            target,
            rows=min(cache // 2 // row_bytes, 128 if resident and form.taps == 1 else 512),
            panels=max(1, cache // panel_bytes) if keep_weights or packed_each_run else 8,
            # Split products use each tile that they load several times, so they can afford to load both from L2.
            depth=_L1_STEPS if planes == 1 and not few_rows else _DEPTHS[-1],
            outer="columns" if keep_weights or (packed_each_run and not resident) else "rows",
            threads=threads,
            column_parts=column_parts,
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
            grid=blocking.grid_params(config, 2 * _cycles(form, str(config["product"]), 1, 1)),
            box=_box(form, int(config["rows"]), threads // int(config["column_parts"])),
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


def _is_matrix(form: Form) -> bool:
    return all(axis.is_pointwise and axis.output == 1 for axis in form.axes[1:])


def _box(form: Form, rows: int, row_parts: int) -> list[int]:
    """`rows` counts those of one phase of the outputs."""
    per_phase = [ceil_div(axis.output, axis.divisor) for axis in form.axes]
    if _is_matrix(form):
        tiles = blocking.box_extent([ceil_div(per_phase[0], TILE)], rows // TILE, row_parts, form.matrices)[0]
        return [TILE * tiles, 1, 1, 1]
    extent = blocking.box_extent(per_phase, rows, row_parts, form.matrices)
    return [count * axis.divisor for count, axis in zip(extent, form.axes, strict=True)]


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


def _cycles(form: Form, product: str, row_parts: int, column_parts: int) -> float:
    """Of the busiest thread."""
    steps = _steps(form, product, _sources(form, product)[0] == "folded")
    phases = math.prod(axis.divisor for axis in form.axes)
    rows = math.prod(form.outputs) / phases
    # Rows that fall on the padding between lines are multiplied too.
    dropped = math.prod(
        1 + (axis.reach(1) - 1) / axis.stride / 2 / axis.output for axis in form.axes if axis.output > 1
    )
    row_tiles = ceil_div(math.ceil(rows * min(dropped, TILE) / TILE) * form.matrices, row_parts)
    column_tiles = min(
        ceil_div(form.out_channels, TILE), 2 * ceil_div(ceil_div(form.out_channels, PANEL), column_parts)
    )
    multiplying = row_tiles * column_tiles * steps * amx_unit.dot_cycles(product)
    staging = row_tiles * ceil_div(form.in_channels, terms_per_step(product)) * amx_unit.staging_cycles(product)
    fetching = ceil_div(form.matrices, row_parts) * column_tiles * steps * PLANES[product] * amx_unit.FETCH_CYCLES
    return multiplying + staging + fetching + amx_unit.SETUP_CYCLES
