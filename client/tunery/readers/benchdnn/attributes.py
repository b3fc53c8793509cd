"""Post-ops, scales and zero points as benchdnn's `--attr-` options write them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tunery.primitives.attributes import ACTIVATIONS, BINARY_ALGORITHMS, Activation, Binary, PostOp, Quantization, Sum
from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.layouts import ANY
from tunery.readers import values
from tunery.readers.benchdnn.settings import TYPE, Settings, data_type, layout_tag

_TENSORS = {"src": "src", "src0": "src", "wei": "weights", "dst": "dst"}
_LACKED_POLICIES = ("mx", "dynamic_fp", "dynamic_mx", "per_mb_spatial", "per_spatial", "per_mb_w", "per_w")
# A plus sign joins entries, except in a number's exponent.
_PLUS = re.compile(r"(?<![0-9.][eE])[+;]")


@dataclass(frozen=True)
class Axes:
    """What the named policies mean for one problem. `weights_mask` turns oneDNN's mask into tunery's."""

    rank: int
    is_matmul: bool = False
    weights_mask: Callable[[int], int] = int
    tensors: Mapping[str, str] = field(default_factory=lambda: _TENSORS)  # tunery's name for each of benchdnn's

    def mask(self, tensor: str, policy: str) -> int:
        weights = tensor == "weights"
        # For matmul's own tensors, though not for a post-op's, the channels are the last axis.
        if self.is_matmul and tensor and policy in ("per_oc", "per_dim_1", "per_ocic"):
            return (3 if policy == "per_ocic" else 2) << self.rank >> 2
        if policy in ("per_oc", "per_ocic"):
            return 3 if policy == "per_ocic" else 1 if weights else 2
        if policy == "per_tensor":
            return (1 << self.rank) - 1
        if axes := re.fullmatch(r"per_dim_([0-9]+)", policy):
            mask = sum(1 << int(axis) for axis in set(axes[1]))
        elif policy in ("common", "host_scalar"):
            mask = 0
        elif values.INTEGER.fullmatch(policy):
            mask = int(policy)
        elif policy in _LACKED_POLICIES:
            raise Unsupported(f"the policy {policy} is not supported")
        else:
            raise InvalidProblem(f"{policy!r} is not a policy; use common, per_oc, per_dim_N, per_tensor or a mask")
        return self.weights_mask(mask) if weights else mask


def activation(name: str, alpha: float, beta: float) -> tuple[str, float, float, bool]:
    """tunery's algorithm, alpha and beta for one of oneDNN's names, and whether the gradient is taken from dst."""
    name = name.lower().removeprefix("eltwise_").replace("_use_dst_for_bwd", "_dst")
    if name in ("bounded_relu", "brelu"):
        return "clip", 0.0, alpha, False
    algorithm = "gelu_tanh" if name == "gelu" else name.removesuffix("_dst")
    return algorithm, alpha, beta, name.endswith("_dst")


def post_ops(settings: Settings, axes: Axes) -> tuple[PostOp, ...]:
    return tuple(_post_op(entry, axes) for entry in _entries(settings.text("attr-post-ops")))


def scales(settings: Settings, axes: Axes, output_scale_of: str = "weights") -> tuple[Quantization, ...]:
    entries = _quantizations(settings.text("attr-scales"), axes)
    if text := settings.text("attr-oscale").lower():
        scale = _quantization(f"dst:{text}", axes)
        mask = scale.mask
        if output_scale_of == "weights":
            settings.assumed.append("the output scale of oneDNN 2 as a scale of the weights, so not of the bias")
            if mask not in (0, axes.mask("dst", "per_oc")):
                raise Unsupported(f"an output scale with mask {mask} is not supported")
            mask = mask and axes.mask("weights", "per_oc")
        entries.append(Quantization(output_scale_of, mask, scale.value))
    return tuple(entries)


def zero_points(settings: Settings, axes: Axes) -> tuple[Quantization, ...]:
    return tuple(_quantizations(settings.text("attr-zero-points"), axes))


def _quantizations(text: str, axes: Axes) -> list[Quantization]:
    """As in benchdnn, a tensor that is named twice takes its last entry."""
    entries = (_quantization(entry, axes) for entry in _entries(text))
    return list({entry.tensor: entry for entry in entries}.values())


def _entries(text: str) -> list[str]:
    return [entry for entry in _PLUS.split(text) if entry]


def _post_op(entry: str, axes: Axes) -> PostOp:
    name, *fields = entry.split(":")
    name = name.lower().removeprefix("binary_")

    def padded(*defaults: str) -> list[str]:
        if len(fields) > len(defaults):
            raise InvalidProblem(f"the post-op {entry} has more than {len(defaults)} values")
        return [*fields, *defaults[len(fields) :]]

    if name == "sum":
        scale, zero_point, dtype = padded("1", "0", "undef")
        if TYPE.fullmatch(zero_point):  # before sum had a zero point
            zero_point, dtype = "0", zero_point
        sum_type = None if dtype == "undef" else data_type(dtype)
        return Sum(
            values.real("the scale of sum", scale), values.integer("the zero point of sum", zero_point), sum_type
        )
    if name in BINARY_ALGORITHMS:
        dtype, policy, tag, strides = padded("f32", "common", ANY, "")
        if strides:
            raise Unsupported(f"the post-op {name} with the strides {strides} is not supported")
        return Binary(name, data_type(dtype), axes.mask("", policy.lower()), layout_tag(tag, ANY))
    if activation(name, 0, 0)[0] not in ACTIVATIONS:
        known = ", ".join(("sum", *BINARY_ALGORITHMS, *ACTIVATIONS))
        raise Unsupported(f"the post-op {name!r} is not supported; use one of {known}")
    alpha, beta, factor = (values.real(f"a value of {name}", text) for text in padded("0", "0", "1"))
    return Activation(*activation(name, alpha, beta)[:3], scale=factor)


def _quantization(entry: str, axes: Axes) -> Quantization:
    # A star marks a value as supplied at run time, which tunery allows of every value.
    argument, *fields = entry.lower().replace("*", "").split(":")
    source = re.fullmatch(r"msrc([0-9]{1,4})", argument)
    if not source and argument not in axes.tensors:
        failure = Unsupported if argument.startswith(("attr_post_op", "src", "dst")) else InvalidProblem
        names = ", ".join(name for name in axes.tensors if name != "src0")
        raise failure(f"{entry}: scales and zero points belong to {names} or msrcN, not {argument!r}")
    tensor = f"src_{int(source[1])}" if source else axes.tensors[argument]
    mask = axes.mask(tensor, fields.pop(0) if fields else "")
    if lacked := [text for text in fields if text in _LACKED_POLICIES]:
        raise Unsupported(f"the policy {lacked[0]} is not supported")
    # A log ends the entry with `host_scalar` if its one value is passed from the host, as all of tunery's are.
    fields = [text for text in fields if text not in ("", "host_scalar")]
    value = float(fields.pop(0)) if fields and values.REAL.fullmatch(fields[0]) else None
    dtype = data_type(fields.pop(0)) if fields else None
    groups = tuple(values.integer("a group", size) for size in fields.pop(0).split("x")) if fields else ()
    if fields:
        raise InvalidProblem(f"{entry} has more than the fields arg:policy[:value][:type[:groups]]")
    # Under any other policy the value only seeds benchdnn's test data.
    return Quantization(tensor, mask, None if mask else value, dtype, groups)
