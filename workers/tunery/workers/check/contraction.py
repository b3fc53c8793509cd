"""Data and bounds for matmul, inner product and convolution."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunery.primitives.attributes import Sum
from tunery.primitives.contraction import Contraction
from tunery.primitives.conv import Conv
from tunery.primitives.dtypes import FLOAT_TYPES, INT8_TYPES
from tunery.primitives.problem import TensorSpec
from tunery.workers.check.ball import UNIT, Ball
from tunery.workers.check.data import Arrays, Sampler, as_reals
from tunery.workers.check.expectation import Expectation
from tunery.workers.reference import contraction as reference
from tunery.workers.reference.arithmetic import Reals, stored
from tunery.workers.reference.attributes import apply_post_ops, quantization

_LEAST_BOUND = 1e-5
_LARGEST_BOUND = 1 / 16  # past this, a result is too coarse to be of use in any mode
_OPERAND_UNIT = {"strict": 0.0, "tf32": 2.0**-10, "f16": UNIT["f16"], "bf16": UNIT["bf16"], "any": UNIT["bf16"]}
_INTEGER_DEVIATION = 32.0  # of results that are stored as integers: it fills int8 and saturates a few
_SQUARE_OF_FOURS, _SQUARE_OF_ONES = 256, 4  # bound the mean square of a product of integers up to 4, and up to 1
_LONGEST_FULL_RANGE = 1 << 20  # a longer sum of full-range int8 products could leave s32


def accumulator_type(problem: Contraction) -> str:
    """The narrowest type that the accumulation mode lets a partial sum be rounded to."""
    if problem.accumulation in ("relaxed", "any"):
        types = {problem.src_type, problem.weights_type, problem.dst_type, "f32"}
        return max(types.intersection(FLOAT_TYPES), key=UNIT.__getitem__)
    return "f16" if problem.accumulation == "f16" else "f32"


def relative_bound(problem: Contraction, terms: int) -> float:
    """The relative L2 error allowed to sums of `terms` products of zero-mean data."""
    accumulated = 2 * math.sqrt(terms) * UNIT[accumulator_type(problem)]
    return min(max(_LEAST_BOUND, accumulated), _LARGEST_BOUND) + 2 * _OPERAND_UNIT[problem.fpmath]


def prepare(problem: Contraction, sampler: Sampler) -> tuple[Arrays, dict[str, Expectation]]:
    """Inputs, with the old dst if it is read, and what they must give."""
    arrays = _inputs(problem, sampler)
    operands = as_reals(arrays)
    first, second = reference.factors(problem, operands)
    total = reference.product(problem, first, second)
    if problem.reads_dst:
        arrays["dst"] = _old_dst(problem, operands, total, sampler)
        operands["dst"] = arrays["dst"].astype(np.float64)
    precision = accumulator_type(problem)
    balls = {name: Ball(values, None, precision) for name, values in operands.items()}
    stores_sums = not (problem.post_ops or problem.scales or problem.zero_points or "bias" in problem.inputs)

    def expect(name: str, sums: Reals, terms: int, term_size: float) -> Expectation:
        def finish(radius: float | None) -> Any:
            ball = Ball(sums, radius, precision)
            return ball if stores_sums else reference.finish(problem, balls, ball.rounded())

        if sampler.whole or problem.is_integer:
            return Expectation(finish(None), problem.outputs[name].type)
        bound, deviation = relative_bound(problem, terms), term_size * math.sqrt(terms)
        worst, typical = finish(_peak(problem) * bound * deviation), finish(bound * _rms(sums))
        return Expectation(worst, problem.outputs[name].type, typical)

    name = next(iter(problem.outputs))
    expectations = {name: expect(name, total, problem.reduction, _rms(first) * _rms(second))}
    if "diff_bias" in problem.outputs:
        sums = reference.bias_gradient(second)
        expectations["diff_bias"] = expect("diff_bias", sums, second.size // sums.size, _rms(second))
    return arrays, expectations


def _peak(problem: Contraction) -> int:
    """How many times the bound one element may be off. Winograd's error gathers in the corners of its tiles."""
    return 32 if isinstance(problem, Conv) and problem.algorithm == "auto" else 8


def _rms(values: NDArray[Any]) -> float:
    flat = values.ravel("K")
    return math.sqrt(float(flat @ flat) / flat.size)


