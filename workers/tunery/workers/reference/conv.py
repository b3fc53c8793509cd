"""Convolution and transposed convolution, in every direction."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tunery.primitives.conv import Conv
from tunery.primitives.problem import BACKWARD_DATA, FORWARD
from tunery.workers.reference.arithmetic import Reals
from tunery.workers.reference.axes import Axis, field_axis
from tunery.workers.reference.contraction import ContractionReference, unsummed_fields
from tunery.workers.reference.window import taps


class ConvReference(ContractionReference[Conv]):
    def product(self, first: Reals, second: Reals) -> Reals:
        """One matrix product per group and kernel position. Images are held as (group, batch, *position, channel)."""
        problem, groups = self.problem, self.problem.groups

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
            read, written, weights = (
                (src, dst, weights.swapaxes(-1, -2)) if problem.direction == FORWARD else (dst, src, weights)
            )
            region = result[written]
            region += (rows(image[read]) @ weights).reshape(region.shape)
        return np.moveaxis(result, (0, -1), (1, 2)).reshape(shape)

    @property
    def peak(self) -> int:
        """Winograd's error gathers in the corners of its tiles."""
        return 32 if self.problem.algorithm == "auto" else super().peak

    @property
    def slides(self) -> bool:
        return self.problem.direction in (FORWARD, BACKWARD_DATA)

    def independent_axes(self) -> Iterable[Axis]:
        free = unsummed_fields(self.problem.direction)
        if self.problem.groups > 1:
            free = [name for name in free if name == "batch"]
            yield Axis(self.problem.groups, _with_groups)
        yield from (field_axis(self.problem, name) for name in free)


def _with_groups(problem: Conv, groups: int) -> Conv:
    inputs, outputs = problem.in_channels // problem.groups, problem.out_channels // problem.groups
    return replace(problem, groups=groups, in_channels=inputs * groups, out_channels=outputs * groups)
