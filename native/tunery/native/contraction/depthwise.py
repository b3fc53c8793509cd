"""Depthwise convolution that slides along the width. The direct solver runs the shapes and types that this leaves."""

import functools
import math
from collections.abc import Hashable, Sequence
from typing import ClassVar

from tunery.native.contraction import blocking
from tunery.native.contraction.base import ContractionSolver, is_depthwise, usual_form
from tunery.native.contraction.blocking import ceil_div, ladder
from tunery.native.contraction.form import SRC, Form
from tunery.native.contraction.layouts import layout_choices
from tunery.native.contraction.plan import ContractionPlan, attributes_params, usual_packing
from tunery.native.machine import isa_of
from tunery.native.params.depthwise import DepthwiseParams
from tunery.native.plan import slots
from tunery.native.solver import Plan, Space, thread_counts
from tunery.primitives.contraction import Contraction
from tunery.primitives.conv import Conv
from tunery.primitives.problem import BACKWARD_WEIGHTS
from tunery.primitives.results import Config
from tunery.primitives.target import Target

# As in conv/depthwise.cpp and conv/depthwise_gradient.cpp.
_TAPS, _STRIDES, RUNS = (3, 5, 7), (1, 2), {16: (7,), 32: (7, 14)}
_ROWS = (2, 4, 8, 16, 32)
_BANDS = (1, 2, 4, 8, 16)
_VECTORS = (1, 2, 4, 8, 16, 32)


class Depthwise(ContractionSolver):
    """Parameters:

    run: the outputs that are held in registers.
    rows, vectors: a block's rows, and its vectors of channels.
    band: the rows that one vector of channels goes through before the next.
    prefetch: whether a block that has all channels pulls in the next band.
    threads, column_parts: the thread grid.
    """

    id = "depthwise"
    revision = 3
    problem_type = Conv
    added_parameters: ClassVar[Config] = {"band": 1, "prefetch": 0}

    def applies(self, problem: Contraction, target: Target) -> bool:
        return problem.direction != BACKWARD_WEIGHTS and can_slide(usual_form(problem), target)

    def cost(self, problem: Contraction, target: Target) -> float:
        return 0.7

    @functools.lru_cache(maxsize=64)  # noqa: B019 - solvers are stateless singletons
    def space(self, problem: Contraction, target: Target) -> Space:
        form, isa = usual_form(problem), isa_of(target)
        return {
            "run": ladder(RUNS[isa.registers], form.outputs[-1]),
            "rows": ladder(_ROWS, math.prod(form.outputs[:-1])),
            "vectors": ladder(_VECTORS, ceil_div(form.groups, isa.lanes)),
            "band": ladder(_BANDS, form.outputs[2]),
            "prefetch": (0, 1),
            "threads": thread_counts(target),
            "column_parts": blocking.part_choices(target),
            "layout": layout_choices(problem)[:1],
        }

    def starts(self, problem: Contraction, target: Target) -> Sequence[Config]:
        form = usual_form(problem)
        threads = blocking.default_threads(target, _instructions(problem, target))
        rows, vectors = math.prod(form.outputs[:-1]), ceil_div(form.groups, isa_of(target).lanes)

        def idleness(column_parts: int) -> float:
            """Whole rows are long runs of memory, so the channels are cut only for a clear gain, and never finely."""
            narrow = column_parts > 1 and form.groups < 64 * column_parts
            uneven = blocking.imbalance(rows, threads // column_parts) * blocking.imbalance(vectors, column_parts)
            return uneven * (1.05 if column_parts > 1 else 1) * (1.5 if narrow else 1)

        grids = sorted((parts for parts in blocking.part_choices(target) if threads % parts == 0), key=idleness)[:2]
        band = 4 // form.axes[2].stride  # whose inputs stay in L1
        return [
            self.nearest(problem, target, run=14, rows=8, vectors=16, band=band, threads=threads, column_parts=parts)
            for parts in grids
        ]

    def packing(self, problem: Contraction, target: Target, config: Config) -> Hashable | None:
        return self.describe_packing(problem, target, str(config["layout"]), usual_form(problem).as_depthwise())

    def plan(self, problem: Contraction, target: Target, config: Config) -> Plan:
        form, config = usual_form(problem).as_depthwise(), self.completed(config)
        params = DepthwiseParams(
            threads=int(config["threads"]),
            convolution=form.params(slots(problem)),
            attributes=attributes_params(problem, form),
            grid=blocking.grid_params(config, _instructions(problem, target)),
            packing=usual_packing(problem),
            run=int(config["run"]),
            block_rows=int(config["rows"]),
            block_vectors=int(config["vectors"]),
            band_rows=int(config["band"]),
            prefetch=bool(config["prefetch"]),
        )
        return ContractionPlan(problem, target, str(config["layout"]), params)


def can_slide(form: Form, target: Target) -> bool:
    """Whether this is a depthwise convolution for whose source and window there is a kernel."""
    lanes = isa_of(target).lanes
    if not is_depthwise(form) or (lanes < 16 and form.groups % lanes):
        return False
    _, depth, height, width = form.axes
    dense = height.dilation == height.divisor == width.dilation == width.divisor == 1
    planar = depth.is_pointwise and depth.output == 1 and width.kernel in _TAPS and width.stride in _STRIDES
    return dense and planar and form.channels_adjacent(SRC) and form.operands[SRC].type in ("f32", "bf16")


def _instructions(problem: Contraction, target: Target) -> float:
    """Memory makes each multiply-add cost about two."""
    return 2 * usual_form(problem).products / isa_of(target).lanes
