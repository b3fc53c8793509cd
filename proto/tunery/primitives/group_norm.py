"""Group normalization, forward. Statistics, scale and shift are always f32."""

import math
from dataclasses import dataclass, replace
from typing import Self

from tunery.primitives import checks, spelling
from tunery.primitives.attributes import Activation, Attributes, PostOp, canonical_post_ops
from tunery.primitives.dtypes import FLOAT_TYPES
from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.layouts import PLAIN, channel_layout, given_layout
from tunery.primitives.problem import Problem, Tensors, TensorSpec


@dataclass(frozen=True, kw_only=True)
class GroupNorm(Problem):
    """Over each image's `groups` runs of channels, with all their positions. Flags are BatchNorm's.

    Scale and shift are per channel, and the post-ops are activations. One group per channel is instance normalization.
    """

    op = "gnorm"

    shape: tuple[int, ...]
    groups: int
    training: bool = False
    global_stats: bool = False
    scale: bool = False
    shift: bool = False
    epsilon: float = 1e-5
    src_type: str = "f32"
    dst_type: str = ""
    layout: str = PLAIN
    post_ops: tuple[PostOp, ...] = ()

    @property
    def attributes(self) -> Attributes:
        return Attributes(self.post_ops)

    def _canonicalize(self) -> None:
        shape, groups = checks.shape("shape", self.shape, 2, 5), checks.integer("groups", self.groups)
        if shape[1] % groups:
            raise InvalidProblem(f"{groups} groups do not divide {shape[1]} channels")
        dst_type = checks.choice("gnorm dst type", self.dst_type or self.src_type, FLOAT_TYPES)
        checks.settle(
            self,
            shape=shape,
            groups=groups,
            training=bool(self.training and not self.global_stats),
            global_stats=bool(self.global_stats),
            scale=bool(self.scale),
            shift=bool(self.shift),
            epsilon=checks.epsilon(self.epsilon),
            src_type=checks.choice("gnorm src type", self.src_type, FLOAT_TYPES),
            dst_type=dst_type,
            layout=channel_layout("src", given_layout(self.op, self.layout), shape),
            post_ops=canonical_post_ops(self.post_ops, shape, dst_type),
        )
        if not all(isinstance(post_op, Activation) for post_op in self.post_ops):
            raise Unsupported("gnorm takes no post-ops but activations")

    def _statistics(self, present: bool) -> Tensors:
        return dict.fromkeys(("mean", "variance") if present else (), TensorSpec((self.shape[0], self.groups), "f32"))

    def _inputs(self) -> Tensors:
        per_channel = (name for name, present in (("scale", self.scale), ("shift", self.shift)) if present)
        return {
            "src": TensorSpec(self.shape, self.src_type, self.layout),
            **self._statistics(self.global_stats),
            **dict.fromkeys(per_channel, TensorSpec(self.shape[1:2], "f32")),
        }

    def _outputs(self) -> Tensors:
        return {"dst": TensorSpec(self.shape, self.dst_type, self.layout), **self._statistics(self.training)}

    def _sizes(self) -> tuple[int, int, int, int]:
        return self.shape[1], self.groups, math.prod(self.shape[2:]), self.shape[0]

    def without_values(self) -> Self:
        return replace(self, epsilon=1.0)

    def _words(self) -> list[str]:
        epsilon = f"eps{spelling.number(self.epsilon)}" if self.epsilon != spelling.BENCHDNN_EPSILON else ""
        return [
            "--dir=FWD_D" if self.training else "--dir=FWD_I",
            *spelling.type_and_tag(spelling.alike(self.src_type, self.dst_type), self.layout, len(self.shape)),
            spelling.norm_flags(global_stats=self.global_stats, scale=self.scale, shift=self.shift),
            spelling.post_ops(self.post_ops),
            f"g{self.groups}{spelling.activation_keys(self.shape)}{epsilon}",
        ]
