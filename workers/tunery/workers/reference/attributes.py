"""Post-ops, scales and zero points."""

import itertools
from collections.abc import Iterable

import numpy as np

from tunery.primitives.attributes import Activation, PostOp, Sum
from tunery.primitives.contraction import Contraction
from tunery.primitives.dtypes import NUMPY_TYPES
from tunery.primitives.problem import Problem
from tunery.workers.reference.activations import activate
from tunery.workers.reference.arithmetic import Operand, Operands, Reals, rearrange, single

BINARY_UFUNCS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "min": np.minimum,
    "max": np.maximum,
}


def quantization(problem: Problem, operands: Operands, tensor: str, kind: str) -> Operand | None:
    """A tensor's "scales" or "zero_points", shaped to broadcast over it, or None if it has none."""
    entry = next((entry for entry in problem.attributes.quantization[kind] if entry.tensor == tensor), None)
    if entry is None:
        return None
    rank = len(problem.tensors[tensor].shape)

    def spread(values: Reals) -> Reals:
        values = np.expand_dims(values, [axis for axis in range(rank) if not entry.mask >> axis & 1])
        for axis in range(rank):
            values = values.repeat(entry.group(axis, rank), axis)
        return values

    return rearrange(operands[f"{tensor}_{kind}"], spread)


def centered(problem: Problem, operands: Operands, tensor: str) -> Operand:
    zero_points = quantization(problem, operands, tensor, "zero_points")
    return operands[tensor] if zero_points is None else operands[tensor] - zero_points


def dequantized(problem: Problem, operands: Operands, tensor: str) -> Operand:
    values, scales = centered(problem, operands, tensor), quantization(problem, operands, tensor, "scales")
    return values if scales is None else values * scales


def factors(problem: Contraction, operands: Operands) -> tuple[Reals, Reals]:
    """The two tensors that are multiplied. Integer weights under a floating-point source take their scales first."""
    first, second = list(problem.inputs)[:2]
    prepare = centered if problem.is_integer else dequantized
    source, group = centered(problem, operands, first), problem.src_quantization_group
    return rounded_to_int8(source, group) if group else source, prepare(problem, operands, second)


def rounded_to_int8(source: Reals, group: int) -> Reals:
    """What a source stands for once it is quantized on the fly. The steps are f32's, so that all agree on each tie."""
    groups = source.astype(np.float32).reshape(-1, group)
    ranges, largest = np.abs(groups).max(axis=1, keepdims=True), np.float32(127)
    whole = np.rint(groups * (largest / np.maximum(ranges, np.float32(2.0**-100))))
    return np.asarray(whole.astype(np.float64) * (ranges / largest)).reshape(source.shape)


def quantized(problem: Problem, operands: Operands, result: Operand) -> Operand:
    """The last step before dst is stored."""
    if (scales := quantization(problem, operands, "dst", "scales")) is not None:
        result = result / scales
    if (zero_points := quantization(problem, operands, "dst", "zero_points")) is not None:
        result = result + zero_points
    return result


def apply_post_ops(post_ops: Iterable[PostOp], operands: Operands, result: Operand) -> Operand:
    binaries = (operands[f"post_{index}"] for index in itertools.count())
    for post_op in post_ops:
        if isinstance(post_op, Activation):
            result = _times(post_op.scale, activate(result, post_op.algorithm, post_op.alpha, post_op.beta))
        elif isinstance(post_op, Sum):
            old = _old_dst(post_op, operands["dst"])
            result = result + _times(post_op.scale, old - post_op.zero_point if post_op.zero_point else old)
        else:
            result = BINARY_UFUNCS[post_op.algorithm](result, next(binaries))
    return result


def _times(scale: float, values: Operand) -> Operand:
    return values if scale == 1 else values * single(scale)


def _old_dst(post_op: Sum, dst: Operand) -> Operand:
    if post_op.dtype is None:
        return dst
    least = np.iinfo(NUMPY_TYPES[post_op.dtype]).min
    return rearrange(dst, lambda values: (values - least) % 256 + least)
