"""For each primitive, the options of its benchdnn driver that the head of a verbose line stands for."""

import re

from tunery.primitives.errors import Unsupported
from tunery.primitives.layouts import ANY, CHANNEL_LAYOUTS, parse_layout
from tunery.primitives.spelling import alike
from tunery.readers.verbose.attributes import HARDSWISH_ALPHA, HARDSWISH_BETA, HARDSWISH_NOTE
from tunery.readers.verbose.descriptors import Descriptor
from tunery.readers.verbose.template import EPSILON, LRN_ALPHA, Template, streaming

Options = dict[str, str]


def layer(template: Template, channel_layouts: tuple[str, ...] = CHANNEL_LAYOUTS) -> Options:
    src, weights, dst = (template.tensor(name, f"diff_{name}") for name in ("src", "wei", "dst"))
    bias = template.find("bia", "diff_bia")
    # Before lines marked a free choice, blocks were the only sign of one; no framework keeps weights so.
    packed = weights.chosen or weights.is_blocked or "format" in weights.obstacle.replace("sparse format", "")
    return {
        "dt": f"{src.type}:{weights.type}:{dst.type}",
        "bia-dt": bias.type if bias else "",
        "stag": _activation_layout(template, src, channel_layouts),
        "wtag": ANY if packed else weights.layout,
        "dtag": _activation_layout(template, dst, channel_layouts),
    }


def matmul(template: Template) -> Options:
    options, bias = layer(template, channel_layouts=()), template.find("bia")
    if template.head.kind == "gemm_api" and template.auxiliary:
        raise Unsupported(f"a GEMM with {template.head.auxiliary} is not supported")
    if bias and not bias.mask:
        template.assumed.append("a bias for each column")
    return options | {"bia-mask": bias.mask if bias and bias.mask else str(1 << template.tensor("dst").rank >> 1)}


def _activation_layout(template: Template, tensor: Descriptor, channel_layouts: tuple[str, ...]) -> str:
    """The logged layout, which the neighbouring layers use, unless oneDNN chose one that tunery lacks."""
    if tensor.chosen and tensor.is_blocked:
        layout = parse_layout(tensor.layout, tensor.rank)
        if all(layout != parse_layout(usual, tensor.rank) for usual in channel_layouts):
            template.assumed.append(f"any layout for {tensor.name}, where oneDNN chose {tensor.tag}")
            return ANY
    return tensor.layout


def eltwise(template: Template) -> Options:
    # 1.0 puts the parameters after the name.
    algorithm, *parameters = template.given("alg", "eltwise_relu").split(":")
    template.auxiliary |= dict(zip(("alpha", "beta"), parameters, strict=False))
    if "alpha" not in template.auxiliary and algorithm.endswith(("relu", "elu", "linear", "swish")):
        usual = {"eltwise_relu": "0", "eltwise_bounded_relu": "6"}.get(algorithm, "1")
        template.auxiliary["alpha"] = template.given("alpha", usual)
    alpha, beta = template.auxiliary.get("alpha", "0"), template.auxiliary.get("beta", "0")
    if (algorithm, alpha, beta) == ("eltwise_hardswish", "0", "0"):
        alpha, beta = HARDSWISH_ALPHA, HARDSWISH_BETA
        template.assumed.append(HARDSWISH_NOTE)
    return streaming(template) | {"alg": algorithm, "alpha": alpha, "beta": beta}


def softmax(template: Template) -> Options:
    options = streaming(template, dst_may_differ=True)
    options["sdt"], options["ddt"] = options.pop("dt").split(":")
    algorithm = template.auxiliary.get("alg", "softmax_log" if template.head.kind == "logsoftmax" else "softmax")
    if algorithm not in ("softmax", "softmax_accurate", "softmax_log", "logsoftmax"):
        raise Unsupported(f"{algorithm} is not supported")
    return options | {"alg": algorithm, "axis": template.given("axis", "1")}


def pool(template: Template) -> Options:
    algorithm = template.given("alg", "pooling_max")
    algorithm = "pooling_avg_exclude_padding" if algorithm == "pooling_avg" else algorithm
    return streaming(template, dst_may_differ=True) | {"alg": algorithm}


def _flags(template: Template) -> Options:
    flags = template.auxiliary.get("flags", "")
    if re.fullmatch(r"[0-7]", flags):
        flags = "".join(letters for bit, letters in enumerate(("G", "S", "R")) if int(flags) >> bit & 1)
    template.assumed.append(f"epsilon {EPSILON}")
    return {"flags": flags}


def batch_norm(template: Template) -> Options:
    return _flags(template) | streaming(template)


def group_norm(template: Template) -> Options:
    return _flags(template) | streaming(template, dst_may_differ=True)


def layer_norm(template: Template) -> Options:
    statistics, scale = template.find("stats"), template.find("scale", "shift")
    options = _flags(template) | {"eps": EPSILON, "ss-dt": scale.type if scale else ""}
    return streaming(template, dst_may_differ=True) | options | {"stat-tag": statistics.layout if statistics else ""}


def lrn(template: Template) -> Options:
    template.assumed.append(f"alpha {LRN_ALPHA} and k 1")
    return streaming(template) | {"alg": template.given("alg", "lrn_across_channels")}


def sources_and_dst(template: Template) -> Options:
    sources = [tensor for tensor in template.tensors if tensor.name == "src"] or [template.tensor("src")]
    dst = template.tensor("dst")
    return {
        "sdt": alike(*(source.type for source in sources)),
        "ddt": dst.type,
        "stag": ":".join(source.layout for source in sources),
        "dtag": dst.layout,
    }


def concat(template: Template) -> Options:
    options = sources_and_dst(template)
    if ":" in options["sdt"]:
        raise Unsupported("concat of sources with different types is not supported")
    if "axis" not in template.auxiliary:
        raise Unsupported("the line shows neither the axis nor the sizes of the parts")
    return options | {"axis": template.auxiliary["axis"]}


def binary(template: Template) -> Options:
    return sources_and_dst(template) | {"alg": template.given("alg", "binary_add")}


def reduction(template: Template) -> Options:
    norm = {name: template.auxiliary.get(name, "") for name in ("p", "eps")}
    return sources_and_dst(template) | {"alg": template.given("alg", "reduction_sum")} | norm
