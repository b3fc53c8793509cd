"""The words of benchdnn's syntax that primitives spell themselves in. `tunery.parse` reads them back.

An option at benchdnn's default is the empty word. docs/descriptors.md lists the extensions for what it cannot say.
"""

from collections.abc import Iterable
from dataclasses import astuple

from tunery.primitives.attributes import Activation, Binary, PostOp, Quantization
from tunery.primitives.layouts import ANY, CHANNEL_LAYOUTS, PLAIN, parse_layout
from tunery.primitives.window import Window

BENCHDNN_EPSILON = 1 / 16
BENCHDNN_LRN_ALPHA = 1 / 8192
POOL_ALGORITHM_NAMES = {"max": "max", "avg_exclude_padding": "avg_np", "avg_include_padding": "avg_p"}
NORM_FLAGS = {"G": "global_stats", "C": "scale", "H": "shift", "R": "relu", "M": "rms"}


def post_ops(chain: Iterable[PostOp]) -> str:
    return option("attr-post-ops", "+".join(map(_post_op, chain)), "")


def _post_op(post_op: PostOp) -> str:
    if isinstance(post_op, Binary):
        layout = "" if post_op.layout == ANY else f":{post_op.layout}"
        return f"{post_op.algorithm}:{post_op.dtype}:{post_op.mask}{layout}"
    if isinstance(post_op, Activation):
        fields, defaults = list(astuple(post_op)), [None, 0, 0, 1]
    else:
        fields, defaults = ["sum", *astuple(post_op)], [None, 1, 0, None]
    while fields[-1] == defaults[len(fields) - 1]:
        fields.pop()
    return ":".join(field if isinstance(field, str) else number(field) for field in fields)


def quantization(kind: str, entries: Iterable[Quantization], weights_per_oc: int = 0, grouped: bool = False) -> str:
    spelled = []
    for entry in entries:
        policy = str(entry.mask or "common")
        if entry.tensor == "weights" and entry.mask == weights_per_oc:
            policy = "per_oc"
        elif entry.tensor == "weights" and entry.mask and grouped:
            policy = str(entry.mask << 1 | entry.mask & 1)
        fields = [entry.tensor.replace("weights", "wei").replace("src_", "msrc"), policy]
        if entry.value is not None:
            fields.append(number(entry.value))
        if entry.groups or entry.dtype != ("f32" if kind == "scales" else "s32"):
            fields.append(str(entry.dtype))
        if entry.groups:
            fields.append(dims(entry.groups))
        spelled.append(":".join(fields))
    return option(f"attr-{kind}", "+".join(spelled), "")


def window(of: Window) -> str:
    axes = list(zip(of.input, of.output, of.kernel, of.stride, of.dilation, of.padding, strict=True))
    # benchdnn copies the outermost axis to those that are left out.
    written = axes[:1] if len(set(axes)) == 1 else axes
    return "_".join(
        f"i{x}{size}o{x}{output}k{x}{kernel}"
        + (f"s{x}{stride}" if stride > 1 else "")
        + (f"d{x}{dilation - 1}" if dilation > 1 else "")
        + f"p{x}{padding}"
        for x, (size, output, kernel, stride, dilation, padding) in zip("dhw"[-len(axes) :], written, strict=False)
    )


def activation_keys(shape: tuple[int, ...]) -> str:
    keys = ("mb", "ic", *("id", "ih", "iw")[5 - len(shape) :])
    return "".join(f"{key}{size}" for key, size in zip(keys, shape, strict=True))


def tag(layout: str, rank: int) -> str:
    if layout == ANY or rank < 2:
        return layout
    return next((usual for usual in (PLAIN, *CHANNEL_LAYOUTS) if parse_layout(usual, rank).tag == layout), layout)


def type_and_tag(types: str, layout: str, rank: int) -> list[str]:
    return [option("dt", types, "f32"), option("tag", tag(layout, rank), PLAIN)]


def sdt_and_ddt(src_type: str, dst_type: str) -> list[str]:
    return [option("sdt", src_type, "f32"), option("ddt", dst_type, "f32")]


def alike(*values: str) -> str:
    return values[0] if len(set(values)) == 1 else ":".join(values)


def dims(*shapes: tuple[int, ...]) -> str:
    return ":".join("x".join(map(str, shape)) for shape in shapes)


def number(value: float) -> str:
    # A plus sign in an exponent would read as the start of another attribute.
    return repr(value).removesuffix(".0").replace("e+", "e")


def option(name: str, value: object, default: object) -> str:
    return "" if value == default else f"--{name}={value}"


def norm_flags(**flags: bool) -> str:
    return option("flags", "".join(letter for letter, name in NORM_FLAGS.items() if flags.get(name)), "")
