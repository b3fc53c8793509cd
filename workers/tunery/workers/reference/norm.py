"""Batch, layer and local response normalization."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunery.primitives.norm import LRN, BatchNorm, LayerNorm
from tunery.primitives.problem import BACKWARD_DATA, BACKWARD_WEIGHTS, FORWARD, TensorSpec
from tunery.workers.reference.arithmetic import Operand, Operands, Reals, add_up, mean_over, single, stored, sum_over
from tunery.workers.reference.axes import Axis, axes_but
from tunery.workers.reference.ball import UNIT
from tunery.workers.reference.base import P, Reference
from tunery.workers.reference.data import Sampler


class Normalization(Reference[P]):
    """The data and bounds of a primitive that subtracts a mean and divides by a deviation."""

    def draw(self, name: str, spec: TensorSpec, sampler: Sampler) -> NDArray[Any]:
        if name == "variance":
            return sampler.scales(spec)
        if name == "workspace":
            return stored(sampler.choice(spec.shape, [0, 1]), spec.type)
        return sampler.values(spec) if name in ("mean", "scale", "shift") else super().draw(name, spec, sampler)

    def bounds(self, balls: Operands) -> Operands:
        """Lets a kernel fold the statistics into one multiplication and one addition per element."""
        src = balls["src"]
        return self.formula({**balls, "src": src.widened(4 * UNIT["f32"] * np.abs(src.value))})


def offset_rows(shape: tuple[int, ...], rows: tuple[int, ...], sampler: Sampler) -> Any:
    """Values with another mean and spread at each index of `rows`, which broadcasts to `shape`."""
    return sampler.uniform(shape, -2, 2) * sampler.uniform(rows, 0.5, 2) + sampler.uniform(rows, -2, 2)


class BatchNormReference(Normalization[BatchNorm]):
    def formula(self, operands: Operands) -> Operands:
        problem = self.problem
        rank = len(problem.shape)
        axes = (0, *range(2, rank))
        per_channel = (1, -1) + (1,) * (rank - 2)
        given = {name: x.reshape(per_channel) if len(x.shape) == 1 else x for name, x in operands.items()}
        results = normalize(given, axes, problem.epsilon)
        if problem.direction != FORWARD:
            results = _batch_norm_gradients(problem, given, results, axes)
        elif problem.relu:
            results |= {"workspace": results["dst"] > 0, "dst": np.maximum(results["dst"], 0)}
        return {name: results[name].reshape(spec.shape) for name, spec in problem.outputs.items()}

    def independent_axes(self) -> Iterable[Axis]:
        problem = self.problem
        sums_nothing = problem.global_stats and problem.direction in (FORWARD, BACKWARD_DATA)
        return axes_but(problem.shape, () if sums_nothing else (0, *range(2, len(problem.shape))))

    def activations(self, shape: tuple[int, ...], sampler: Sampler) -> Any:
        return offset_rows(shape, (1, shape[1], *[1] * (len(shape) - 2)), sampler)


class LayerNormReference(Normalization[LayerNorm]):
    def formula(self, operands: Operands) -> Operands:
        problem = self.problem
        per_row = (*problem.shape[:-1], 1)
        given = {name: x.reshape(per_row) if name in ("mean", "variance") else x for name, x in operands.items()}
        results = normalize(given | ({"mean": 0.0} if problem.rms else {}), (len(per_row) - 1,), problem.epsilon)
        if problem.direction != FORWARD:
            results = _layer_norm_gradients(problem, given, results)
        return {name: results[name].reshape(spec.shape) for name, spec in problem.outputs.items()}

    def independent_axes(self) -> Iterable[Axis]:
        shape = self.problem.shape
        if self.problem.direction == BACKWARD_WEIGHTS:  # rows are added up too
            return ()
        return axes_but(shape, [len(shape) - 1])

    def activations(self, shape: tuple[int, ...], sampler: Sampler) -> Any:
        return offset_rows(shape, (*shape[:-1], 1), sampler)


def normalize(given: Operands, axes: tuple[int, ...], epsilon: float) -> dict[str, Operand]:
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


def _layer_norm_gradients(problem: LayerNorm, given: Operands, forward: Operands) -> dict[str, Operand]:
    *rows, row = range(len(problem.shape))
    diff_dst, normal = given["diff_dst"], forward["normal"]
    gradient = scaled = diff_dst * given["scale"] if problem.scale else diff_dst
    if not problem.global_stats:
        gradient = gradient - normal * mean_over(scaled * normal, (row,))
        gradient = gradient if problem.rms else gradient - mean_over(scaled, (row,))
    sums = {"diff_scale": sum_over(diff_dst * normal, tuple(rows)), "diff_shift": sum_over(diff_dst, tuple(rows))}
    return {"diff_src": gradient * forward["factor"], **sums}


class LrnReference(Reference[LRN]):
    def formula(self, operands: Operands) -> Operands:
        problem = self.problem
        axes = self._window_axes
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

    def independent_axes(self) -> Iterable[Axis]:
        return axes_but(self.problem.shape, self._window_axes)

    @property
    def _window_axes(self) -> range:
        return range(2, len(self.problem.shape)) if self.problem.within else range(1, 2)

    def activations(self, shape: tuple[int, ...], sampler: Sampler) -> Any:
        # Large enough for the neighbours to matter, however small alpha is.
        size = min((self.problem.k / self.problem.alpha) ** 0.5, 1e3) if self.problem.alpha else 1.0
        return sampler.uniform(shape, -2, 2) * size * (1 if sampler.whole else 3)
