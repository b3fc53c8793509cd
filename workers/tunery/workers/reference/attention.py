"""Attention. Its scores are quadratic in the length, so they are made a few queries at a time, and never as balls."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunery.native.tensors import LARGEST
from tunery.primitives.attention import BOOLEAN, Attention
from tunery.primitives.problem import TensorSpec
from tunery.workers.reference.arithmetic import Operands, Reals, single, stored
from tunery.workers.reference.axes import Axis, resized
from tunery.workers.reference.ball import FUNCTION_ERROR, UNDERFLOW, UNIT, Ball
from tunery.workers.reference.base import Reference
from tunery.workers.reference.data import Sampler

_SCORES_AT_ONCE = 1 << 17
_ABSORBING = 1e30  # A mask this large leaves nothing of a score, in f32 and in float64 alike.


class _Rows(NamedTuple):
    """Some queries of one head, with the keys that they may see."""

    place: tuple[int, int, slice]  # in dst
    query: Reals  # scaled
    key: Reals
    value: Reals
    scores: Reals
    weights: Reals  # which add up to one


class AttentionReference(Reference[Attention]):
    def formula(self, operands: Operands) -> Operands:
        dst = np.empty(self.problem.query_shape)
        for rows in self._rows(operands):
            dst[rows.place] = rows.weights @ rows.value
        return {"dst": dst}

    def bounds(self, balls: Operands) -> Operands:
        """To first order, weights with relative errors e move a result by sum(weight * e * (value - result))."""
        problem, unit = self.problem, UNIT["f32"]
        dst, radius = np.empty(problem.query_shape), np.empty(problem.query_shape)
        for rows in self._rows({name: ball.value for name, ball in balls.items()}):
            dst[rows.place] = result = rows.weights @ rows.value
            # Roundings add up like a random walk, here over the width and below over the keys.
            errors = (2 + 2 * math.sqrt(problem.width)) * unit * np.abs(rows.query) @ np.abs(rows.key).T
            sizes = np.abs(rows.scores)
            errors += 4 * unit * np.where(sizes < _ABSORBING, sizes, 0)
            errors = np.expm1(np.minimum(2 * errors, 50)) / 2
            errors += 2 * FUNCTION_ERROR + (4 + math.sqrt(problem.keys)) * unit
            errors *= rows.weights
            reach = errors @ np.abs(rows.value) + errors.sum(1, keepdims=True) * np.abs(result)
            if problem.type != "f32":  # The weights may be rounded to the type of the values that they multiply.
                reach += 4 * UNIT[problem.type] * np.sqrt(np.square(rows.weights) @ np.square(rows.value))
                reach += UNIT[problem.type] * np.abs(result)
            radius[rows.place] = reach + UNDERFLOW["f32"]
        return {"dst": Ball(dst, radius)}

    def _rows(self, arrays: Operands) -> Iterator[_Rows]:
        problem = self.problem
        assert problem.scale is not None
        step = max(16, _SCORES_AT_ONCE // problem.keys)
        for item, head in np.ndindex(problem.batch, problem.heads):
            for first in range(0, problem.queries, step):
                index = item, head, slice(first, first + step)
                query = arrays["query"][index] * single(problem.scale)
                visible = problem.first_visible + first + np.arange(len(query))[:, None]
                count = min(max(int(visible.max()), 1), problem.keys)
                key, value = (arrays[name][item, head // problem.group, :count] for name in ("key", "value"))
                scores = query @ key.T
                if problem.mask_shape:
                    mask = np.broadcast_to(arrays["mask"], (*problem.query_shape[:3], problem.keys))[index][:, :count]
                    scores += np.where(mask, 0, -np.inf) if problem.mask_type == BOOLEAN else mask
                if problem.causal:
                    scores[np.arange(count) >= visible] = -np.inf
                yield _Rows(index, query, key, value, scores, self._softmax(scores))

    def _softmax(self, scores: Reals) -> Reals:
        largest = scores.max(1, keepdims=True)
        powers: Reals = np.exp(scores - largest)
        powers /= powers.sum(1, keepdims=True)
        if not self.problem.nan_if_hidden:
            powers[largest[:, 0] == -np.inf] = 0
        return powers

    def independent_axes(self) -> Iterable[Axis]:
        problem = self.problem
        yield Axis(problem.batch, lambda p, size: replace(p, batch=size, mask_shape=resized(p.mask_shape, 0, size)))
        yield Axis(problem.kv_heads, _with_kv_heads)
        if not problem.causal:
            yield Axis(
                problem.queries, lambda p, size: replace(p, queries=size, mask_shape=resized(p.mask_shape, 2, size))
            )

    def draw(self, name: str, spec: TensorSpec, sampler: Sampler) -> NDArray[Any]:
        """Real scores spread as a model's do. Whole ones also lie far from zero, and rise or fall along the keys."""
        if name == "mask":
            return stored(self._mask(spec, sampler), spec.type)
        values = sampler.uniform(spec.shape, -2, 2)
        if name == "query":
            size = 1 / np.clip(abs(self.problem.scale or 1), 0.01, 100)
            values *= size / math.sqrt(self.problem.width)
            if sampler.whole:
                values[..., 0] = sampler.choice(spec.shape[:3], [-size, 0, size])
        elif name == "key" and sampler.whole:
            values[..., 0] = np.linspace(92, 108, self.problem.keys)
        return stored(values, spec.type)

    def _mask(self, spec: TensorSpec, sampler: Sampler) -> Any:
        """A real one pads each item at both ends. A whole one also has biases, holes and rows that hide everything."""
        *_, queries, keys = spec.shape
        items, rows = (*spec.shape[:2], 1, 1), (*spec.shape[:3], 1)
        most = 0.45 if sampler.whole else 0.1
        places = np.arange(keys) / keys
        before, after = sampler.uniform((2, *items), -most, most)
        shown = np.broadcast_to((places >= before) & (places < 1 - after) | (keys == 1), spec.shape)
        if not sampler.whole:
            return shown if spec.type == BOOLEAN else np.where(shown, 0, -np.inf)
        shown = shown & (sampler.uniform(spec.shape, 0, 1) > sampler.choice(items, [0, 0.2]))
        shown &= sampler.uniform(rows, 0, 1) > min(0.1, 2 / queries)
        if spec.type == BOOLEAN:
            return shown * sampler.choice(spec.shape, [1, 2, 128, 255])
        bias = sampler.uniform(spec.shape, -2, 2) * sampler.choice(items, [0, 1, 1])
        return np.where(shown, bias, sampler.choice(rows, [-np.inf, -LARGEST[spec.type]]))


def _with_kv_heads(problem: Attention, kv_heads: int) -> Attention:
    heads = problem.group * kv_heads
    return replace(problem, heads=heads, kv_heads=kv_heads, mask_shape=resized(problem.mask_shape, 1, heads))
