"""What surrounds the sums of products in matmul, inner product and convolution, and the bounds of those sums."""

import math
from abc import abstractmethod
from typing import Any, TypeVar

import numpy as np

from tunery.primitives.contraction import Contraction
from tunery.primitives.problem import BACKWARD_DATA, FORWARD
from tunery.workers.reference.arithmetic import Operand, Operands, Reals, stored
from tunery.workers.reference.attributes import apply_post_ops, factors, quantization, quantized
from tunery.workers.reference.ball import UNIT, Ball
from tunery.workers.reference.base import Prepared, Reference
from tunery.workers.reference.contraction_data import accumulator_type, draw_inputs, draw_old_dst, rms
from tunery.workers.reference.data import Arrays, Sampler, as_reals
from tunery.workers.reference.expectation import Expectation

C = TypeVar("C", bound=Contraction)

_TRAINED_INT8_DEVIATION = 28  # where a channel's largest weight, at 4.5 deviations, is scaled to 127
_LEAST_BOUND = 1e-5
_LARGEST_BOUND = 1 / 16  # past this, a result is too coarse to be of use in any mode
_OPERAND_UNIT = {"strict": 0.0, "tf32": 2.0**-10, "f16": UNIT["f16"], "bf16": UNIT["bf16"], "any": UNIT["bf16"]}


class ContractionReference(Reference[C]):
    @abstractmethod
    def product(self, first: Reals, second: Reals) -> Reals:
        """The sums of products of the first two inputs."""

    @property
    def peak(self) -> int:
        """How many times the bound one element may be off."""
        return 8

    def formula(self, operands: Operands) -> Operands:
        total = self.product(*factors(self.problem, operands))
        results = {next(iter(self.problem.outputs)): self.finish(operands, total)}
        if "diff_bias" in self.problem.outputs:
            results["diff_bias"] = bias_gradient(operands["diff_dst"])
        return results

    def before_post_ops(self, operands: Operands, total: Operand) -> Operand:
        """The sums of products, scaled and with their bias."""
        problem = self.problem
        if "src_scales" in operands:
            total = total * operands["src_scales"].reshape(())
        if problem.is_integer and (scales := quantization(problem, operands, "weights", "scales")) is not None:
            total = total * self.per_output_channel(scales)
        return total + self.per_output_channel(operands["bias"]) if "bias" in problem.inputs else total

    def finish(self, operands: Operands, total: Operand) -> Operand:
        """Everything that follows the sums of products."""
        result = apply_post_ops(self.problem.post_ops, operands, self.before_post_ops(operands, total))
        return quantized(self.problem, operands, result)

    def per_output_channel(self, values: Operand) -> Operand:
        """Shaped to broadcast over dst."""
        return values.reshape((-1,) + (1,) * (len(self.problem.shapes["dst"]) - 2))

    def typical(self, sampler: Sampler) -> Arrays:
        """Trained int8 weights are bell-shaped, and a kernel may pack them otherwise than those of the full range."""
        if self.problem.weights_type != "s8":
            return {}
        spec = self.problem.inputs["weights"]
        return {"weights": stored(sampler.random.normal(0, _TRAINED_INT8_DEVIATION, spec.shape), spec.type)}

    def prepare(self, sampler: Sampler) -> Prepared:
        problem = self.problem
        arrays = draw_inputs(problem, sampler)
        operands = as_reals(arrays)
        first, second = factors(problem, operands)
        total = self.product(first, second)
        if problem.reads_dst:
            arrays["dst"] = draw_old_dst(problem, operands, self.before_post_ops(operands, total), sampler)
            operands["dst"] = arrays["dst"].astype(np.float64)
        precision = accumulator_type(problem)
        balls = {name: Ball(values, None, precision) for name, values in operands.items()}
        stores_sums = not problem.attributes and "bias" not in problem.inputs

        def expect(name: str, sums: Reals, terms: int, term_size: float) -> Expectation:
            def finish(radius: float | None) -> Any:
                ball = Ball(sums, radius, precision)
                return ball if stores_sums else self.finish(balls, ball.rounded())

            if sampler.whole or problem.is_integer:
                return Expectation(finish(None), problem.outputs[name].type)
            bound, deviation = relative_bound(problem, terms), term_size * math.sqrt(terms)
            worst, typical = finish(self.peak * bound * deviation), finish(bound * rms(sums))
            return Expectation(worst, problem.outputs[name].type, typical)

        name = next(iter(problem.outputs))
        expectations = {name: expect(name, total, problem.reduction, rms(first) * rms(second))}
        if "diff_bias" in problem.outputs:
            sums = bias_gradient(second)
            expectations["diff_bias"] = expect("diff_bias", sums, second.size // sums.size, rms(second))
        return arrays, expectations


def relative_bound(problem: Contraction, terms: int) -> float:
    """The relative L2 error allowed to sums of `terms` products of zero-mean data."""
    accumulated = 2 * math.sqrt(terms) * UNIT[accumulator_type(problem)]
    return min(max(_LEAST_BOUND, accumulated), _LARGEST_BOUND) + 2 * _OPERAND_UNIT[problem.fpmath]


def bias_gradient(diff_dst: Reals) -> Reals:
    return np.asarray(diff_dst.sum((0, *range(2, diff_dst.ndim))))


def unsummed_fields(direction: str) -> list[str]:
    """Those of a layer's sizes that this direction does not sum over."""
    summed = {FORWARD: "in_channels", BACKWARD_DATA: "out_channels"}.get(direction, "batch")
    return [name for name in ("batch", "in_channels", "out_channels") if name != summed]
