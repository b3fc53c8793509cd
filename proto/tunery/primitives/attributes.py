"""What a primitive does around its main computation: post-ops, scales and zero points."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from tunery.primitives import checks
from tunery.primitives.dtypes import ALL_TYPES, FLOAT_TYPES, INT4_TYPES, INT8_TYPES, INTEGER_RANGES
from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.layouts import ANY, canonical_layout

MAX_POST_OPS = 32

# How many of (alpha, beta) each activation reads. `clip_v2` differs from `clip` only in its gradient at beta.
ACTIVATIONS = {
    "relu": 1,
    "logistic": 0,
    "gelu_erf": 0,
    "gelu_tanh": 0,
    "tanh": 0,
    "swish": 1,
    "elu": 1,
    "hardswish": 2,
    "clip": 2,
    "clip_v2": 2,
    "linear": 2,
    "exp": 0,
}
BINARY_ALGORITHMS = ("add", "sub", "mul", "div", "min", "max")


def activation_parameters(algorithm: str, alpha: float, beta: float) -> tuple[float, float]:
    """Alpha and beta, zeroed where the activation ignores them."""
    used = ACTIVATIONS[checks.choice("activation", algorithm, ACTIVATIONS)]
    alpha = checks.real("alpha", alpha) if used > 0 else 0.0
    beta = checks.real("beta", beta) if used > 1 else 0.0
    if algorithm.startswith("clip") and alpha > beta:
        raise InvalidProblem(f"clip needs alpha <= beta, not {alpha} > {beta}")
    return alpha, beta


def canonical_mask(name: str, mask: int, shape: tuple[int, ...]) -> int:
    """Bit i says that an operand varies along axis i, which it cannot where that axis has size one."""
    if checks.integer(f"the mask of {name}", mask, 0) >> len(shape):
        raise InvalidProblem(f"the mask {mask} of {name} names an axis past its {len(shape)} axes")
    return sum(1 << axis for axis, size in enumerate(shape) if mask >> axis & 1 and size > 1)


def broadcast_shape(mask: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size if mask >> axis & 1 else 1 for axis, size in enumerate(shape))


@dataclass(frozen=True)
class Sum:
    """Adds `scale * (old dst - zero_point)`. `dtype` reads the old dst as another type of the same size."""

    scale: float = 1.0
    zero_point: int = 0
    dtype: str | None = None

    def __post_init__(self) -> None:
        zero_point = checks.integer("the zero point of sum", self.zero_point, -checks.MAX_EXTENT)
        checks.settle(self, scale=checks.real("the scale of sum", self.scale), zero_point=zero_point)
        if self.dtype is not None:
            checks.choice("the type of sum", self.dtype, ALL_TYPES)


@dataclass(frozen=True)
class Activation:
    """Applies `scale * algorithm(x; alpha, beta)`."""

    algorithm: str
    alpha: float = 0.0
    beta: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        alpha, beta = activation_parameters(self.algorithm, self.alpha, self.beta)
        scale = checks.real("the scale of an activation", self.scale)
        checks.settle(self, algorithm=self.algorithm.removesuffix("_v2"), alpha=alpha, beta=beta, scale=scale)


@dataclass(frozen=True)
class Binary:
    """Combines with a tensor that varies along the axes of dst in `mask`. Layout `any` follows dst."""

    algorithm: str
    dtype: str = "f32"
    mask: int = 0
    layout: str = ANY

    def __post_init__(self) -> None:
        checks.choice("binary post-op", self.algorithm, BINARY_ALGORITHMS)
        checks.choice("the type of a binary post-op", self.dtype, ALL_TYPES)


PostOp = Sum | Activation | Binary


@dataclass(frozen=True)
class Quantization:
    """The scales or zero points of one tensor.

    They vary along the axes in `mask`; `groups` says how many neighbours share one on each of the last two axes.
    `value` stands in for a single one that the caller leaves out. `dtype` defaults to f32 or s32.
    """

    tensor: str
    mask: int = 0
    value: float | None = None
    dtype: str | None = None
    groups: tuple[int, ...] = ()

    def group(self, axis: int, rank: int) -> int:
        return ((1,) * (rank - len(self.groups)) + self.groups)[axis]

    def shape(self, tensor_shape: tuple[int, ...]) -> tuple[int, ...]:
        rank = len(tensor_shape)
        return tuple(size // self.group(axis, rank) for axis, size in enumerate(tensor_shape) if self.mask >> axis & 1)


@dataclass(frozen=True)
class Attributes:
    """A problem's fields of these names. One that lacks such a field has none of that kind."""

    post_ops: tuple[PostOp, ...] = ()
    scales: tuple[Quantization, ...] = ()
    zero_points: tuple[Quantization, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.post_ops or self.scales or self.zero_points)

    @property
    def quantization(self) -> dict[str, tuple[Quantization, ...]]:
        return {"scales": self.scales, "zero_points": self.zero_points}


