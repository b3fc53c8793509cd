"""Concat, split and reorder."""

import functools
import itertools
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tunery.primitives.movement import Concat, Reorder, Split
from tunery.workers.reference.arithmetic import Operands, join, rearrange
from tunery.workers.reference.attributes import apply_post_ops, dequantized, quantized
from tunery.workers.reference.axes import Axis, axes_but, resized
from tunery.workers.reference.base import Reference


class ConcatReference(Reference[Concat]):
    def formula(self, operands: Operands) -> Operands:
        first, *others = (
            dequantized(self.problem, operands, f"src_{index}") for index in range(len(self.problem.shapes))
        )
        return {"dst": join(first, others, self.problem.axis)}

    def independent_axes(self) -> Iterable[Axis]:
        return (self._axis(axis) for axis in range(len(self.problem.dst_shape)) if axis != self.problem.axis)

    def _axis(self, axis: int) -> Axis:
        def resize(problem: Concat, size: int) -> Concat:
            return replace(problem, shapes=tuple(resized(part, axis, size) for part in problem.shapes))

        return Axis(self.problem.dst_shape[axis], resize)


class SplitReference(Reference[Split]):
    def formula(self, operands: Operands) -> Operands:
        ranges = itertools.pairwise(itertools.accumulate(self.problem.sizes, initial=0))
        return {
            name: rearrange(
                operands["src"], functools.partial(np.take, indices=np.arange(*ends), axis=self.problem.axis)
            )
            for name, ends in zip(self.problem.outputs, ranges, strict=True)
        }

    def independent_axes(self) -> Iterable[Axis]:
        return axes_but(self.problem.shape, [self.problem.axis])


class ReorderReference(Reference[Reorder]):
    def formula(self, operands: Operands) -> Operands:
        result = apply_post_ops(self.problem.post_ops, operands, dequantized(self.problem, operands, "src"))
        return {"dst": quantized(self.problem, operands, result)}

    def independent_axes(self) -> Iterable[Axis]:
        return axes_but(self.problem.shape)
