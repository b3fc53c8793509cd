"""Inputs for matmul, inner product and convolution."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunery.primitives.attributes import Sum
from tunery.primitives.contraction import Contraction
from tunery.primitives.dtypes import FLOAT_TYPES, INT8_TYPES
from tunery.primitives.problem import TensorSpec
from tunery.workers.reference.arithmetic import Reals, stored
from tunery.workers.reference.attributes import apply_post_ops, factors, quantization
from tunery.workers.reference.ball import UNIT
from tunery.workers.reference.data import UNSIGNED, Arrays, Sampler, as_reals

_INTEGER_DEVIATION = 32.0  # of results that are stored as integers: it fills int8 and saturates a few
_SQUARE_OF_FOURS, _SQUARE_OF_ONES = 256, 4  # bound the mean square of a product of integers up to 4, and up to 1
_LONGEST_FULL_RANGE = 1 << 20  # a longer sum of full-range int8 products could leave s32


def accumulator_type(problem: Contraction) -> str:
    """The narrowest type that the accumulation mode lets a partial sum be rounded to."""
    if problem.accumulation in ("relaxed", "any"):
        types = {problem.src_type, problem.weights_type, problem.dst_type, "f32"}
        return max(types.intersection(FLOAT_TYPES), key=UNIT.__getitem__)
    return "f16" if problem.accumulation == "f16" else "f32"


def rms(values: NDArray[Any]) -> float:
    flat = values.ravel("K")
    return math.sqrt(float(flat @ flat) / flat.size)


def draw_inputs(problem: Contraction, sampler: Sampler) -> Arrays:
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
    deviation = math.prod(map(rms, factors(problem, as_reals(arrays)))) * math.sqrt(problem.reduction) or 1.0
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
    drawn = {n: sampler.values(s) if s.type in FLOAT_TYPES else sampler.full_range(s) for n, s in specs.items()}
    if problem.is_integer and (zero_points := quantization(problem, arrays, "weights", "zero_points")) is not None:
        # Sums saturate unless one of their factors has no mean.
        drawn["weights"] = stored(drawn["weights"] + zero_points.astype(np.int32), problem.weights_type)
    return drawn


def _small_factors(problem: Contraction, sampler: Sampler, arrays: Arrays) -> Arrays:
    """Partial sums walk at random, and stay exact in the accumulator up to sixteen of their deviations."""
    specs = dict(itertools.islice(problem.inputs.items(), 2))
    terms = problem.reduction
    if "diff_bias" in problem.outputs:
        terms = max(terms, math.prod(problem.shapes["dst"]) // problem.shapes["bias"][0])
    exact_up_to = 1 / UNIT["f32" if problem.is_integer else accumulator_type(problem)]
    room = (exact_up_to / 16) ** 2 / terms  # for the mean square of a term
    most = 4 if room >= _SQUARE_OF_FOURS and not (problem.dst_type in INT8_TYPES and terms > 20) else 1
    drawn = {}
    for name, spec in specs.items():
        if (zero_points := quantization(problem, arrays, name, "zero_points")) is not None:
            drawn[name] = sampler.nonzero(spec, most, signed=True) + zero_points
        else:  # two values at least, or a wrong address would read the right number
            drawn[name] = sampler.nonzero(spec, max(most, 2) if spec.type in UNSIGNED else most)
    if room < _SQUARE_OF_ONES:
        thinned = next((name for name in reversed(specs) if specs[name].type in FLOAT_TYPES), "weights")
        drawn[thinned] = drawn[thinned] * (sampler.uniform(specs[thinned].shape, 0, 1) < room / _SQUARE_OF_ONES)
    if problem.src_quantization_group:
        drawn["src"] = _ties_under_a_scale_of_one(drawn["src"], problem.src_quantization_group, sampler)
    return {name: stored(values, specs[name].type) for name, values in drawn.items()}


def _ties_under_a_scale_of_one(source: NDArray[Any], group: int, sampler: Sampler) -> NDArray[Any]:
    """One value of each group spans int8, so that quantizing only rounds the others."""
    groups = (source + np.sign(source) / 2).reshape(-1, group)
    places = sampler.random.integers(group, size=len(groups))
    groups[np.arange(len(groups)), places] = sampler.choice(places.shape, [-127, 127])
    return np.asarray(groups.reshape(source.shape))


def draw_old_dst(problem: Contraction, operands: Arrays, before_post_ops: Reals, sampler: Sampler) -> NDArray[Any]:
    """Half of a real one nearly cancels what it is added to, which exposes any rounding before the sum."""
    spec = problem.outputs["dst"]
    index, post_op = next((index, op) for index, op in enumerate(problem.post_ops) if isinstance(op, Sum))
    if spec.type in INT8_TYPES:
        return sampler.full_range(spec, 255 if post_op.dtype or not sampler.whole else 16)
    plain = sampler.values(TensorSpec(spec.shape, spec.type), 1.0 if spec.type in FLOAT_TYPES else _INTEGER_DEVIATION)
    if sampler.whole or not post_op.scale:
        return plain
    before = apply_post_ops(problem.post_ops[:index], operands, before_post_ops)
    cancelling = before * sampler.uniform(spec.shape, -0.99, -0.98) / post_op.scale + post_op.zero_point
    chosen = (np.arange(plain.size).reshape(spec.shape) % 3 < 2) & (np.abs(cancelling) < 6e4)
    return np.where(chosen, stored(cancelling, spec.type), plain)
