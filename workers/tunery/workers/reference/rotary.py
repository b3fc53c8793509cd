"""The rotary position embedding."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tunery.primitives.rotary import Rotary
from tunery.workers.reference.arithmetic import Operands, rearrange
from tunery.workers.reference.axes import Axis, axes_but
from tunery.workers.reference.base import Reference
from tunery.workers.reference.data import Sampler


class RotaryReference(Reference[Rotary]):
    def formula(self, operands: Operands) -> Operands:
        src, half = operands["src"], self.problem.shape[3] // 2
        swapped = rearrange(src, lambda values: np.roll(values, half, -1))
        return {"dst": src * operands["cos"] + swapped * np.repeat([-1.0, 1.0], half) * operands["sin"]}

    def independent_axes(self) -> Iterable[Axis]:
        return axes_but(self.problem.shape, [3])

    def activations(self, shape: tuple[int, ...], sampler: Sampler) -> Any:
        """Unlike a model's, the halves of cos and sin differ, so a kernel that reads only one of them shows."""
        values = sampler.uniform(shape, -2, 2)
        return np.rint(4 * values) if sampler.whole else values
