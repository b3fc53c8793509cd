"""For each of benchdnn's drivers, its options and how a shape under them becomes a problem."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from tunery.primitives import checks
from tunery.primitives.attributes import Activation
from tunery.primitives.contraction import ACCUMULATION_MODES, FPMATH_MODES
from tunery.primitives.conv import Conv, Deconv
from tunery.primitives.eltwise import Eltwise, Softmax
from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.layouts import ANY, PLAIN
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.movement import Concat, Reorder, Split
from tunery.primitives.norm import LRN, BatchNorm, LayerNorm
from tunery.primitives.pool import Pool
from tunery.primitives.problem import BACKWARD_DATA, BACKWARD_WEIGHTS, FORWARD, Problem
from tunery.primitives.spelling import BENCHDNN_EPSILON, BENCHDNN_LRN_ALPHA, POOL_ALGORITHM_NAMES
from tunery.readers import values
from tunery.readers.benchdnn import attention, attributes, binary, group_norm, reduction, shapes, weights
from tunery.readers.benchdnn.attributes import Axes
from tunery.readers.benchdnn.fields import ACTIVATION_KEYS, FORWARD_ONLY, normalization, require_layout
from tunery.readers.benchdnn.settings import Settings, layout_tag

_DATA_DIRECTIONS = FORWARD_ONLY | {"BWD_D": BACKWARD_DATA, "BWD_DW": BACKWARD_DATA}
_NORM_DIRECTIONS = _DATA_DIRECTIONS | {"BWD_DW": BACKWARD_WEIGHTS}
_CONTRACTION_DIRECTIONS = {"FWD_B": FORWARD, **FORWARD_ONLY, "BWD_D": BACKWARD_DATA}
_CONTRACTION_DIRECTIONS |= {"BWD_W": BACKWARD_WEIGHTS, "BWD_WB": BACKWARD_WEIGHTS}
_CONV_ALGORITHMS = {
    prefix + name: "direct" if name == "direct" else "auto"
    for prefix in ("", "convolution_", "deconvolution_")
    for name in ("auto", "direct", "wino")
}


def _conv(kind: type[Conv], text: str, settings: Settings) -> Conv:
    sizes = shapes.keyed(text, ("g", "mb", "ic", "oc", *shapes.WINDOW_KEYS), ("ic", "oc"))
    window = shapes.window(sizes, kind.transposed)
    groups, ic, oc = (checks.integer(key, sizes.get(key, 1)) for key in ("g", "ic", "oc"))
    weights_shape = (max(oc, groups), ic // groups, *window["kernel"])
    axes = Axes(len(weights_shape))
    # A log shows a group axis of size one in the weights' tag alone.
    if groups > 1 or len(weights.outer_letters(settings.text("wtag"))) > axes.rank:
        axes = replace(axes, weights_mask=lambda mask: weights.ungrouped_mask(mask, groups, oc))
    fields = _contraction(settings, axes) | _direction_and_bias(kind.op, settings)
    fields["weights_layout"] = weights.ungrouped_layout(
        fields["weights_layout"], groups, weights_shape, settings.assumed
    )
    algorithm = settings.named("alg", _CONV_ALGORITHMS)
    return kind(
        batch=settings.batch(sizes),
        in_channels=ic,
        out_channels=oc,
        groups=groups,
        algorithm=algorithm,
        **window,
        **fields,
    )


def _inner_product(text: str, settings: Settings) -> InnerProduct:
    sizes = shapes.keyed(text, (*ACTIVATION_KEYS, "oc"), ("ic", "oc"))
    spatial = shapes.spatial(sizes)
    fields = _contraction(settings, Axes(2)) | _direction_and_bias("ip", settings)
    return InnerProduct(
        batch=settings.batch(sizes), in_channels=sizes["ic"], out_channels=sizes["oc"], input=spatial, **fields
    )


def _matmul(text: str, settings: Settings) -> Matmul:
    src, wei, *dst = shapes.dims(text, (2, 3))
    matmul = Matmul(
        src_shape=src,
        weights_shape=wei,
        bias_type=settings.bias_type(),
        bias_mask=settings.integer("bia-mask", 2),
        **_contraction(settings, Axes(max(len(src), len(wei)), is_matmul=True)),
    )
    if dst and dst[0] != matmul.dst_shape:
        raise InvalidProblem(f"the product of {text} has the shape {matmul.dst_shape}, not {dst[0]}")
    return matmul


def _contraction(settings: Settings, axes: Axes) -> dict[str, Any]:
    # `:true` lets integer weights be converted, which tunery always does under a floating-point source.
    fpmath = settings.text("attr-fpmath", "strict").lower().removesuffix(":true").removesuffix(":false")
    return {
        **dict(zip(("src_type", "weights_type", "dst_type"), settings.types(3), strict=True)),
        "src_layout": settings.tag("stag", ANY),
        "weights_layout": settings.tag("wtag", ANY),
        "dst_layout": settings.tag("dtag", ANY),
        "post_ops": attributes.post_ops(settings, axes),
        "scales": attributes.scales(settings, axes),
        "zero_points": attributes.zero_points(settings, axes),
        "accumulation": settings.named("attr-acc-mode", {mode: mode for mode in ACCUMULATION_MODES}),
        "fpmath": values.named("--attr-fpmath", fpmath, {mode: mode for mode in FPMATH_MODES} | {"f32": "strict"}),
        "src_quantization_group": settings.integer("src-dyn-quant-group-size", 0),
    }


def _direction_and_bias(op: str, settings: Settings) -> dict[str, Any]:
    direction, bias_type = settings.direction(op, _CONTRACTION_DIRECTIONS), settings.bias_type()
    if (word := settings.text("dir", "FWD_B").upper()) in ("FWD_B", "BWD_WB"):
        if bias_type not in (None, "f32"):
            settings.assumed.append(f"an f32 bias, which --dir={word} forces; FWD_I and BWD_W heed --bia-dt")
        bias_type = "f32"
    return {"direction": direction, "bias_type": bias_type}


def _eltwise(text: str, settings: Settings) -> Eltwise:
    (shape,) = shapes.dims(text)
    parameters = settings.text("alg", "relu"), settings.real("alpha", 0), settings.real("beta", 0)
    algorithm, alpha, beta, from_dst = attributes.activation(*parameters)
    return Eltwise(
        direction=settings.direction("eltwise", _DATA_DIRECTIONS),
        shape=_with_batch(shape, settings),
        algorithm=algorithm,
        alpha=alpha,
        beta=beta,
        from_dst=from_dst,
        type=settings.types(1)[0],
        layout=settings.tag("tag", PLAIN),
        post_ops=attributes.post_ops(settings, Axes(len(shape))),
    )


def _softmax(text: str, settings: Settings) -> Softmax:
    (shape,) = shapes.dims(text)
    _require_gpu_for_gradient("softmax", settings)
    if (algorithm := settings.text("alg").lower()).endswith("inf_as_zero"):
        raise Unsupported(f"{algorithm} is not supported")
    softmax = Softmax(
        direction=settings.direction("softmax", _DATA_DIRECTIONS),
        shape=_with_batch(shape, settings),
        axis=settings.integer("axis", 1),
        log=settings.named(
            "alg", {"SOFTMAX": False, "LOGSOFTMAX": True, "softmax_accurate": False, "softmax_log": True}
        ),
        src_type=settings.type("sdt"),
        dst_type=settings.type("ddt"),
        layout=settings.tag("stag", settings.tag("tag", PLAIN)),
    )
    require_layout(softmax, "dst", settings.tag("dtag", ANY))
    return softmax


def _pool(text: str, settings: Settings) -> Pool:
    sizes = shapes.keyed(text, ("mb", "ic", *shapes.WINDOW_KEYS))
    _require_gpu_for_gradient("pool", settings)
    names = {short: name for name, short in POOL_ALGORITHM_NAMES.items()}
    src_type, dst_type = settings.types(2)
    return Pool(
        direction=settings.direction("pool", _DATA_DIRECTIONS),
        batch=settings.batch(sizes),
        channels=sizes["ic"],
        algorithm=settings.named("alg", names | {f"pooling_{name}": name for name in POOL_ALGORITHM_NAMES}),
        src_type=src_type,
        dst_type=dst_type,
        layout=settings.tag("tag", PLAIN),
        **shapes.window(sizes),
    )


def _batch_norm(text: str, settings: Settings) -> BatchNorm:
    sizes = shapes.keyed(text, (*ACTIVATION_KEYS, "eps"))
    fields = normalization("bnorm", settings, _NORM_DIRECTIONS, "GCHR")
    if post_ops := attributes.post_ops(settings, Axes(2)):
        if post_ops != (Activation("relu"),):
            raise Unsupported("bnorm takes no post-op but a plain relu")
        fields["relu"] = True
    return BatchNorm(
        shape=(settings.batch(sizes), sizes["ic"], *shapes.spatial(sizes)),
        epsilon=sizes.get("eps", BENCHDNN_EPSILON),
        type=settings.types(1)[0],
        layout=settings.tag("tag", PLAIN),
        **fields,
    )


def _layer_norm(text: str, settings: Settings) -> LayerNorm:
    (shape,) = shapes.dims(text)
    src_type, dst_type = settings.types(2)
    _require_gpu_for_gradient("lnorm", settings)
    src_tag, _, dst_tag = settings.text("tag", PLAIN).partition(":")
    norm = LayerNorm(
        shape=shape,
        epsilon=settings.real("eps", BENCHDNN_EPSILON),
        src_type=src_type,
        dst_type=dst_type,
        layout=layout_tag(src_tag, PLAIN),
        **normalization("lnorm", settings, _NORM_DIRECTIONS, "GCHM"),
    )
    if (norm.scale or norm.shift) and settings.text("ss-dt", "f32").lower() != "f32":
        raise Unsupported("lnorm with a scale or shift in another type than f32 is not supported")
    require_layout(norm, "dst" if norm.direction == FORWARD else "diff_dst", layout_tag(dst_tag or ANY, ANY))
    require_layout(norm, "variance", settings.tag("stat-tag", ANY))
    return norm


def _lrn(text: str, settings: Settings) -> LRN:
    sizes = shapes.keyed(text, (*ACTIVATION_KEYS, "ls", "alpha", "beta", "k"))
    kinds = {"ACROSS": False, "WITHIN": True, "lrn_across_channels": False, "lrn_within_channel": True}
    return LRN(
        direction=settings.direction("lrn", _DATA_DIRECTIONS),
        shape=(settings.batch(sizes), sizes["ic"], *shapes.spatial(sizes)),
        size=sizes.get("ls", 5),
        alpha=sizes.get("alpha", BENCHDNN_LRN_ALPHA),
        beta=sizes.get("beta", 0.75),
        k=sizes.get("k", 1.0),
        within=settings.named("alg", kinds),
        type=settings.types(1)[0],
        layout=settings.tag("tag", PLAIN),
    )


def _concat(text: str, settings: Settings) -> Concat:
    sources = shapes.dims(text, None)
    return Concat(
        shapes=tuple(sources),
        axis=settings.integer("axis", 1),
        src_type=settings.type("sdt"),
        dst_type=settings.type("ddt"),
        src_layouts=tuple(layout_tag(tag, PLAIN) for tag in settings.text("stag", PLAIN).split(":")),
        dst_layout=settings.tag("dtag", ANY),
        scales=attributes.scales(settings, Axes(len(sources[0]))),
    )


def _split(text: str, settings: Settings) -> Split:
    parts = shapes.dims(text, None)
    axis = checks.axis(settings.integer("axis", 1), len(parts[0]))
    if len({(len(part), part[:axis], part[axis + 1 :]) for part in parts}) > 1:
        raise InvalidProblem(f"the parts of split may differ only along axis {axis}")
    sizes = tuple(part[axis] for part in parts)
    shape = (*parts[0][:axis], sum(sizes), *parts[0][axis + 1 :])
    return Split(shape=shape, sizes=sizes, axis=axis, type=settings.types(1)[0], layout=settings.tag("tag", PLAIN))


def _reorder(text: str, settings: Settings) -> Reorder:
    (shape,) = shapes.dims(text)
    axes = Axes(len(shape))
    return Reorder(
        shape=shape,
        src_type=settings.type("sdt"),
        dst_type=settings.type("ddt"),
        src_layout=weights.lettered(settings.tag("stag", PLAIN)),
        dst_layout=weights.lettered(settings.tag("dtag", PLAIN)),
        post_ops=attributes.post_ops(settings, axes),
        scales=attributes.scales(settings, axes, output_scale_of="src"),
        zero_points=attributes.zero_points(settings, axes),
    )


def _require_gpu_for_gradient(op: str, settings: Settings) -> None:
    """No CPU has a solver, so in a CPU's log or batch file it is skipped and does not fail the job."""
    word = settings.text("dir").upper()
    if word in ("BWD_D", "BWD_DW") and settings.text("engine") != "gpu":
        raise Unsupported(f"{op} in the direction {word} is not supported on a CPU; for a GPU, add --engine=gpu")


