"""Matrix multiplication and the inner product (a fully-connected layer)."""

import math
from dataclasses import dataclass

from tunery.primitives import checks, spelling
from tunery.primitives.attributes import broadcast_shape, canonical_mask
from tunery.primitives.contraction import Contraction
from tunery.primitives.errors import InvalidProblem
from tunery.primitives.layouts import ANY, Layout, channel_layout, parse_layout, unblocked_layout
from tunery.primitives.problem import BACKWARD_DATA, DIRECTIONS, FORWARD, TensorSpec


@dataclass(frozen=True, kw_only=True)
class Matmul(Contraction):
    """(..., M, K) by (..., K, N). Batch axes of size one broadcast, and layouts express transposition.

    The bias varies along the axes of dst in `bias_mask`; the default is N alone.
    """

    op = "matmul"

    src_shape: tuple[int, ...]
    weights_shape: tuple[int, ...]
    bias_mask: int | None = None

    @property
    def dst_shape(self) -> tuple[int, ...]:
        batch = map(max, self.src_shape[:-2], self.weights_shape[:-2])
        return (*batch, self.src_shape[-2], self.weights_shape[-1])

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        bias = broadcast_shape(self.bias_mask or 0, self.dst_shape)
        return {"src": self.src_shape, "weights": self.weights_shape, "bias": bias, "dst": self.dst_shape}

    @property
    def reduction(self) -> int:
        return self.src_shape[-1]

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.dst_shape) * self.reduction

    @property
    def is_linear(self) -> bool:
        return math.prod(self.weights_shape[:-2]) == 1

    def _channel_masks(self) -> tuple[int, int, int, int]:
        last = 1 << len(self.src_shape) - 1
        return last, last >> 1, last, last

    def _canonicalize_shapes(self) -> None:
        src, weights = checks.shape("src", self.src_shape, 2), checks.shape("weights", self.weights_shape, 2)
        rank = max(len(src), len(weights))
        src, weights = ((1,) * (rank - len(shape)) + shape for shape in (src, weights))
        if src[-1] != weights[-2]:
            raise InvalidProblem(f"src has {src[-1]} columns but weights have {weights[-2]} rows")
        if any(a != b and 1 not in (a, b) for a, b in zip(src[:-2], weights[:-2], strict=True)):
            raise InvalidProblem(f"the batch axes {src[:-2]} and {weights[:-2]} do not broadcast")
        checks.settle(self, src_shape=src, weights_shape=weights)
        mask = 1 << rank - 1 if self.bias_mask is None else self.bias_mask
        checks.settle(
            self,
            bias_mask=canonical_mask("bias", mask, self.dst_shape) if self.bias_type else None,
            src_layout=unblocked_layout("src", self.src_layout, src),
            weights_layout=unblocked_layout("weights", self.weights_layout, weights),
            dst_layout=unblocked_layout("dst", self.dst_layout, self.dst_shape),
        )

    def _sizes(self) -> tuple[int, int, int, int]:
        *batch, rows, columns = self.dst_shape
        return self.reduction, columns, rows, math.prod(batch)

    def _gradient(self, direction: str) -> "Matmul":
        """Another matmul. The sum over any axis that was broadcast is left to the caller."""
        src, weights, dst = (self.tensors[name] for name in ("src", "weights", "dst"))
        for_data = direction == BACKWARD_DATA
        left, right, like = (dst, _transposed(weights), src) if for_data else (_transposed(src), dst, weights)
        return Matmul(
            src_shape=left.shape,
            weights_shape=right.shape,
            src_type=like.type,
            src_layout=left.layout,
            weights_layout=right.layout,
            dst_layout=like.layout,
        )

    def _words(self) -> list[str]:
        bias_mask = "" if self.bias_mask is None else spelling.option("bia_mask", self.bias_mask, 2)
        return [*self._product_words(), bias_mask, spelling.dims(self.src_shape, self.weights_shape)]


def _transposed(spec: TensorSpec) -> TensorSpec:
    """The same memory, with its last two axes swapped."""
    rank = len(spec.shape)
    swapped = (*range(rank - 2), rank - 1, rank - 2)
    shape = tuple(spec.shape[axis] for axis in swapped)
    if spec.layout == ANY:
        return TensorSpec(shape, spec.type, ANY)
    return TensorSpec(
        shape, spec.type, Layout(tuple(swapped[axis] for axis in parse_layout(spec.layout, rank).order)).tag
    )


@dataclass(frozen=True, kw_only=True)
class InnerProduct(Contraction):
    """Reduces all axes of src after the first. Weights are (out_channels, in_channels, *input)."""

    op = "ip"
    directions = DIRECTIONS

    batch: int
    in_channels: int
    out_channels: int
    input: tuple[int, ...] = ()

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {
            "src": (self.batch, self.in_channels, *self.input),
            "weights": (self.out_channels, self.in_channels, *self.input),
            "bias": (self.out_channels,),
            "dst": (self.batch, self.out_channels),
        }

    @property
    def reduction(self) -> int:
        features = self.in_channels * math.prod(self.input)
        return {FORWARD: features, BACKWARD_DATA: self.out_channels}.get(self.direction, self.batch)

    @property
    def flops(self) -> int:
        return 2 * self.batch * math.prod(self.shapes["weights"])

    @property
    def is_linear(self) -> bool:
        return self.direction == FORWARD and not self.input

    def _channel_masks(self) -> tuple[int, int, int, int]:
        return 2, 0 if self.input else 2, 1, 2

    def _canonicalize_shapes(self) -> None:
        for name in ("batch", "in_channels", "out_channels"):
            checks.settle(self, **{name: checks.integer(name, getattr(self, name))})
        checks.settle(self, input=checks.shape("input", self.input, 0, 3))
        shapes = self.shapes
        checks.settle(
            self,
            src_layout=channel_layout("src", self.src_layout, shapes["src"]),
            weights_layout=unblocked_layout("weights", self.weights_layout, shapes["weights"]),
            dst_layout=channel_layout("dst", self.dst_layout, shapes["dst"]),
        )

    def _sizes(self) -> tuple[int, int, int, int]:
        return self.in_channels * math.prod(self.input), self.out_channels, self.batch, 1

    def _words(self) -> list[str]:
        shape = f"{spelling.activation_keys(self.shapes['src'])}oc{self.out_channels}"
        return [self._direction_word(), *self._product_words(), shape]
