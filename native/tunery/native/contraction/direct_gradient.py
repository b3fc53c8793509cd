"""The gradient of the weights, directly, for inner product and convolution."""

import functools
import math
from collections.abc import Sequence

from tunery.native.contraction import blocking
from tunery.native.contraction.base import ContractionSolver, float_dots, is_depthwise, usual_form
from tunery.native.contraction.blocking import ELEMENTS_PER_WORD, ceil_div, ladder
from tunery.native.contraction.form import DST, SRC, Form
from tunery.native.contraction.gradient_tasks import task_params, task_space, task_starts
from tunery.native.contraction.layouts import layout_choices
from tunery.native.contraction.lowering import lower
from tunery.native.contraction.plan import ContractionPlan
from tunery.native.params.gradient import DirectGradientParams
from tunery.native.solver import Plan, Space
from tunery.primitives.contraction import Contraction
from tunery.primitives.problem import BACKWARD_WEIGHTS
from tunery.primitives.results import Config
from tunery.primitives.target import Target

_DEPTHS = (32, 64, 96, 128, 192, 256, 384)


class DirectGradient(ContractionSolver):
    """Parameters: those of gradient_tasks.py, and `depth`, the positions summed in registers at a time."""

    id = "direct_gradient"
    revision = 3

    def applies(self, problem: Contraction, target: Target) -> bool:
        return problem.direction == BACKWARD_WEIGHTS

    def space(self, problem: Contraction, target: Target) -> Space:
        return _space(problem, target)

    def conflict(self, problem: Contraction, target: Target, config: Config) -> str | None:
        if config["dot"] == "bf16" and not _pairable(_form(problem, str(config["layout"]))):
            return "BF16 pairs need channels that are adjacent in memory"
        return None

    def starts(self, problem: Contraction, target: Target) -> Sequence[Config]:
        form = _form(problem)
        return [
            self.nearest(
                problem,
                target,
                depth=384 if form.in_channels < 16 else 128,
                prefetch=int(form.channels_adjacent(SRC)),
                **tasks,
            )
            for tasks in task_starts(form, target, form.taps, math.prod(form.outputs))
        ]

    def plan(self, problem: Contraction, target: Target, config: Config) -> Plan:
        layout, dot = str(config["layout"]), str(config["dot"])
        form = _form(problem, layout)
        images, *spatial = form.outputs
        per_word = ELEMENTS_PER_WORD[dot]
        box = blocking.box_extent([ceil_div(images, per_word), *spatial], int(config["depth"]), int(config["splits"]))
        params = DirectGradientParams(
            threads=int(config["threads"]),
            gradient=task_params(problem, form, target, config, dot),
            box=[min(images, box[0] * per_word), *box[1:]],
            staged=config["staging"] == "always" or not _readable_in_place(form, dot),
            prefetch=bool(config["prefetch"]),
        )
        return ContractionPlan(problem, target, layout, params)


@functools.lru_cache(maxsize=64)
def _space(problem: Contraction, target: Target) -> Space:
    form = _form(problem)
    dots = float_dots(problem, target) if _pairable(form) else ("f32",)
    return {
        **task_space(form, target),
        "depth": ladder(_DEPTHS, math.prod(form.outputs)),
        "staging": ("always", "if_needed")[: 1 + _readable_in_place(form, dots[0])],
        "prefetch": (0, 1),
        "dot": dots,
        "layout": layout_choices(problem),
    }


def _form(problem: Contraction, layout: str | None = None) -> Form:
    form = usual_form(problem) if layout is None else lower(problem, layout)
    return form.as_depthwise() if is_depthwise(form) else form


def _pairable(form: Form) -> bool:
    adjacent = all(form.channels_adjacent(role) or form.operands[role].block for role in (SRC, DST))
    return adjacent and form.outputs[0] > 1 and not form.depthwise


def _readable_in_place(form: Form, dot: str) -> bool:
    unpadded = all(axis.padding <= 0 and axis.reach(axis.output) - axis.padding <= axis.input for axis in form.axes)
    return dot == form.operands[SRC].type == "f32" and form.channels_adjacent(SRC) and unpadded