def _with_batch(shape: tuple[int, ...], settings: Settings) -> tuple[int, ...]:
    return (settings.integer("mb", 0) or shape[0], *shape[1:])


@dataclass(frozen=True)
class Driver:
    build: Callable[[str, Settings], Problem]
    options: str  # those that `build` reads, between blanks


_QUANTIZED = "attr-post-ops attr-scales attr-oscale attr-zero-points"
_CONTRACTION = f"dt cfg bia-dt stag wtag dtag {_QUANTIZED} attr-acc-mode attr-fpmath"

DRIVERS = {
    "conv": Driver(functools.partial(_conv, Conv), f"dir mb alg {_CONTRACTION}"),
    "deconv": Driver(functools.partial(_conv, Deconv), f"dir mb alg {_CONTRACTION}"),
    "ip": Driver(_inner_product, f"dir mb src-dyn-quant-group-size {_CONTRACTION}"),
    "matmul": Driver(_matmul, f"bia-mask src-dyn-quant-group-size {_CONTRACTION}"),
    "eltwise": Driver(_eltwise, "dir mb dt tag alg alpha beta attr-post-ops"),
    "softmax": Driver(_softmax, "dir mb dt sdt ddt tag stag dtag alg axis"),
    "pool": Driver(_pool, "dir mb dt cfg tag alg"),
    "bnorm": Driver(_batch_norm, "dir mb dt tag flags attr-post-ops"),
    "lnorm": Driver(_layer_norm, "dir dt tag stat-tag ss-dt flags eps"),
    "lrn": Driver(_lrn, "dir mb dt tag alg"),
    "concat": Driver(_concat, "dt sdt ddt stag dtag axis attr-scales"),
    "split": Driver(_split, "dt tag axis"),
    "reorder": Driver(_reorder, f"dt sdt ddt stag dtag {_QUANTIZED}"),
    "binary": Driver(binary.binary, "dt sdt ddt stag dtag alg attr-post-ops attr-scales"),
    "reduction": Driver(reduction.reduction, "dt sdt ddt stag dtag alg p eps attr-post-ops"),
    "gnorm": Driver(group_norm.group_norm, "dir mb dt tag flags attr-post-ops"),
    "attention": Driver(attention.attention, "dt tag mask-dt causal scale hidden"),
    "rotary": Driver(attention.rotary, "dt stag dtag"),
}
