"""Group normalization."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from tunery.primitives.group_norm import GroupNorm
from tunery.workers.reference.arithmetic import Operands
from tunery.workers.reference.attributes import apply_post_ops
from tunery.workers.reference.axes import Axis, shape_axis
from tunery.workers.reference.data import Sampler
from tunery.workers.reference.norm import Normalization, normalize, offset_rows


class GroupNormReference(Normalization[GroupNorm]):
    def formula(self, operands: Operands) -> Operands:
        """On the axes (image, group, channel of the group, position)."""
        problem = self.problem
        batch, groups, width = problem.shape[0], problem.groups, problem.shape[1] // problem.groups
        shapes = {"src": (batch, groups, width, -1)}
        shapes |= dict.fromkeys(("mean", "variance"), (batch, groups, 1, 1))
        shapes |= dict.fromkeys(("scale", "shift"), (1, groups, width, 1))
        results = normalize({name: x.reshape(shapes[name]) for name, x in operands.items()}, (2, 3), problem.epsilon)
        results["dst"] = apply_post_ops(problem.post_ops, operands, results["dst"])
        return {name: results[name].reshape(spec.shape) for name, spec in problem.outputs.items()}

    def independent_axes(self) -> Iterable[Axis]:
        return shape_axis(self.problem.shape[0], 0, ["shape"]), Axis(self.problem.groups, _with_groups)

    def activations(self, shape: tuple[int, ...], sampler: Sampler) -> Any:
        """Each channel has a mean and a spread of its own, so one that is counted in the wrong group shows."""
        return offset_rows(shape, (*shape[:2], *[1] * (len(shape) - 2)), sampler)


def _with_groups(problem: GroupNorm, groups: int) -> GroupNorm:
    batch, channels, *spatial = problem.shape
    return replace(problem, groups=groups, shape=(batch, channels // problem.groups * groups, *spatial))
