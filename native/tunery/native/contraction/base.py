"""What the contraction solvers share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

from tunery.native.contraction.form import DST, SRC, Form
from tunery.native.contraction.layouts import chosen_layouts, layout_choices
from tunery.native.contraction.lowering import lower
from tunery.native.machine import isa_of
from tunery.native.solver import Solver, closest
from tunery.primitives.contraction import Contraction
from tunery.primitives.problem import BACKWARD_WEIGHTS
from tunery.primitives.results import Config, Value
from tunery.primitives.target import Target


class ContractionSolver(Solver[Contraction]):
    problem_type = Contraction

    @abstractmethod
    def starts(self, problem: Contraction, target: Target) -> Sequence[Config]: ...

    def default(self, problem: Contraction, target: Target) -> Config:
        return self.starts(problem, target)[0]

    def conflict(self, problem: Contraction, target: Target, config: Config) -> str | None:
        uneven = int(config["threads"]) % int(config.get("column_parts", 1))
        return "column_parts must divide threads" if uneven else None

    def layouts(self, problem: Contraction, config: Config) -> Mapping[str, str]:
        return chosen_layouts(problem, str(config["layout"]))

    def nearest(self, problem: Contraction, target: Target, **wanted: Value) -> Config:
        """The point of the space closest to these values. A parameter that is left out takes its first."""
        space = self.space(problem, target)
        return {name: closest(values, wanted.get(name, values[0])) for name, values in space.items()}


def usual_form(problem: Contraction) -> Form:
    return lower(problem, layout_choices(problem)[0])


def is_depthwise(form: Form) -> bool:
    return form.groups > 1 and form.in_channels == form.out_channels == 1


def permits_bf16(problem: Contraction) -> bool:
    """Whether a floating-point problem's operands may be held as bf16."""
    operand = usual_form(problem).operands[DST if problem.direction == BACKWARD_WEIGHTS else SRC].type
    exact = operand == "bf16" and problem.weights_type not in ("s8", "u8")
    return exact or problem.fpmath in ("bf16", "any")


def float_dots(problem: Contraction, target: Target) -> tuple[str, ...]:
    """The products that may run a floating-point problem, the fastest first."""
    return ("bf16", "f32") if permits_bf16(problem) and "bf16" in isa_of(target).dots else ("f32",)
