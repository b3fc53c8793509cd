"""A matrix product with too few columns to fill vectors, such as a classifier's head or a router."""

import functools
from collections.abc import Hashable, Sequence

from tunery.native.contraction import blocking
from tunery.native.contraction.base import ContractionSolver, float_dots, usual_form
from tunery.native.contraction.blocking import ELEMENTS_PER_WORD, ceil_div, ladder
from tunery.native.contraction.form import SRC, WEIGHTS, Form
from tunery.native.contraction.layouts import layout_choices
from tunery.native.contraction.plan import ContractionPlan, attributes_params, usual_packing
from tunery.native.machine import isa_of
from tunery.native.params.convolution import Packing
from tunery.native.params.few_columns import FewColumnsParams
from tunery.native.plan import slots
from tunery.native.solver import Plan, Space, most_threads, thread_counts
from tunery.primitives.contraction import Contraction
from tunery.primitives.dtypes import FLOAT_TYPES
from tunery.primitives.problem import BACKWARD_WEIGHTS
from tunery.primitives.results import Config
from tunery.primitives.target import Target

_TILE_ROWS = 4  # as in conv/few_columns.cpp
_ROWS = (8, 16, 32, 64)
_DEPTHS = (256, 512, 1024, 2048, 4096)
_CHUNK_BYTES = 24 * 1024  # of the weights, which then stay in L1
# In multiply-adds: adding one result across, starting and finishing one row, and packing one vector of the weights.
_SUM_COST, _ROW_COST, _PACK_COST = 8, 24, 8


class FewColumns(ContractionSolver):
    """Parameters: `rows`, a box; `depth`, a chunk of the reduction; whether to `prefetch` the next rows; `threads`."""

    id = "few_columns"

    def applies(self, problem: Contraction, target: Target) -> bool:
        if problem.direction == BACKWARD_WEIGHTS or problem.weights_type not in FLOAT_TYPES:
            return False
        form, lanes = usual_form(problem), isa_of(target).lanes
        flat = all(axis.is_pointwise for axis in form.axes) and form.outputs[1:] == (1, 1, 1)
        one_matrix = form.groups == 1 and not any(axis.strides[WEIGHTS] for axis in form.batch)
        in_place = form.channels_adjacent(SRC) and form.operands[SRC].type in ("f32", "bf16")
        return flat and one_matrix and in_place and form.out_channels < 2 * lanes <= form.in_channels

    def cost(self, problem: Contraction, target: Target) -> float:
        """`direct` can also split the reduction, so it is taken to keep every thread busy that is worth waking."""
        form, threads = usual_form(problem), int(self.default(problem, target)["threads"])
        vectors = blocking.busiest_vectors(
            target, form.out_channels, blocking.default_tile(target, form.out_channels), 1
        )
        words = ceil_div(form.in_channels, ELEMENTS_PER_WORD[float_dots(problem, target)[0]])
        direct = _rows(form) * words * vectors
        own = _instructions(form, target) / threads
        if usual_packing(problem) != Packing.ahead:
            own += _PACK_COST * form.out_channels * ceil_div(form.in_channels, isa_of(target).lanes)
        return own / (direct / blocking.default_threads(target, direct))

    @functools.lru_cache(maxsize=64)  # noqa: B019 - solvers are stateless singletons
    def space(self, problem: Contraction, target: Target) -> Space:
        form = usual_form(problem)
        return {
            "rows": ladder(_ROWS, form.outputs[0]),
            "depth": ladder(_DEPTHS, form.in_channels),
            "prefetch": (0, 1),
            "threads": thread_counts(target),
            "layout": layout_choices(problem)[:1],
        }

    def starts(self, problem: Contraction, target: Target) -> Sequence[Config]:
        form = usual_form(problem)
        worthwhile = blocking.default_threads(target, _instructions(form, target))
        threads = most_threads(target, min(worthwhile, ceil_div(_rows(form), _TILE_ROWS)))
        prefetch = int(4 * _rows(form) * form.in_channels > threads * target.hardware.l2_bytes)
        return [
            self.nearest(problem, target, rows=16, depth=depth, prefetch=prefetch, threads=threads)
            for depth in (_CHUNK_BYTES // (4 * form.out_channels), _DEPTHS[-1])
        ]

    def packing(self, problem: Contraction, target: Target, config: Config) -> Hashable | None:
        return self.describe_packing(problem, target, str(config["layout"]), usual_form(problem))

    def plan(self, problem: Contraction, target: Target, config: Config) -> Plan:
        form, lanes = usual_form(problem), isa_of(target).lanes
        params = FewColumnsParams(
            threads=int(config["threads"]),
            convolution=form.params(slots(problem)),
            attributes=attributes_params(problem, form),
            grid=blocking.grid_params({**config, "column_parts": 1}, _instructions(form, target)),
            packing=usual_packing(problem),
            box_rows=int(config["rows"]),
            chunk_vectors=blocking.even_piece(ceil_div(form.in_channels, lanes), int(config["depth"]) // lanes),
            prefetch=bool(config["prefetch"]),
        )
        return ContractionPlan(problem, target, str(config["layout"]), params)


def _rows(form: Form) -> int:
    return form.matrices * form.outputs[0]


def _instructions(form: Form, target: Target) -> float:
    """Loading a vector of the source counts as two multiply-adds."""
    vectors = ceil_div(form.in_channels, isa_of(target).lanes)
    return _rows(form) * ((form.out_channels + 2) * vectors + _SUM_COST * form.out_channels + _ROW_COST)
