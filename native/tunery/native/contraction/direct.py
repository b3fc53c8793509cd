"""The direct algorithm: an implicit GEMM for matmul, inner product and convolution, but for the weights gradient."""

import functools
import math
from collections.abc import Hashable, Sequence
from typing import ClassVar

from tunery.native.contraction import blocking
from tunery.native.contraction.base import (
    ContractionSolver,
    float_dots,
    is_depthwise,
    permits_bf16,
    stays_in_bytes,
    usual_form,
)
from tunery.native.contraction.blocking import ELEMENTS_PER_WORD, QUAD_DOTS, ceil_div, ladder
from tunery.native.contraction.direct_grids import Grid, ranked_grids, split_choices
from tunery.native.contraction.form import SRC, WEIGHTS, Form
from tunery.native.contraction.layouts import has_few_channels, layout_choices
from tunery.native.contraction.lowering import lower
from tunery.native.contraction.plan import ContractionPlan, attributes_params, find_quantization
from tunery.native.machine import isa_of
from tunery.native.params.byte_pairs import BytePairsParams
from tunery.native.params.convolution import Packing
from tunery.native.params.direct import DirectParams, PanelsParams, Prefetch, SpreadParams, StagingParams, UnfoldParams
from tunery.native.plan import slots
from tunery.native.solver import Plan, Space, closest, thread_counts
from tunery.primitives.contraction import Contraction
from tunery.primitives.layouts import ANY
from tunery.primitives.problem import BACKWARD_WEIGHTS
from tunery.primitives.results import Config
from tunery.primitives.target import Target

_ROWS = (12, 24, 48, 72, 108, 144, 216, 324, 480, 960)
_PANELS = (1, 2, 4, 8, 16, 64)
_DEPTHS = (64, 128, 192, 256, 512, 1024)  # in words; the last bounds how long a rounding error can grow
_FEW_ROWS = 16
_LEAST_STOLEN_ROWS = 24
_STORED_AS = {"f32": "f32", "split": "bf16", "bf16": "bf16", "bfmmla": "bf16"} | dict.fromkeys(QUAD_DOTS, "u8")


