"""Scaled dot-product attention, forward."""

import math
from dataclasses import dataclass, replace
from typing import Self

from tunery.primitives import checks, spelling
from tunery.primitives.dtypes import FLOAT_TYPES
from tunery.primitives.errors import InvalidProblem
from tunery.primitives.heads import head_layout
from tunery.primitives.layouts import PLAIN
from tunery.primitives.likeness import Likeness
from tunery.primitives.problem import Problem, Tensors, TensorSpec

TOP_LEFT, BOTTOM_RIGHT = CAUSAL_CORNERS = ("top_left", "bottom_right")
BOOLEAN = "u8"


@dataclass(frozen=True, kw_only=True)
class Attention(Problem):
    """dst = softmax(scale * query @ key.T + mask) @ value, for each batch item and head.

    `query` and `dst` are (batch, heads, queries, width), and `key` and `value` are (batch, kv_heads, keys, width). Each
    run of heads / kv_heads heads shares a key head. `kv_heads` defaults to `heads`, `keys` to `queries`, and `scale` to
    1 / sqrt(width). A layout is any order of the axes that has the width innermost.

    `causal` hides later keys: "top_left" (or True) lets the first query see one key, and "bottom_right" lets the last
    see all. With a `mask_shape`, the plain tensor `mask` is broadcast to (batch, heads, queries, keys). It is added, or
    in the type u8 it hides the keys where it is zero. A query that sees no key gives zeros, or NaN if `nan_if_hidden`.
    """

    op = "attention"

    batch: int = 1
    heads: int
    kv_heads: int = 0
    queries: int
    keys: int = 0
    width: int
    causal: str | bool = ""
    scale: float | None = None
    mask_shape: tuple[int, ...] = ()
    mask_type: str = ""
    nan_if_hidden: bool = False
    type: str = "f32"
    query_layout: str = PLAIN
    key_layout: str = PLAIN
    value_layout: str = PLAIN
    dst_layout: str = PLAIN

    @property
    def query_shape(self) -> tuple[int, int, int, int]:
        return self.batch, self.heads, self.queries, self.width

    @property
    def key_shape(self) -> tuple[int, int, int, int]:
        return self.batch, self.kv_heads, self.keys, self.width

    @property
    def group(self) -> int:
        """The heads that share a key head."""
        return self.heads // self.kv_heads

    @property
    def first_visible(self) -> int:
        """Query i sees the keys below `first_visible + i`."""
        return 1 if self.causal == TOP_LEFT else self.keys - self.queries + 1 if self.causal else self.keys

    def _canonicalize(self) -> None:
        heads, queries = checks.integer("heads", self.heads), checks.integer("queries", self.queries)
        checks.settle(
            self,
            batch=checks.integer("batch", self.batch),
            heads=heads,
            kv_heads=checks.integer("kv_heads", self.kv_heads, 0) or heads,
            queries=queries,
            keys=checks.integer("keys", self.keys, 0) or queries,
            width=checks.integer("width", self.width),
            type=checks.choice("attention type", self.type, FLOAT_TYPES),
        )
        if heads % self.kv_heads:
            raise InvalidProblem(f"{self.kv_heads} kv_heads do not divide {heads} heads")
        checks.settle(
            self,
            causal=self._corner(),
            scale=checks.real("scale", self.width**-0.5 if self.scale is None else self.scale),
            query_layout=head_layout(self.op, "query", self.query_layout, self.query_shape),
            key_layout=head_layout(self.op, "key", self.key_layout, self.key_shape),
            value_layout=head_layout(self.op, "value", self.value_layout, self.key_shape),
            dst_layout=head_layout(self.op, "dst", self.dst_layout, self.query_shape),
        )
        self._settle_mask()
        may_hide_all = bool(self.mask_shape) or self.first_visible < 1
        checks.settle(self, nan_if_hidden=bool(self.nan_if_hidden) and may_hide_all)

    def _corner(self) -> str:
        if self.causal is False or self.causal == "":
            return ""
        corner = TOP_LEFT if self.causal is True else checks.choice("causal", self.causal, CAUSAL_CORNERS)
        if (self.keys if corner == TOP_LEFT else self.queries) == 1:
            return ""
        return TOP_LEFT if self.queries == self.keys else corner

    def _settle_mask(self) -> None:
        shape = checks.integers("mask_shape", self.mask_shape)
        if not shape:
            if self.mask_type != "":
                raise InvalidProblem(f"the mask_type {self.mask_type!r} needs a mask_shape")
            checks.settle(self, mask_shape=())
            return
        scores = self.batch, self.heads, self.queries, self.keys
        padded = (1,) * (4 - len(shape)) + shape
        if len(shape) > 4 or any(size not in (1, full) for size, full in zip(padded, scores, strict=True)):
            raise InvalidProblem(f"a mask of {shape} does not broadcast to (batch, heads, queries, keys) = {scores}")
        allowed = dict.fromkeys((self.type, "f32", BOOLEAN))
        checks.settle(
            self, mask_shape=padded, mask_type=checks.choice("mask type", self.mask_type or self.type, allowed)
        )

    def _inputs(self) -> Tensors:
        return {
            "query": TensorSpec(self.query_shape, self.type, self.query_layout),
            "key": TensorSpec(self.key_shape, self.type, self.key_layout),
            "value": TensorSpec(self.key_shape, self.type, self.value_layout),
            **({"mask": TensorSpec(self.mask_shape, self.mask_type)} if self.mask_shape else {}),
        }

    def _outputs(self) -> Tensors:
        return {"dst": TensorSpec(self.query_shape, self.type, self.dst_layout)}

    @property
    def flops(self) -> int:
        """Of both products, for the pairs of a query and a key that the causal limit leaves."""

        def triangle(side: int) -> int:
            return math.comb(max(side, 0) + 1, 2)

        first, last = self.first_visible, self.first_visible + self.queries - 1
        pairs = triangle(last) - triangle(first - 1) - triangle(last - self.keys)
        return 4 * self.batch * self.heads * self.width * pairs

    @property
    def likeness(self) -> Likeness:
        sizes = self.group * self.queries, self.keys, self.width, self.batch * self.kv_heads
        return Likeness(sizes, (self.type,), (self.causal, self.mask_type, self.key_layout, self.value_layout))

    def without_values(self) -> Self:
        return replace(self, scale=1.0, nan_if_hidden=False)

    def _words(self) -> list[str]:
        layouts = self.query_layout, self.key_layout, self.value_layout, self.dst_layout
        assert self.scale is not None
        return [
            spelling.option("dt", self.type, "f32"),
            spelling.option("tag", spelling.alike(*layouts), "abcd"),
            spelling.option("mask-dt", self.mask_type or self.type, self.type),
            spelling.option("causal", self.causal, ""),
            spelling.option("scale", spelling.number(self.scale), spelling.number(checks.real("", self.width**-0.5))),
            "--hidden=nan" if self.nan_if_hidden else "",
            spelling.dims(*filter(None, (self.query_shape, self.key_shape, self.mask_shape))),
        ]
