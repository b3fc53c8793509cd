"""Data and bounds for the primitives that have no weights. Their bounds are those of the reference run on balls."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunery.primitives.dtypes import FLOAT_TYPES
from tunery.primitives.eltwise import Eltwise, Softmax
from tunery.primitives.norm import LRN, BatchNorm, LayerNorm
from tunery.primitives.pool import Pool
from tunery.primitives.problem import Problem, TensorSpec
from tunery.workers.check.ball import PIECEWISE_LINEAR, UNIT, Ball
from tunery.workers.check.data import Arrays, Sampler, as_reals
from tunery.workers.check.expectation import Expectation
from tunery.workers.reference import FORMULAS
from tunery.workers.reference.activations import activate
from tunery.workers.reference.arithmetic import stored


def prepare(problem: Problem, sampler: Sampler) -> tuple[Arrays, dict[str, Expectation]]:
    """Inputs, with the old dst if it is read, and what they must give."""
    arrays = sampler.binary_operands(problem)
    for name, spec in problem.tensors.items():
        if name not in arrays and (name in problem.inputs or (name == "dst" and problem.reads_dst)):
            arrays[name] = _draw(problem, name, spec, sampler)
    first = next(iter(problem.inputs))
    arrays[first] = sampler.periodic(arrays[first])
    balls = {name: Ball(values) for name, values in as_reals(arrays).items()}
    if isinstance(problem, BatchNorm | LayerNorm):
        # Lets a kernel fold the statistics into one multiplication and one addition per element.
        balls["src"] = balls["src"].widened(4 * UNIT["f32"] * np.abs(balls["src"].value))
    results = FORMULAS[problem.op](problem, balls)
    if isinstance(problem, Eltwise) and not problem.post_ops and problem.algorithm not in PIECEWISE_LINEAR:
        # Half a rounding more keeps a stored result within one unit in its last place, and lets bf16 use tables.
        results = {name: ball.widened(UNIT[problem.type] / 2 * np.abs(ball.value)) for name, ball in results.items()}
    return arrays, {name: Expectation(results[name], spec.type) for name, spec in problem.outputs.items()}


def _draw(problem: Problem, name: str, spec: TensorSpec, sampler: Sampler) -> NDArray[Any]:
    if name.endswith("_scales") or name == "variance":
        return sampler.scales(spec)
    if name.endswith("_zero_points"):
        return sampler.zero_points(problem, name.removesuffix("_zero_points"))
    if name == "workspace":
        return stored(sampler.choice(spec.shape, [0, 1]), spec.type)
    if name in ("mean", "scale", "shift", "diff_dst") or (
        name == "dst" and problem.reads_dst and spec.type in FLOAT_TYPES
    ):
        return sampler.values(spec)
    if spec.type not in FLOAT_TYPES:
        moves_bits = not any(getattr(problem, field, ()) for field in ("scales", "zero_points", "post_ops"))
        return sampler.full_range(spec, 100 if sampler.whole else 1 << 31 if moves_bits else 1 << 20)
    return stored(_activations(problem, spec.shape, sampler), spec.type)


def _activations(problem: Problem, shape: tuple[int, ...], sampler: Sampler) -> Any:
    """Whole data provoke: they hold ties, corners, tails and offsets. Real data look like a model's."""
    if isinstance(problem, Eltwise):
        x = sampler.uniform(shape, -4, 4)
        if sampler.whole:
            corners = sampler.choice(shape, [0, problem.alpha, problem.beta, *range(-12, 13)])
            x = np.where(x < 0, corners, np.clip(corners + x / 4 - 0.5, -1e4, 1e4)).clip(-1e4, 1e4)
        x = x.astype(np.float64)
        return activate(x.clip(None, 10), problem.algorithm, problem.alpha, problem.beta) if problem.from_dst else x
    if isinstance(problem, Softmax):
        rows = tuple(1 if axis == problem.axis else size for axis, size in enumerate(shape))
        # A row far from zero overflows, or vanishes, unless its largest value is subtracted.
        return sampler.uniform(shape, -4, 4) + (sampler.choice(rows, [-120, 0, 120]) if sampler.whole else 0)
    if isinstance(problem, BatchNorm | LayerNorm):
        kept = (1,) if isinstance(problem, BatchNorm) else range(len(shape) - 1)
        rows = tuple(size if axis in kept else 1 for axis, size in enumerate(shape))
        return sampler.uniform(shape, -2, 2) * sampler.uniform(rows, 0.5, 2) + sampler.uniform(rows, -2, 2)
    if isinstance(problem, LRN):
        # Large enough for the neighbours to matter, however small alpha is.
        size = min((problem.k / problem.alpha) ** 0.5, 1e3) if problem.alpha else 1.0
        return sampler.uniform(shape, -2, 2) * size * (1 if sampler.whole else 3)
    integer_dst = next(iter(problem.outputs.values())).type not in FLOAT_TYPES
    if not sampler.whole:
        return sampler.uniform(shape, -2, 2) * (150 if integer_dst else 1)
    # Halves are rounding ties. A window of negative values shows whether max pooling counts its padding.
    return np.rint(sampler.uniform(shape, -200, 20 if isinstance(problem, Pool) else 200)) / 2