def _inputs(problem: Contraction, sampler: Sampler) -> Arrays:
    """Scaled so that results are neither lost under the bias nor saturated by an activation or by their type."""
    specs = problem.inputs
    arrays = {
        f"{entry.tensor}_zero_points": sampler.zero_points(problem, entry.tensor) for entry in problem.zero_points
    }
    integer_dst = next(iter(problem.outputs.values())).type not in FLOAT_TYPES
    for entry in problem.scales:
        size = 1 / _INTEGER_DEVIATION if entry.tensor == "dst" and integer_dst else 1.0
        arrays[f"{entry.tensor}_scales"] = sampler.scales(specs[f"{entry.tensor}_scales"], size)
    small = sampler.whole or (problem.is_integer and problem.reduction > _LONGEST_FULL_RANGE)
    arrays |= (_small_factors if small else _full_factors)(problem, sampler, arrays)
    first, second = list(specs)[:2]
    arrays[first] = sampler.periodic(arrays[first])
    deviation = math.prod(map(_rms, reference.factors(problem, as_reals(arrays)))) * math.sqrt(problem.reduction) or 1.0
    wanted = _INTEGER_DEVIATION if integer_dst and "dst_scales" not in specs else 1.0
    adjustable = (name for name in ("weights_scales", "src_scales", second, first) if name in specs)
    if name := next((name for name in adjustable if specs[name].type in FLOAT_TYPES), ""):
        gain = max(2.0 ** round(math.log2(wanted / deviation)), 2.0**-12 if specs[name].type == "f16" else 0)
        arrays[name] = stored(arrays[name].astype(np.float32) * gain, specs[name].type)
        deviation *= gain
    if "bias" in specs:
        arrays["bias"] = sampler.values(specs["bias"], min(deviation, 1e4) / 2)
    return arrays | sampler.binary_operands(problem, min(deviation, 1e4))


def _full_factors(problem: Contraction, sampler: Sampler, arrays: Arrays) -> Arrays:
    specs = dict(itertools.islice(problem.inputs.items(), 2))
    factors = {n: sampler.full_range(s) if s.type in INT8_TYPES else sampler.values(s) for n, s in specs.items()}
    if problem.is_integer and (zero_points := quantization(problem, arrays, "weights", "zero_points")) is not None:
        # Sums saturate unless one of their factors has no mean.
        factors["weights"] = stored(factors["weights"] + zero_points.astype(np.int32), problem.weights_type)
    return factors


def _small_factors(problem: Contraction, sampler: Sampler, arrays: Arrays) -> Arrays:
    """Partial sums walk at random, and stay exact in the accumulator up to sixteen of their deviations."""
    specs = dict(itertools.islice(problem.inputs.items(), 2))
    terms = problem.reduction
    if "diff_bias" in problem.outputs:
        terms = max(terms, math.prod(problem.shapes["dst"]) // problem.shapes["bias"][0])
    exact_up_to = 1 / UNIT["f32" if problem.is_integer else accumulator_type(problem)]
    room = (exact_up_to / 16) ** 2 / terms  # for the mean square of a term
    most = 4 if room >= _SQUARE_OF_FOURS and not (problem.dst_type in INT8_TYPES and terms > 20) else 1
    factors = {}
    for name, spec in specs.items():
        if (zero_points := quantization(problem, arrays, name, "zero_points")) is not None:
            factors[name] = sampler.nonzero(spec, most, signed=True) + zero_points
        else:  # two values at least, or a wrong address would read the right number
            factors[name] = sampler.nonzero(spec, max(most, 2) if spec.type == "u8" else most)
    if room < _SQUARE_OF_ONES:
        thinned = next((name for name in reversed(specs) if specs[name].type in FLOAT_TYPES), "weights")
        factors[thinned] = factors[thinned] * (sampler.uniform(specs[thinned].shape, 0, 1) < room / _SQUARE_OF_ONES)
    return {name: stored(values, specs[name].type) for name, values in factors.items()}


def _old_dst(problem: Contraction, operands: Arrays, total: Reals, sampler: Sampler) -> NDArray[Any]:
    """Half of a real one nearly cancels what it is added to, which exposes any rounding before the sum."""
    spec = problem.outputs["dst"]
    index, post_op = next((index, op) for index, op in enumerate(problem.post_ops) if isinstance(op, Sum))
    if spec.type in INT8_TYPES:
        return sampler.full_range(spec, 255 if post_op.dtype or not sampler.whole else 16)
    plain = sampler.values(TensorSpec(spec.shape, spec.type), 1.0 if spec.type in FLOAT_TYPES else _INTEGER_DEVIATION)
    if sampler.whole or not post_op.scale:
        return plain
    before = apply_post_ops(problem.post_ops[:index], operands, reference.before_post_ops(problem, operands, total))
    cancelling = before * sampler.uniform(spec.shape, -0.99, -0.98) / post_op.scale + post_op.zero_point
    chosen = (np.arange(plain.size).reshape(spec.shape) % 3 < 2) & (np.abs(cancelling) < 6e4)
    return np.where(chosen, stored(cancelling, spec.type), plain)
