"""Activations as primitives of their own, and softmax."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tunery.primitives.eltwise import Eltwise, Softmax
from tunery.primitives.problem import FORWARD
from tunery.workers.reference.activations import activate, slope
from tunery.workers.reference.arithmetic import Operand, Operands, rearrange, sum_over
from tunery.workers.reference.attributes import apply_post_ops
from tunery.workers.reference.axes import Axis, axes_but, resized
from tunery.workers.reference.ball import PIECEWISE_LINEAR, UNIT
from tunery.workers.reference.base import Reference
from tunery.workers.reference.data import Sampler


class EltwiseReference(Reference[Eltwise]):
    def formula(self, operands: Operands) -> Operands:
        problem = self.problem
        function = problem.algorithm, problem.alpha, problem.beta
        if problem.direction == FORWARD:
            return {"dst": apply_post_ops(problem.post_ops, operands, activate(operands["src"], *function))}
        saved = operands["dst" if problem.from_dst else "src"]
        return {"diff_src": slope(saved, *function, problem.from_dst) * operands["diff_dst"]}

    def independent_axes(self) -> Iterable[Axis]:
        return axes_but(self.problem.shape)

    def bounds(self, balls: Operands) -> Operands:
        results = self.formula(balls)
        if self.problem.post_ops or self.problem.algorithm in PIECEWISE_LINEAR:
            return results
        # Half a rounding more keeps a stored result within one unit in its last place, and lets bf16 use tables.
        return {name: ball.widened(UNIT[self.problem.type] / 2 * np.abs(ball.value)) for name, ball in results.items()}

    def activations(self, shape: tuple[int, ...], sampler: Sampler) -> Any:
        problem, x = self.problem, sampler.uniform(shape, -4, 4)
        if sampler.whole:
            corners = sampler.choice(shape, [0, problem.alpha, problem.beta, *range(-12, 13)])
            x = np.where(x < 0, corners, np.clip(corners + x / 4 - 0.5, -1e4, 1e4)).clip(-1e4, 1e4)
        x = x.astype(np.float64)
        return activate(x.clip(None, 10), problem.algorithm, problem.alpha, problem.beta) if problem.from_dst else x


class SoftmaxReference(Reference[Softmax]):
    def formula(self, operands: Operands) -> Operands:
        if self.problem.direction == FORWARD:
            return self._forward(operands["src"])
        dst, gradient, axes = operands["dst"], operands["diff_dst"], (self.problem.axis,)
        if self.problem.log:
            return {"diff_src": gradient - np.exp(dst) * sum_over(gradient, axes)}
        return {"diff_src": dst * (gradient - sum_over(gradient * dst, axes))}

    def _forward(self, src: Operand) -> Operands:
        shifted = src - rearrange(src, lambda values: values.max(self.problem.axis, keepdims=True))
        powers = np.exp(shifted)
        total = sum_over(powers, (self.problem.axis,))
        return {"dst": shifted - np.log(total) if self.problem.log else powers / total}

    def independent_axes(self) -> Iterable[Axis]:
        return axes_but(self.problem.shape, [self.problem.axis])

    def activations(self, shape: tuple[int, ...], sampler: Sampler) -> Any:
        if self.problem.direction != FORWARD:
            return self._forward(sampler.uniform(shape, -4, 4))["dst"]
        rows = resized(shape, self.problem.axis, 1)
        # A row far from zero overflows, or vanishes, unless its largest value is subtracted.
        return sampler.uniform(shape, -4, 4) + (sampler.choice(rows, [-120, 0, 120]) if sampler.whole else 0)
