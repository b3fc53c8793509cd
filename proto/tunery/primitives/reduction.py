"""Sums, means, extremes, products and norms along some axes of a tensor."""

import math
from dataclasses import dataclass, replace
from typing import Self

from tunery.primitives import checks, spelling
from tunery.primitives.attributes import Attributes, PostOp, canonical_post_ops
from tunery.primitives.dtypes import ALL_TYPES
from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.layouts import ANY, PLAIN, canonical_layout, given_layout, parse_layout
from tunery.primitives.problem import Problem, Tensors, TensorSpec, post_op_tensors

NORMS = ("norm_lp_max", "norm_lp_sum", "norm_lp_power_p_max", "norm_lp_power_p_sum")
REDUCTION_ALGORITHMS = ("sum", "mean", "max", "min", "mul", *NORMS)


@dataclass(frozen=True, kw_only=True)
class Reduction(Problem):
    """Reduces the axes on which `dst_shape` has size one, in f32, and then applies the post-ops.

    A norm sums |x| ** p, takes the `max` or the `sum` of that and `epsilon`, and then the p-th root unless its name has
    `power_p`. `dst_type` defaults to `src_type`, and `dst_layout="any"` follows src.
    """

    op = "reduction"

    src_shape: tuple[int, ...]
    dst_shape: tuple[int, ...]
    algorithm: str = "sum"
    p: float = 2.0
    epsilon: float = 0.0
    src_type: str = "f32"
    dst_type: str = ""
    src_layout: str = PLAIN
    dst_layout: str = ANY
    post_ops: tuple[PostOp, ...] = ()

    @property
    def axes(self) -> tuple[int, ...]:
        """Those that are reduced."""
        return tuple(axis for axis, size in enumerate(self.src_shape) if size != self.dst_shape[axis])

    @property
    def terms(self) -> int:
        """How many elements of src make one of dst."""
        return math.prod(self.src_shape) // math.prod(self.dst_shape)

    @property
    def attributes(self) -> Attributes:
        return Attributes(self.post_ops)

    def _canonicalize(self) -> None:
        src, dst = checks.shape("src_shape", self.src_shape), checks.shape("dst_shape", self.dst_shape)
        if len(src) != len(dst) or any(kept not in (1, size) for size, kept in zip(src, dst, strict=True)):
            raise InvalidProblem(f"dst_shape must be {src} with ones on the reduced axes, not {dst}")
        is_norm = checks.choice("reduction algorithm", self.algorithm, REDUCTION_ALGORITHMS) in NORMS
        dst_type = checks.choice("reduction dst type", self.dst_type or self.src_type, ALL_TYPES)
        checks.settle(
            self,
            src_shape=src,
            dst_shape=dst,
            p=checks.real("p", self.p) if is_norm else Reduction.p,
            epsilon=checks.epsilon(self.epsilon) if is_norm else Reduction.epsilon,
            src_type=checks.choice("reduction src type", self.src_type, ALL_TYPES),
            dst_type=dst_type,
            post_ops=canonical_post_ops(self.post_ops, dst, dst_type),
        )
        if self.p not in (1, 2):
            raise Unsupported(f"a norm with p = {self.p} is not supported; use 1 or 2")
        self._canonicalize_layouts()

    def _canonicalize_layouts(self) -> None:
        src_layout = canonical_layout(given_layout(self.op, self.src_layout), self.src_shape)
        parsed = parse_layout(src_layout, len(self.src_shape))
        if any(parsed.block(axis) > 1 for axis in self.axes):
            raise Unsupported(f"a reduction along a blocked axis of {src_layout} is not supported")
        dst_layout = canonical_layout(src_layout if self.dst_layout == ANY else self.dst_layout, self.dst_shape)
        checks.settle(self, src_layout=src_layout, dst_layout=dst_layout)

    def _inputs(self) -> Tensors:
        return {
            "src": TensorSpec(self.src_shape, self.src_type, self.src_layout),
            **post_op_tensors(self.post_ops, self.dst_shape, self.dst_layout),
        }

    def _outputs(self) -> Tensors:
        return {"dst": TensorSpec(self.dst_shape, self.dst_type, self.dst_layout)}

    def _sizes(self) -> tuple[int, int, int, int]:
        return self.terms, math.prod(self.dst_shape), self.dst_shape[-1], 1

    def without_values(self) -> Self:
        return replace(self, epsilon=0.0)

    def _words(self) -> list[str]:
        rank = len(self.src_shape)
        norm = [f"--p={spelling.number(self.p)}", f"--eps={spelling.number(self.epsilon)}"]
        return [
            *spelling.sdt_and_ddt(self.src_type, self.dst_type),
            f"--stag={spelling.tag(self.src_layout, rank)}",
            f"--dtag={spelling.tag(self.dst_layout, rank)}",
            f"--alg={self.algorithm}",
            *(norm if self.algorithm in NORMS else ()),
            spelling.post_ops(self.post_ops),
            spelling.dims(self.src_shape, self.dst_shape),
        ]
