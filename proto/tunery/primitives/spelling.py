"""Writes a problem as one benchdnn line, which `tunery.parse` reads back to an equal problem.

Options at benchdnn's default are left out. docs/descriptors.md lists the extensions for what benchdnn cannot say.
"""

import functools
from collections.abc import Iterable
from dataclasses import astuple

from tunery.primitives.attributes import ACTIVATIONS, Activation, Binary, PostOp, Quantization
from tunery.primitives.contraction import Contraction
from tunery.primitives.conv import Conv
from tunery.primitives.eltwise import Eltwise, Softmax
from tunery.primitives.layouts import ANY, CHANNEL_LAYOUTS, PLAIN, Layout, parse_layout
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.movement import Concat, Reorder, Split
from tunery.primitives.norm import LRN, BatchNorm, LayerNorm
from tunery.primitives.pool import Pool
from tunery.primitives.problem import BACKWARD_DATA, BACKWARD_WEIGHTS, FORWARD, Problem
from tunery.primitives.window import Window

BENCHDNN_EPSILON = 1 / 16
BENCHDNN_LRN_ALPHA = 1 / 8192
POOL_ALGORITHM_NAMES = {"max": "max", "avg_exclude_padding": "avg_np", "avg_include_padding": "avg_p"}
NORM_FLAGS = {"G": "global_stats", "C": "scale", "H": "shift", "R": "relu", "M": "rms"}


def spell(problem: Problem) -> str:
    return " ".join(filter(None, [f"--{problem.op}", *_words(problem)]))


@functools.singledispatch
def _words(problem: Problem) -> list[str]:
    """The options and then the shape. An empty word is an option at its default."""
    raise NotImplementedError(f"{type(problem).__name__} has no spelling")


@_words.register
def _conv(conv: Conv) -> list[str]:
    groups = f"g{conv.groups}" if conv.groups > 1 else ""
    return [
        _contraction_direction(conv),
        _option("alg", conv.algorithm, "auto"),
        *_contraction(conv, grouped=conv.groups > 1),
        f"{groups}mb{conv.batch}ic{conv.in_channels}oc{conv.out_channels}_{_window(conv)}",
    ]


@_words.register
def _inner_product(ip: InnerProduct) -> list[str]:
    shape = f"{_activation_keys(ip.shapes['src'])}oc{ip.out_channels}"
    return [_contraction_direction(ip), *_contraction(ip), shape]


@_words.register
def _matmul(matmul: Matmul) -> list[str]:
    bias_mask = "" if matmul.bias_mask is None else _option("bia_mask", matmul.bias_mask, 2)
    return [*_contraction(matmul), bias_mask, _dims(matmul.src_shape, matmul.weights_shape)]


@_words.register
def _eltwise(eltwise: Eltwise) -> list[str]:
    parameters = (f"--alpha={_number(eltwise.alpha)}", f"--beta={_number(eltwise.beta)}")
    return [
        "--dir=BWD_D" if eltwise.direction != FORWARD else "",
        *_type_and_tag(eltwise.type, eltwise.layout, len(eltwise.shape)),
        f"--alg={eltwise.algorithm}{'_dst' if eltwise.from_dst else ''}",
        *parameters[: ACTIVATIONS[eltwise.algorithm]],
        _post_ops(eltwise.post_ops),
        _dims(eltwise.shape),
    ]


@_words.register
def _softmax(softmax: Softmax) -> list[str]:
    return [
        *_sdt_and_ddt(softmax.src_type, softmax.dst_type),
        _option("stag", _tag(softmax.layout, len(softmax.shape)), PLAIN),
        "--alg=LOGSOFTMAX" if softmax.log else "",
        f"--axis={softmax.axis}",
        _dims(softmax.shape),
    ]


@_words.register
def _pool(pool: Pool) -> list[str]:
    return [
        "--dir=FWD_I",
        *_type_and_tag(_alike(pool.src_type, pool.dst_type), pool.layout, 2 + len(pool.input)),
        f"--alg={POOL_ALGORITHM_NAMES[pool.algorithm]}",
        f"mb{pool.batch}ic{pool.channels}_{_window(pool)}",
    ]


