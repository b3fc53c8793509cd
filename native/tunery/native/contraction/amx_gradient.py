"""The gradient of the weights on AMX's tiles, for inner product and dense convolution."""

import functools
import itertools
import math
from collections.abc import Sequence

from tunery.native.contraction import amx_unit, blocking
from tunery.native.contraction.amx import has_amx
from tunery.native.contraction.amx_unit import PANEL, PLANES, TILE, terms_per_step
from tunery.native.contraction.base import ContractionSolver, usual_form
from tunery.native.contraction.blocking import ceil_div, ladder
from tunery.native.contraction.form import Form
from tunery.native.contraction.gradient_tasks import task_params, task_space
from tunery.native.contraction.layouts import layout_choices
from tunery.native.contraction.lowering import lower
from tunery.native.contraction.plan import ContractionPlan
from tunery.native.machine import isa_of
from tunery.native.params.amx import AmxGradientParams
from tunery.native.solver import Plan, Space
from tunery.primitives.contraction import Contraction
from tunery.primitives.problem import BACKWARD_WEIGHTS
from tunery.primitives.results import Config
from tunery.primitives.target import Target

_DEPTHS = (128, 192, 256, 384, 512, 1024)
_PANEL_VECTORS = 2
# Transposing a tile, and taking one of sums to the gradient or adding it to another split's.
_TRANSPOSE_CYCLES, _SUMS_CYCLES = 64, 128


class AmxGradient(ContractionSolver):
    """Parameters: those of gradient_tasks.py but `tile`, `depth`, the positions summed in the tiles at a time, and the
    `amx` solver's `product`."""

    id = "amx_gradient"

    def applies(self, problem: Contraction, target: Target) -> bool:
        return problem.direction == BACKWARD_WEIGHTS and has_amx(target) and amx_unit.is_dense(usual_form(problem))

    def cost(self, problem: Contraction, target: Target) -> float:
        cycles = _cycles(usual_form(problem), target, self.default(problem, target))
        return amx_unit.relative_cost(problem, target, cycles)

    @functools.lru_cache(maxsize=64)  # noqa: B019 - solvers are stateless singletons
    def space(self, problem: Contraction, target: Target) -> Space:
        form = usual_form(problem)
        return {
            **{name: values for name, values in task_space(form, target).items() if name != "tile"},
            "depth": ladder(_DEPTHS, math.prod(form.outputs)),
            "staging": ("if_needed", "always"),
            "product": amx_unit.products(problem),
            "layout": layout_choices(problem),
        }

    def starts(self, problem: Contraction, target: Target) -> Sequence[Config]:
        form, space, product = usual_form(problem), self.space(problem, target), amx_unit.products(problem)[0]
        tile_products = form.products / (TILE * TILE * terms_per_step(product))
        threads = blocking.default_threads(target, 2 * tile_products * amx_unit.dot_cycles(product))
        # A panel of the source is made in L1.
        first = self.nearest(problem, target, threads=threads, depth=512 // PLANES[product])
        cuts = (
            {**first, "channels": channels, "panels": panels, "splits": splits}
            for channels, panels, splits in itertools.product(space["channels"], space["panels"], space["splits"])
        )
        return sorted(cuts, key=lambda config: _cycles(form, target, config))[:3]

    def plan(self, problem: Contraction, target: Target, config: Config) -> Plan:
        layout = str(config["layout"])
        form = lower(problem, layout)
        params = AmxGradientParams(
            threads=int(config["threads"]),
            gradient=task_params(problem, form, target, {**config, "tile": f"1x{_PANEL_VECTORS}"}, "f32"),
            unit=amx_unit.unit_params(target, config),
            box=blocking.box_extent(form.outputs, int(config["depth"]), int(config["splits"])),
            staged=config["staging"] == "always",
        )
        return ContractionPlan(problem, target, layout, params)


def _cycles(form: Form, target: Target, config: Config) -> float:
    """Of the busiest thread."""
    product, splits = str(config["product"]), int(config["splits"])
    channel_blocks = ceil_div(form.in_channels, int(config["channels"]))
    out_blocks = ceil_div(form.out_channels, int(config["panels"]) * _PANEL_VECTORS * isa_of(target).lanes)
    window = form.axes[-1].kernel
    columns = form.taps // window * ceil_div(window * ceil_div(form.in_channels, channel_blocks), TILE)
    rows = ceil_div(ceil_div(form.out_channels, out_blocks), TILE)
    spills = rows * columns * amx_unit.TILE_BYTES > target.hardware.l2_bytes / 2
    step = rows * columns * amx_unit.dot_cycles(product) * (1 + 0.2 * spills)
    step += (rows + columns) * amx_unit.staging_cycles(product) + rows * PLANES[product] * _TRANSPOSE_CYCLES
    task = step * ceil_div(math.prod(form.outputs), splits * PANEL) + rows * columns * _SUMS_CYCLES * (1 + (splits > 1))
    tasks = form.groups * channel_blocks * out_blocks * splits
    return (task + amx_unit.SETUP_CYCLES) * ceil_div(tasks, int(config["threads"]))