class Direct(ContractionSolver):
    """Parameters:

    tile: the register tile, rows x vectors.
    rows, panels, depth: a box's output positions, a block's panels, and a chunk's words.
    outer: whether a thread's outer loop walks its boxes, or its blocks of panels.
    threads, column_parts, splits: the thread grid. The last two cut the panels and the reduction, and the threads that
        remain share out the boxes.
    staging: whether a source that could be read in place is copied to scratch.
    packing: how the weights become panels.
    weights_padding: cache lines added to each panel's leading dimension.
    prefetch: what is pulled in ahead. The `result` is the next box of dst, or of what is added to it.
    dot: the multiply-add instruction.
    """

    id = "direct"
    revision = 2
    added_parameters: ClassVar[Config] = {"splits": 1}
    packing_parameters = ("layout", "staging", "dot", "weights_padding", "tile")

    def applies(self, problem: Contraction, target: Target) -> bool:
        return problem.direction != BACKWARD_WEIGHTS and not problem.needs_compression

    def space(self, problem: Contraction, target: Target) -> Space:
        return _space(problem, target)

    def conflict(self, problem: Contraction, target: Target, config: Config) -> str | None:
        form = _form(problem, target, str(config["layout"]))
        if config["staging"] == "unfolded" and not form.can_unfold():
            return "only a channels-last source can be unfolded"
        if config["staging"] == "unfolded" and not _is_paddable(problem, str(config["dot"])):
            return "unfolded bytes cannot be padded with a zero point"
        if config["packing"] == "none" and (config["dot"] != "f32" or "none" not in _packings(problem, form)):
            return "only a matrix of f32 weights can be read in place"
        splits = int(self.completed(config)["splits"])
        if splits > 1 and int(config["threads"]) % (int(config["column_parts"]) * splits):
            return "column_parts times splits must divide threads"
        if splits > 1 and config["packing"] == "each_run":
            return "every split would pack all of the weights"
        return super().conflict(problem, target, config)

    def starts(self, problem: Contraction, target: Target) -> Sequence[Config]:
        form, dot = _form(problem, target), _dots(problem, target)[0]
        instructions = _instructions(form, dot, isa_of(target).lanes)
        threads, space = blocking.default_threads(target, instructions), self.space(problem, target)
        may_split = closest(space["packing"], _usual_packing(form, dot)) != "each_run"
        splits = split_choices(form, target, _words(form, dot)) if may_split else (1,)
        configs = [
            self._shaped(problem, target, grid, keep_weights)
            for grid in ranked_grids(form, target, _words(form, dot), threads, splits)[:2]
            for keep_weights in (False, True)
        ]
        if threads > 1 and instructions < 100_000:
            configs.append(self._shaped(problem, target, Grid(1, 1, 1), False))
        return configs

    def _shaped(self, problem: Contraction, target: Target, grid: Grid, keep_weights: bool) -> Config:
        """Blocks that keep either a box of the source or some panels of the weights in L2 while the other streams."""
        form, dot = _form(problem, target), _dots(problem, target)[0]
        tile = blocking.default_tile(target, form.out_channels, grid.column_parts)
        panel_bytes = 4 * _words(form, dot) * blocking.parse_tile(tile)[1] * isa_of(target).lanes // grid.splits
        own_bytes = 4 * _words(form, dot) * form.out_channels // (grid.column_parts * grid.splits)
        cache = target.hardware.l2_bytes // 2
        resident = own_bytes <= cache
        packed_each_run = problem.weights_layout != ANY
        # Neighbouring boxes stage the inputs that they share twice, so few large boxes are better.
        has_halo = form.taps > 1 and not _readable_in_place(problem, form, dot)
        spread = _spread(problem, form)
        row_bytes = 4 * min(_words(form, dot) // (form.taps if has_halo else 1), _DEPTHS[-2])
        # A box's part of a chunk has to stay in L2 too. Weights that stream are read again for each box.
        wanted_rows = 480 if has_halo else 108 if resident and not keep_weights else 216
        # Cold weights come from further away than the source, so they go first unless they are the smaller operand.
        own_columns, own_rows = form.out_channels / grid.column_parts, math.prod(form.outputs) / grid.row_parts
        weights_arrive_late = target.cold_weights and own_columns * form.taps >= own_rows
        if spread:
            panels = 1  # Its staged source grows with the block's columns.
        elif keep_weights or packed_each_run:
            panels = max(1, cache // max(panel_bytes, 1))
        else:
            panels = 8
        return self.nearest(
            problem,
            target,
            tile=tile,
            rows=min(cache // row_bytes, wanted_rows),
            panels=panels,
            depth=_DEPTHS[-2],
            outer="columns" if keep_weights or (packed_each_run and not resident) else "rows",
            threads=math.prod(grid),
            column_parts=grid.column_parts,
            splits=grid.splits,
            packing=_usual_packing(form, dot),
            prefetch="source" if resident and not weights_arrive_late else "weights",
        )

    def packing(self, problem: Contraction, target: Target, config: Config) -> Hashable | None:
        layout = str(config["layout"])
        form = _form(problem, target, layout)
        form = form.unfolded() if config["staging"] == "unfolded" else form
        vectors = blocking.parse_tile(config["tile"])[1]
        order = config["dot"], _weights_decide(problem, target, config), vectors, config["weights_padding"]
        return self.describe_packing(problem, target, layout, form, *order)

    def with_packing(self, problem: Contraction, target: Target, config: Config, packing: Hashable) -> Config:
        """Wider panels are fewer, and may no longer go round the columns of the thread grid. Then that changes too."""
        kept = super().with_packing(problem, target, config, packing)
        if kept["tile"] == config.get("tile"):
            return kept
        form, tile = _form(problem, target), str(kept["tile"])
        panels = ceil_div(form.out_channels, blocking.parse_tile(tile)[1] * isa_of(target).lanes)
        if blocking.imbalance(panels, int(kept["column_parts"])) < 1.1:
            return kept
        splits = tuple(map(int, self.space(problem, target)["splits"]))
        grid = ranked_grids(form, target, _words(form, str(kept["dot"])), int(kept["threads"]), splits, tile)[0]
        return {**kept, "column_parts": grid.column_parts, "splits": grid.splits}

    def plan(self, problem: Contraction, target: Target, config: Config) -> Plan:
        layout, params = str(config["layout"]), _params(problem, target, config)
        if not _weights_decide(problem, target, config):
            return ContractionPlan(problem, target, layout, params)
        narrow = _params(problem, target, {**config, "dot": "u8s7"})
        return ContractionPlan(
            problem, target, layout, BytePairsParams(threads=params.threads, narrow=narrow, wide=params)
        )


def _params(problem: Contraction, target: Target, config: Config) -> DirectParams:
    layout, dot = str(config["layout"]), str(config["dot"])
    form = _form(problem, target, layout)
    threads = int(config["threads"])
    grid = blocking.grid_params(config, _instructions(form, dot, isa_of(target).lanes))
    row_parts = threads // (grid.column_parts * grid.splits)
    unfold = None
    if config["staging"] == "unfolded":
        width = form.axes[-1]
        unfold = UnfoldParams(
            leading_padding=width.padding * form.in_channels, row_length=width.input * form.in_channels
        )
        form = form.unfolded()
    position_bytes = 4 * ceil_div(form.in_channels, ELEMENTS_PER_WORD[dot])
    # Rows that lie a multiple of 1 KiB apart would crowd into a few cache sets.
    crowded = position_bytes % 1024 == 0 and form.axes[-1].kernel == 1 and not form.depthwise
    box, per_block = _block(target, form, config, row_parts, grid.stealing and threads > 1)
    return DirectParams(
        threads=threads,
        convolution=form.params(slots(problem)),
        attributes=attributes_params(problem, form, integer_sums=dot == "s16" or dot in QUAD_DOTS),
        tile=blocking.tile_params(config, dot),
        grid=grid,
        box=box,
        panels=PanelsParams(
            packing=Packing[str(config["packing"])],
            per_block=per_block,
            padding_lines=int(config["weights_padding"]),
        ),
        chunk_words=blocking.even_piece(ceil_div(_words(form, dot), grid.splits), int(config["depth"])),
        rows_outer=config["outer"] == "rows",
        staged=config["staging"] != "if_needed" or not _readable_in_place(problem, form, dot),
        staging=StagingParams(padding_lines=int(crowded), unfold=unfold, spread=_spread(problem, form)),
        prefetch=Prefetch[str(config["prefetch"])],
    )


def _block(target: Target, form: Form, config: Config, row_parts: int, stealing: bool) -> tuple[list[int], int]:
    """A box, and how many panels go with it: the config's, or less where that leaves others too little to take over."""
    rows, panels = int(config["rows"]), int(config["panels"])
    box = blocking.box_extent(form.outputs, rows, row_parts, form.matrices)
    if not stealing or config["packing"] == "each_run":  # Whoever takes a block would pack its panels again.
        return box, panels
    width = blocking.parse_tile(config["tile"])[1] * isa_of(target).lanes
    own_panels = ceil_div(ceil_div(form.out_channels, width), int(config["column_parts"]))
    own_boxes = ceil_div(form.matrices * math.prod(map(ceil_div, form.outputs, box)), row_parts)
    panels = blocking.stealable_block(panels, own_panels, own_boxes)
    if 4 * _words(form, str(config["dot"])) * own_panels * width <= target.hardware.l2_bytes * 0.6:
        own_rows = form.matrices * math.prod(form.outputs) // row_parts
        fewer = max(blocking.stealable_block(rows, own_rows, ceil_div(own_panels, panels)), _LEAST_STOLEN_ROWS)
        if fewer < math.prod(box):
            box = blocking.box_extent(form.outputs, fewer, row_parts, form.matrices)
    return box, panels


@functools.lru_cache(maxsize=64)
def _space(problem: Contraction, target: Target) -> Space:
    form, dots = _form(problem, target), _dots(problem, target)
    panels = ceil_div(form.out_channels, isa_of(target).lanes * 2)
    several_panels, words = panels > 1, max(_words(form, dot) for dot in dots)
    return {
        "tile": blocking.tile_choices(target, form.out_channels),
        "rows": ladder(_ROWS, math.prod(form.outputs)),
        "panels": ladder(_PANELS, panels),
        "depth": ladder(_DEPTHS, words),
        "outer": ("rows", "columns")[: 1 + several_panels],
        "threads": thread_counts(target),
        "column_parts": blocking.part_choices(target),
        "splits": split_choices(form, target, words),
        "staging": tuple(dict.fromkeys(staging for dot in dots for staging in _stagings(problem, form, dot))),
        "packing": _packings(problem, form),
        "weights_padding": (0, 1, 4)[: 1 + 2 * several_panels],
        "prefetch": ("none", "weights", "source", "result"),
        "dot": dots,
        "layout": layout_choices(problem),
    }


def _form(problem: Contraction, target: Target, layout: str | None = None) -> Form:
    form = usual_form(problem) if layout is None else lower(problem, layout)
    side_by_side = is_depthwise(form) or form.can_spread(isa_of(target).lanes)
    return form.as_depthwise() if side_by_side and _exact_in_f32(problem) else form


def _exact_in_f32(problem: Contraction) -> bool:
    """Depthwise int8 runs in f32, which holds 24 bits. A zero point may lie up to 255 away from zero."""
    shifted = {entry.tensor for entry in problem.zero_points}
    largest_product = (510 if "src" in shifted else 255) * (383 if "weights" in shifted else 128)
    return not problem.is_integer or problem.reduction * largest_product <= 2**24


def _spread(problem: Contraction, form: Form) -> SpreadParams | None:
    grouped = usual_form(problem)
    if form.depthwise and grouped.out_channels > 1:
        return SpreadParams(in_channels=grouped.in_channels, out_channels=grouped.out_channels)
    return None


def _dots(problem: Contraction, target: Target) -> tuple[str, ...]:
    if _form(problem, target).depthwise:
        return ("f32",)
    if not problem.is_integer:
        return _float_dots(problem, target)
    isa = isa_of(target)
    quads = tuple(dot for dot in QUAD_DOTS if dot in isa.dots and dot != "u8s7" and stays_in_bytes(problem))
    # Where quads came with an extension of the class, stored configs name s16.
    return quads if quads and isa.lanes == 16 else (*quads, "s16")


def _weights_decide(problem: Contraction, target: Target, config: Config) -> bool:
    """Whether packing may find that the weights suit u8s7, which then runs in place of s16."""
    offered = config["dot"] == "s16" and config["packing"] == "ahead" and "u8s7" in isa_of(target).dots
    return offered and stays_in_bytes(problem) and (config["staging"] != "unfolded" or _is_paddable(problem, "u8s7"))


def _float_dots(problem: Contraction, target: Target) -> tuple[str, ...]:
    """Few rows wait for the weights to arrive, so these should stay in 16 bits even without an instruction for them.

    Many rows are faster in f32, but may have to share the packed weights of few.
    """
    dots, rows = float_dots(problem, target), math.prod(_form(problem, target).outputs)
    if "bf16" in dots or not permits_bf16(problem):
        return dots
    if problem.weights_layout == ANY:
        dots = ("split", *dots) if rows <= isa_of(target).registers // 8 else (*dots, "split")
    return ("bfmmla", *dots) if "bfmmla" in isa_of(target).dots else dots


def _words(form: Form, dot: str) -> int:
    return form.taps * ceil_div(form.in_channels, ELEMENTS_PER_WORD[dot])


def _instructions(form: Form, dot: str, lanes: int) -> float:
    """Multiply-adds, with loading the weights and storing the sums counted as a few more."""
    vectors = form.matrices * ceil_div(form.out_channels, lanes)
    rows = math.prod(form.outputs)
    return vectors * ((rows + 3) * _words(form, dot) * (1 + 2 * form.depthwise) + 4 * rows)


def _readable_in_place(problem: Contraction, form: Form, dot: str) -> bool:
    if _spread(problem, form):
        return False
    whole_words = form.in_channels % ELEMENTS_PER_WORD[dot] == 0
    return form.channels_adjacent(SRC) and form.operands[SRC].type == _STORED_AS.get(dot) and whole_words


def _is_paddable(problem: Contraction, dot: str) -> bool:
    """In bytes, padding would have to hold the zero point, which need not fit one."""
    zero_point = find_quantization(problem.zero_points, "src")
    return not zero_point or (dot == "s16" and not zero_point.mask)


def _stagings(problem: Contraction, form: Form, dot: str) -> tuple[str, ...]:
    if _readable_in_place(problem, form, dot):
        return ("if_needed", "always")
    wasteful = has_few_channels(problem) and form.in_channels % ELEMENTS_PER_WORD[dot] != 0
    return (
        ("unfolded", "if_needed") if wasteful and _is_paddable(problem, dot) and form.can_unfold() else ("if_needed",)
    )


def _usual_packing(form: Form, dot: str) -> str:
    """For weights that have a layout. A few rows would not earn back the packing."""
    return "none" if math.prod(form.outputs) <= _FEW_ROWS and dot == "f32" else "each_run"


def _packings(problem: Contraction, form: Form) -> tuple[str, ...]:
    if problem.weights_layout == ANY:
        return ("ahead",)
    panel_like = problem.weights_type == "f32" and form.taps == 1 and form.channels_adjacent(WEIGHTS)
    return ("each_run", "none") if panel_like and form.in_channels > 1 else ("each_run",)
