"""Matmul, inner product and convolution, in every direction."""

import numpy as np

from tunery.primitives.contraction import Contraction
from tunery.primitives.conv import Conv
from tunery.primitives.matmul import Matmul
from tunery.primitives.problem import BACKWARD_DATA, FORWARD
from tunery.workers.reference.arithmetic import Operand, Operands, Reals
from tunery.workers.reference.attributes import apply_post_ops, centered, dequantized, quantization, quantized
from tunery.workers.reference.window import taps


def contraction(problem: Contraction, operands: Operands) -> Operands:
    total = product(problem, *factors(problem, operands))
    results = {next(iter(problem.outputs)): finish(problem, operands, total)}
    if "diff_bias" in problem.outputs:
        results["diff_bias"] = bias_gradient(operands["diff_dst"])
    return results


def factors(problem: Contraction, operands: Operands) -> tuple[Reals, Reals]:
    """The two tensors that are multiplied. Integer weights under a floating-point source take their scales first."""
    first, second = list(problem.inputs)[:2]
    prepare = centered if problem.is_integer else dequantized
    return centered(problem, operands, first), prepare(problem, operands, second)


def product(problem: Contraction, first: Reals, second: Reals) -> Reals:
    if isinstance(problem, Conv):
        return _convolve(problem, first, second)
    if isinstance(problem, Matmul):
        return first @ second
    shape = next(iter(problem.outputs.values())).shape
    first, second = first.reshape(len(first), -1), second.reshape(len(second), -1)
    if problem.direction == FORWARD:
        return first @ second.T
    return (first @ second if problem.direction == BACKWARD_DATA else second.T @ first).reshape(shape)


def bias_gradient(diff_dst: Reals) -> Reals:
    return np.asarray(diff_dst.sum((0, *range(2, diff_dst.ndim))))


def before_post_ops(problem: Contraction, operands: Operands, total: Operand) -> Operand:
    """The sums of products, scaled and with their bias."""
    if "src_scales" in operands:
        total = total * operands["src_scales"].reshape(())
    if problem.is_integer and (scales := quantization(problem, operands, "weights", "scales")) is not None:
        total = total * _per_output_channel(problem, scales)
    return total + _per_output_channel(problem, operands["bias"]) if "bias" in problem.inputs else total


def finish(problem: Contraction, operands: Operands, total: Operand) -> Operand:
    """Everything that follows the sums of products."""
    result = apply_post_ops(problem.post_ops, operands, before_post_ops(problem, operands, total))
    return quantized(problem, operands, result)


def _per_output_channel(problem: Contraction, values: Operand) -> Operand:
    return values if isinstance(problem, Matmul) else values.reshape((-1,) + (1,) * (len(problem.shapes["dst"]) - 2))


def _convolve(problem: Conv, first: Reals, second: Reals) -> Reals:
    """One matrix product per group and kernel position. Images are held as (group, batch, *position, channel)."""
    groups = problem.groups

    def grouped(image: Reals) -> Reals:
        by_group = image.reshape(len(image), groups, -1, *image.shape[2:])
        return np.ascontiguousarray(np.moveaxis(by_group, (1, 2), (0, -1)))

    def rows(region: Reals) -> Reals:
        return region.reshape(groups, -1, region.shape[-1])

    shape = next(iter(problem.outputs.values())).shape
    image = grouped(first)
    if problem.direction not in (FORWARD, BACKWARD_DATA):
        diff_dst, gradient = grouped(second), np.zeros(shape)
        for tap, src, dst in taps(problem, problem.transposed):
            block = rows(diff_dst[dst]).swapaxes(1, 2) @ rows(image[src])
            gradient[tap] = block.reshape(shape[:2])
        return gradient
    result = np.zeros((groups, shape[0], *shape[2:], shape[1] // groups))
    for tap, src, dst in taps(problem, problem.transposed):
        weights = np.ascontiguousarray(second[tap]).reshape(groups, -1, second.shape[1])
        read, written, weights = (src, dst, weights.mT) if problem.direction == FORWARD else (dst, src, weights)
        region = result[written]
        region += (rows(image[read]) @ weights).reshape(region.shape)
    return np.moveaxis(result, (0, -1), (1, 2)).reshape(shape)