@_words.register
def _batch_norm(norm: BatchNorm) -> list[str]:
    epsilon = f"eps{_number(norm.epsilon)}" if norm.epsilon != BENCHDNN_EPSILON else ""
    return [*_normalization(norm, norm.type), _activation_keys(norm.shape) + epsilon]


@_words.register
def _layer_norm(norm: LayerNorm) -> list[str]:
    epsilon = _option("eps", _number(norm.epsilon), _number(BENCHDNN_EPSILON))
    return [*_normalization(norm, _alike(norm.src_type, norm.dst_type)), epsilon, _dims(norm.shape)]


@_words.register
def _lrn(lrn: LRN) -> list[str]:
    parameters = f"ls{lrn.size}alpha{_number(lrn.alpha)}beta{_number(lrn.beta)}k{_number(lrn.k)}"
    return [
        "--dir=BWD_D" if lrn.direction != FORWARD else "",
        *_type_and_tag(lrn.type, lrn.layout, len(lrn.shape)),
        "--alg=WITHIN" if lrn.within else "",
        f"{_activation_keys(lrn.shape)}_{parameters}",
    ]


@_words.register
def _concat(concat: Concat) -> list[str]:
    rank = len(concat.dst_shape)
    return [
        *_sdt_and_ddt(concat.src_type, concat.dst_type),
        f"--stag={_alike(*(_tag(layout, rank) for layout in concat.src_layouts))}",
        f"--dtag={_tag(concat.dst_layout, rank)}",
        f"--axis={concat.axis}",
        _quantization("scales", concat.scales),
        _dims(*concat.shapes),
    ]


@_words.register
def _split(split: Split) -> list[str]:
    parts = _dims(*(spec.shape for spec in split.outputs.values()))
    return [*_type_and_tag(split.type, split.layout, len(split.shape)), f"--axis={split.axis}", parts]


@_words.register
def _reorder(reorder: Reorder) -> list[str]:
    return [
        *_sdt_and_ddt(reorder.src_type, reorder.dst_type),
        f"--stag={_tag(reorder.src_layout, len(reorder.shape))}",
        f"--dtag={_tag(reorder.dst_layout, len(reorder.shape))}",
        _quantization("scales", reorder.scales),
        _quantization("zero-points", reorder.zero_points),
        _post_ops(reorder.post_ops),
        _dims(reorder.shape),
    ]


def _contraction_direction(problem: Contraction) -> str:
    return "--dir=" + {FORWARD: "FWD_I", BACKWARD_DATA: "BWD_D", BACKWARD_WEIGHTS: "BWD_W"}[problem.direction]


def _contraction(problem: Contraction, grouped: bool = False) -> list[str]:
    rank = len(problem.shapes["weights"])
    weights_tag = _grouped_tag(problem.weights_layout, rank) if grouped else _tag(problem.weights_layout, rank)
    per_oc = 1 << rank - 1 if isinstance(problem, Matmul) else 1
    converts_weights = problem.weights_type in ("s8", "u8") and not problem.is_integer
    return [
        _option("dt", _alike(problem.src_type, problem.weights_type, problem.dst_type), "f32"),
        _option("bia-dt", problem.bias_type, None),
        _option("stag", _tag(problem.src_layout, rank), ANY),
        _option("wtag", weights_tag, ANY),
        _option("dtag", _tag(problem.dst_layout, len(problem.shapes["dst"])), ANY),
        _quantization("scales", problem.scales, per_oc, grouped),
        _quantization("zero-points", problem.zero_points, per_oc, grouped),
        _post_ops(problem.post_ops),
        _option("attr-acc-mode", problem.accumulation, "strict"),
        _option("attr-fpmath", problem.fpmath + (":true" if converts_weights else ""), "strict"),
    ]


def _normalization(norm: BatchNorm | LayerNorm, types: str) -> list[str]:
    forward = "FWD_D" if norm.training else "FWD_I"
    return [
        "--dir=" + {FORWARD: forward, BACKWARD_DATA: "BWD_D", BACKWARD_WEIGHTS: "BWD_DW"}[norm.direction],
        *_type_and_tag(types, norm.layout, len(norm.shape)),
        _option("flags", "".join(letter for letter, flag in NORM_FLAGS.items() if getattr(norm, flag, False)), ""),
    ]


