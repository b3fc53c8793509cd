"""The gradient of a depthwise convolution's weights. `direct_gradient` runs the shapes and types that this leaves."""

import functools
import math
from collections.abc import Sequence

from tunery.native.contraction import blocking
from tunery.native.contraction.base import ContractionSolver, usual_form
from tunery.native.contraction.blocking import ceil_div, ladder
from tunery.native.contraction.depthwise import RUNS, can_slide
from tunery.native.contraction.form import DST, SRC
from tunery.native.contraction.layouts import layout_choices
from tunery.native.contraction.plan import ContractionPlan, bias_gradient_params
from tunery.native.machine import isa_of
from tunery.native.params.depthwise_gradient import DepthwiseGradientParams
from tunery.native.plan import slots
from tunery.native.solver import Plan, Space, thread_counts
from tunery.primitives.contraction import Contraction
from tunery.primitives.conv import Conv
from tunery.primitives.problem import BACKWARD_WEIGHTS
from tunery.primitives.results import Config
from tunery.primitives.target import Target

_ROWS = (1, 2, 4, 8, 16)


class DepthwiseGradient(ContractionSolver):
    """Parameters:

    run: the positions of diff_dst that are held in registers.
    rows: a band, which one vector of channels goes through before the next.
    prefetch: whether a thread that has all channels pulls in the next band.
    threads, column_parts: the second cuts the channels, and the threads that remain split the rows.
    """

    id = "depthwise_gradient"
    problem_type = Conv

    def applies(self, problem: Contraction, target: Target) -> bool:
        assert isinstance(problem, Conv)
        if problem.direction != BACKWARD_WEIGHTS or problem.transposed:
            return False
        form = usual_form(problem)
        alike = form.channels_adjacent(DST) and form.operands[DST].type == form.operands[SRC].type
        return alike and can_slide(form, target)

    def cost(self, problem: Contraction, target: Target) -> float:
        return 0.4

    @functools.lru_cache(maxsize=64)  # noqa: B019 - solvers are stateless singletons
    def space(self, problem: Contraction, target: Target) -> Space:
        form = usual_form(problem)
        return {
            "run": ladder(RUNS[isa_of(target).registers], form.outputs[3]),
            "rows": ladder(_ROWS, form.outputs[2]),
            "prefetch": (0, 1),
            "threads": thread_counts(target),
            "column_parts": blocking.part_choices(target),
            "layout": layout_choices(problem)[:1],
        }

    def starts(self, problem: Contraction, target: Target) -> Sequence[Config]:
        form = usual_form(problem)
        rows, width = math.prod(form.outputs[:-1]), form.outputs[-1]
        vectors = ceil_div(form.groups, isa_of(target).lanes)
        threads = blocking.default_threads(target, 2 * rows * width * vectors * form.taps)

        def busiest(column_parts: int) -> float:
            """Whole positions are long runs of memory, so the channels are cut only for a clear gain."""
            splits = threads // column_parts
            own = ceil_div(rows, splits) * width * (2.5 if column_parts > 1 else 2)
            return ceil_div(vectors, column_parts) * (own + blocking.EXCHANGE_COST * (splits > 1))

        grids = sorted((parts for parts in blocking.part_choices(target) if threads % parts == 0), key=busiest)[:2]
        # This band and the next one have to fit L2.
        row_bytes = 4 * form.groups * (width + form.axes[2].stride * form.axes[3].input)
        band = min(4, target.hardware.l2_bytes // 4 // row_bytes)
        prefetch = int(rows * row_bytes > threads * target.hardware.l2_bytes)
        return [
            self.nearest(problem, target, run=14, rows=band, prefetch=prefetch, threads=threads, column_parts=parts)
            for parts in grids
        ]

    def plan(self, problem: Contraction, target: Target, config: Config) -> Plan:
        layout = str(config["layout"])
        params = DepthwiseGradientParams(
            threads=int(config["threads"]),
            convolution=usual_form(problem).as_depthwise().params(slots(problem)),
            bias=bias_gradient_params(problem, layout),
            column_parts=int(config["column_parts"]),
            run=int(config["run"]),
            band_rows=int(config["rows"]),
            prefetch=bool(config["prefetch"]),
        )
        return ContractionPlan(problem, target, layout, params)
