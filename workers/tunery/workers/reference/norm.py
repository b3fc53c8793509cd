"""Batch, layer and local response normalization."""

import numpy as np

from tunery.primitives.norm import LRN, BatchNorm, LayerNorm
from tunery.primitives.problem import FORWARD
from tunery.workers.reference.arithmetic import Operand, Operands, Reals, add_up, mean_over, single, sum_over


def batch_norm(problem: BatchNorm, operands: Operands) -> Operands:
    rank = len(problem.shape)
    axes = (0, *range(2, rank))
    per_channel = (1, -1) + (1,) * (rank - 2)
    given = {name: x.reshape(per_channel) if len(x.shape) == 1 else x for name, x in operands.items()}
    results = _normalize(given, axes, problem.epsilon)
    if problem.direction != FORWARD:
        results = _batch_norm_gradients(problem, given, results, axes)
    elif problem.relu:
        results |= {"workspace": results["dst"] > 0, "dst": np.maximum(results["dst"], 0)}
    return {name: results[name].reshape(spec.shape) for name, spec in problem.outputs.items()}


def layer_norm(problem: LayerNorm, operands: Operands) -> Operands:
    per_row = (*problem.shape[:-1], 1)
    given = {name: x.reshape(per_row) if name in ("mean", "variance") else x for name, x in operands.items()}
    results = _normalize(given | ({"mean": 0.0} if problem.rms else {}), (len(per_row) - 1,), problem.epsilon)
    return {name: results[name].reshape(spec.shape) for name, spec in problem.outputs.items()}


def _normalize(given: Operands, axes: tuple[int, ...], epsilon: float) -> dict[str, Operand]:
    mean = given["mean"] if "mean" in given else mean_over(given["src"], axes)
    deviation = given["src"] - mean
    variance = given["variance"] if "variance" in given else mean_over(deviation * deviation, axes)
    factor = (variance + single(epsilon)) ** -0.5
    results = {"mean": mean, "variance": variance, "factor": factor, "normal": deviation * factor}
    dst = results["normal"] * given["scale"] if "scale" in given else results["normal"]
    return results | {"dst": dst + given["shift"] if "shift" in given else dst}


def _batch_norm_gradients(
    problem: BatchNorm, given: Operands, forward: Operands, axes: tuple[int, ...]
) -> dict[str, Operand]:
    gradient = given["diff_dst"] * (given["workspace"] > 0) if problem.relu else given["diff_dst"]
    diff_scale, diff_shift = sum_over(gradient * forward["normal"], axes), sum_over(gradient, axes)
    if not problem.global_stats:
        count = np.prod(problem.shape) // problem.shape[1]
        gradient = gradient - diff_shift / count - forward["normal"] * (diff_scale / count)
    factor = forward["factor"] * given["scale"] if problem.scale else forward["factor"]
    return {"diff_src": gradient * factor, "diff_scale": diff_scale, "diff_shift": diff_shift}


def lrn(problem: LRN, operands: Operands) -> Operands:
    axes = range(2, len(problem.shape)) if problem.within else (1,)
    reach = (problem.size - 1) // 2
    terms = int(np.prod([min(problem.size, problem.shape[axis]) for axis in axes]))

    def window_sum(values: Reals) -> Reals:
        for axis in axes:
            line = np.moveaxis(values, axis, 0)
            total = line.copy(order="K")
            for step in range(1, min(reach, len(line) - 1) + 1):
                total[step:] += line[:-step]
                total[:-step] += line[step:]
            values = np.moveaxis(total, 0, axis)
        return values

    src, beta = operands["src"], single(problem.beta)
    weight = single(problem.alpha) / problem.size ** len(axes)
    base = add_up(src * src, window_sum, terms) * weight + single(problem.k)
    factor = base**-beta
    if problem.direction == FORWARD:
        return {"dst": src * factor}
    direct = operands["diff_dst"] * factor
    return {"diff_src": direct - add_up(direct * src / base, window_sum, terms) * src * (2 * weight * beta)}