def _post_ops(post_ops: Iterable[PostOp]) -> str:
    return _option("attr-post-ops", "+".join(map(_post_op, post_ops)), "")


def _post_op(post_op: PostOp) -> str:
    if isinstance(post_op, Binary):
        tag = "" if post_op.layout == ANY else f":{post_op.layout}"
        return f"{post_op.algorithm}:{post_op.dtype}:{post_op.mask}{tag}"
    if isinstance(post_op, Activation):
        fields, defaults = list(astuple(post_op)), [None, 0, 0, 1]
    else:
        fields, defaults = ["sum", *astuple(post_op)], [None, 1, 0, None]
    while fields[-1] == defaults[len(fields) - 1]:
        fields.pop()
    return ":".join(field if isinstance(field, str) else _number(field) for field in fields)


def _quantization(kind: str, entries: Iterable[Quantization], weights_per_oc: int = 0, grouped: bool = False) -> str:
    spelled = []
    for entry in entries:
        policy = str(entry.mask or "common")
        if entry.tensor == "weights" and entry.mask == weights_per_oc:
            policy = "per_oc"
        elif entry.tensor == "weights" and entry.mask and grouped:
            policy = str(entry.mask << 1 | entry.mask & 1)
        fields = [entry.tensor.replace("weights", "wei").replace("src_", "msrc"), policy]
        if entry.value is not None:
            fields.append(_number(entry.value))
        if entry.groups or entry.dtype not in ("f32", "s32"):
            fields.append(str(entry.dtype))
        if entry.groups:
            fields.append(_dims(entry.groups))
        spelled.append(":".join(fields))
    return _option(f"attr-{kind}", "+".join(spelled), "")


def _window(window: Window) -> str:
    axes = list(
        zip(window.input, window.output, window.kernel, window.stride, window.dilation, window.padding, strict=True)
    )
    # benchdnn copies the outermost axis to those that are left out.
    written = axes[:1] if len(set(axes)) == 1 else axes
    return "_".join(
        f"i{x}{size}o{x}{output}k{x}{kernel}"
        + (f"s{x}{stride}" if stride > 1 else "")
        + (f"d{x}{dilation - 1}" if dilation > 1 else "")
        + f"p{x}{padding}"
        for x, (size, output, kernel, stride, dilation, padding) in zip("dhw"[-len(axes) :], written, strict=False)
    )


def _activation_keys(shape: tuple[int, ...]) -> str:
    keys = ("mb", "ic", *("id", "ih", "iw")[5 - len(shape) :])
    return "".join(f"{key}{size}" for key, size in zip(keys, shape, strict=True))


def _tag(layout: str, rank: int) -> str:
    if layout == ANY or rank < 2:
        return layout
    return next((usual for usual in (PLAIN, *CHANNEL_LAYOUTS) if parse_layout(usual, rank).tag == layout), layout)


def _grouped_tag(layout: str, rank: int) -> str:
    """benchdnn gives grouped weights a group axis, which lies just outside their output channels."""
    if _tag(layout, rank) in (ANY, PLAIN):
        return _tag(layout, rank)
    order = [axis + 1 for axis in parse_layout(layout, rank).order]
    order.insert(order.index(1), 0)
    return Layout(tuple(order)).tag


def _type_and_tag(types: str, layout: str, rank: int) -> list[str]:
    return [_option("dt", types, "f32"), _option("tag", _tag(layout, rank), PLAIN)]


def _sdt_and_ddt(src_type: str, dst_type: str) -> list[str]:
    return [_option("sdt", src_type, "f32"), _option("ddt", dst_type, "f32")]


def _alike(*values: str) -> str:
    return values[0] if len(set(values)) == 1 else ":".join(values)


def _dims(*shapes: tuple[int, ...]) -> str:
    return ":".join("x".join(map(str, shape)) for shape in shapes)


def _number(value: float) -> str:
    # A plus sign in an exponent would read as the start of another attribute.
    return repr(value).removesuffix(".0").replace("e+", "e")


def _option(name: str, value: object, default: object) -> str:
    return "" if value == default else f"--{name}={value}"
