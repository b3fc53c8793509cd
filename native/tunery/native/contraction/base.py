"""What the contraction solvers share."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import ClassVar

from tunery.native.contraction.form import DST, SRC, WEIGHTS, Form
from tunery.native.contraction.layouts import chosen_layouts, layout_choices, resolve_layouts
from tunery.native.contraction.lowering import lower
from tunery.native.contraction.plan import find_quantization
from tunery.native.machine import isa_of
from tunery.native.solver import Solver, closest
from tunery.primitives.contraction import Contraction
from tunery.primitives.layouts import ANY
from tunery.primitives.problem import BACKWARD_WEIGHTS, Problem
from tunery.primitives.results import Config, Value
from tunery.primitives.target import Target


class ContractionSolver(Solver[Contraction]):
    problem_type: ClassVar[type[Problem] | tuple[type[Problem], ...]] = Contraction

    @abstractmethod
    def starts(self, problem: Contraction, target: Target) -> Sequence[Config]: ...

    def default(self, problem: Contraction, target: Target) -> Config:
        return self.starts(problem, target)[0]

    def conflict(self, problem: Contraction, target: Target, config: Config) -> str | None:
        if int(config["threads"]) % int(config.get("column_parts", 1)):
            return "column_parts must divide threads"
        return None

    def layouts(self, problem: Contraction, config: Config) -> Mapping[str, str]:
        return chosen_layouts(problem, str(config["layout"]))

    def describe_packing(
        self, problem: Contraction, target: Target, layout: str, form: Form, *order: Hashable
    ) -> Hashable | None:
        """For `packing`: how `form` reads the weights, with what the solver says of the `order` that it writes."""
        if problem.weights_layout != ANY or problem.direction == BACKWARD_WEIGHTS:
            return None
        tensor = problem.weights_type, problem.tensors["weights"].shape, resolve_layouts(problem, layout)["weights"]
        quantization = [find_quantization(entries, "weights") for entries in (problem.scales, problem.zero_points)]
        # Axes that the weights do not have come and go with the batch.
        taps = tuple((axis.kernel, axis.strides[WEIGHTS]) for axis in form.axes if axis.kernel > 1)
        matrices = tuple((axis.output, axis.strides[WEIGHTS]) for axis in form.batch if axis.strides[WEIGHTS])
        channels = form.groups, form.in_channels, form.out_channels
        strides = form.weights_group_stride, form.weights_in_stride, form.operands[WEIGHTS].channel_stride
        reading = problem.is_integer, *quantization, matrices, taps, form.first_tap, channels, strides
        return self.id, target.hardware.isa, tensor, reading, order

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


def stays_in_bytes(problem: Contraction) -> bool:
    """Products of bytes can make up for one zero point of the source. Any others are subtracted into 16 bits."""
    src = find_quantization(problem.zero_points, "src")
    return not find_quantization(problem.zero_points, "weights") and not (src and src.mask)