def canonical_post_ops(post_ops: Iterable[PostOp], dst_shape: tuple[int, ...], dst_type: str) -> tuple[PostOp, ...]:
    canonical: list[PostOp] = []
    for post_op in checks.sequence("post_ops", post_ops, "Sum, Activation or Binary"):
        if isinstance(post_op, Binary):
            mask = canonical_mask("a binary post-op", post_op.mask, dst_shape)
            layout = canonical_layout(post_op.layout, broadcast_shape(mask, dst_shape))
            # With one varying axis there is only one way to lay the operand out.
            post_op = replace(post_op, mask=mask, layout=layout if mask.bit_count() > 1 else ANY)
        elif isinstance(post_op, Sum):
            if post_op.dtype not in (None, dst_type) and {post_op.dtype, dst_type} != {"s8", "u8"}:
                raise Unsupported(f"sum cannot read a {dst_type} dst as {post_op.dtype}; only s8 and u8 stand in")
            post_op = replace(post_op, dtype=None if post_op.dtype == dst_type else post_op.dtype)
        elif not isinstance(post_op, Activation):
            raise InvalidProblem(f"a post-op is a Sum, an Activation or a Binary, not {post_op!r}")
        canonical.append(post_op)
    if len(canonical) > MAX_POST_OPS:
        raise Unsupported(f"{len(canonical)} post-ops are more than the limit of {MAX_POST_OPS}")
    return tuple(canonical)


def canonical_quantization(
    kind: str,
    entries: Iterable[Quantization],
    shapes: Mapping[str, tuple[int, ...]],
    masks: Mapping[str, int],
    converted: Collection[str] = (),
) -> tuple[Quantization, ...]:
    """`kind` is "scales" or "zero_points"; `masks` has, per tensor that may have them, the axes they may vary on.

    The zero points of a tensor that is `converted` to floating point may have any type.
    """
    by_tensor: dict[str, Quantization] = {}
    for entry in checks.sequence(kind, entries, "Quantization"):
        if not isinstance(entry, Quantization):
            raise InvalidProblem(f"{kind} are Quantization values, not {entry!r}")
        name = f"{entry.tensor}_{kind}"
        if str(entry.tensor) not in masks:
            raise Unsupported(f"{name} are not supported for this problem")
        if entry.tensor in by_tensor:
            raise InvalidProblem(f"{name} are given twice")
        shape = shapes[entry.tensor]
        varying = canonical_mask(name, entry.mask, shape)
        if varying & ~masks[entry.tensor]:
            raise Unsupported(f"{name} with mask {entry.mask} are not supported; the widest is {masks[entry.tensor]}")
        zero_point_types = ("s32", *INT8_TYPES, *(INT4_TYPES + FLOAT_TYPES if entry.tensor in converted else ()))
        types = FLOAT_TYPES if kind == "scales" else zero_point_types
        dtype = checks.choice(f"the type of {name}", entry.dtype or types[0], types)
        value = entry.value
        if value is not None:
            if entry.mask:
                raise InvalidProblem(f"{name} vary with mask {entry.mask}, so they cannot have one value")
            value = _quantization_value(name, value, dtype)
        groups = _quantization_groups(name, entry, shape)
        by_tensor[entry.tensor] = Quantization(entry.tensor, int(entry.mask), value, dtype, groups)
    return tuple(by_tensor[tensor] for tensor in masks if tensor in by_tensor)


def _quantization_value(name: str, value: float, dtype: str) -> float:
    if dtype in FLOAT_TYPES:
        if name == "dst_scales" and checks.real(name, value) == 0:
            raise InvalidProblem("dst_scales divide the result, so they cannot be 0")
        return checks.real(name, value)
    least, most = (-checks.MAX_EXTENT, checks.MAX_EXTENT) if dtype == "s32" else INTEGER_RANGES[dtype]
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return checks.integer(name, whole, least, most)


def _quantization_groups(name: str, entry: Quantization, shape: tuple[int, ...]) -> tuple[int, ...]:
    groups = checks.integers(f"the groups of {name}", entry.groups)
    if all(group == 1 for group in groups):
        return ()
    if entry.tensor != "weights" or len(shape) < 2:
        raise Unsupported(f"{name} in groups are not supported")
    if len(groups) != 2 or any(size % group for size, group in zip(shape[-2:], groups, strict=True)):
        raise InvalidProblem(f"the groups {groups} of {name} must be two divisors of the axes {shape[-2:]}")
    groups = tuple(group if entry.mask >> axis & 1 else 1 for axis, group in enumerate(groups, len(shape) - 2))
    return groups if max(groups) > 1 else ()
