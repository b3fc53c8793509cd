"""Translates the head of a verbose line into benchdnn's options, so that one code builds problems for both."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.layouts import ANY, CHANNEL_LAYOUTS, parse_layout
from tunery.readers.verbose.attributes import HARDSWISH_ALPHA, HARDSWISH_BETA, HARDSWISH_NOTE, attribute_options
from tunery.readers.verbose.descriptors import Descriptor, descriptors
from tunery.readers.verbose.record import Head

OPS = {
    "convolution": "conv",
    "deconvolution": "deconv",
    "inner_product": "ip",
    "matmul": "matmul",
    "gemm_api": "matmul",
    "eltwise": "eltwise",
    "softmax": "softmax",
    "softmax_v2": "softmax",
    "logsoftmax": "softmax",
    "pooling": "pool",
    "pooling_v2": "pool",
    "batch_normalization": "bnorm",
    "layer_normalization": "lnorm",
    "layer_normalization_v2": "lnorm",
    "lrn": "lrn",
    "concat": "concat",
    "reorder": "reorder",
}
_DIRECTIONS = {
    "forward_training": "FWD_D",
    "forward_inference": "FWD_I",
    "backward_data": "BWD_D",
    "backward_weights": "BWD_W",
    "backward": "BWD_DW",
}
# What frameworks use, for the values that no line shows.
EPSILON, LRN_ALPHA = "1e-5", "1e-4"


@dataclass
class Template:
    """A problem less its sizes. `followers` are tensors that tunery gives the type and layout of another."""

    op: str
    head: Head
    tensors: list[Descriptor]
    auxiliary: dict[str, str]
    options: dict[str, str] = field(default_factory=dict)
    assumed: list[str] = field(default_factory=list)
    followers: list[Descriptor] = field(default_factory=list)

    def find(self, *names: str) -> Descriptor | None:
        return next((tensor for name in names for tensor in self.tensors if tensor.name == name), None)

    def tensor(self, *names: str) -> Descriptor:
        if found := self.find(*names):
            return found
        raise InvalidProblem(f"the line describes no {names[0]} tensor")

    @property
    def source(self) -> Descriptor:
        return self.tensor("src", "data", "dst", "diff_src")

    def given(self, key: str, default: str) -> str:
        if key not in self.auxiliary:
            self.assumed.append(f"{key} {default}")
        return self.auxiliary.get(key, default)


def translate(head: Head) -> Template:
    auxiliary = dict(word.partition(":")[::2] for word in head.auxiliary.split())
    template = Template(OPS[head.kind], head, descriptors(head.descriptors), auxiliary)
    template.options |= attribute_options(head.attributes, template.assumed)
    if template.op not in ("matmul", "concat", "reorder"):
        if head.propagation not in _DIRECTIONS:
            raise InvalidProblem(f"unknown propagation kind {head.propagation!r}")
        template.options["dir"] = _DIRECTIONS[head.propagation]
    if not template.source.type:
        _assume_types(template)
    template.options |= _TRANSLATORS[template.op](template)
    return template


def _assume_types(template: Template) -> None:
    """0.x shows no types, though the name of an implementation may give them away."""
    name, weights = template.head.implementation, template.find("wei")
    data = "bf16" if "bf16" in name else "u8" if re.search(r"int8|jit_int|igemm|[su]8s8", name) else "f32"
    types = {"wei": "s8" if data == "u8" else data, "bia": "f32"}
    types |= {"src": "s8"} if weights and weights.tag.endswith("s8s8") else {}
    template.tensors = [tensor._replace(type=types.get(tensor.name, data)) for tensor in template.tensors]
    template.assumed.append(f"{data} data")
    if weights and template.head.propagation.startswith("forward"):
        template.assumed.append("no post-ops")


def _contraction(template: Template) -> dict[str, str]:
    src, weights, dst = (template.tensor(name, f"diff_{name}") for name in ("src", "wei", "dst"))
    bias = template.find("bia", "diff_bia")
    # Before lines marked a free choice, blocks were the only sign of one; no framework keeps weights so.
    packed = weights.chosen or weights.is_blocked or "format" in weights.obstacle.replace("sparse format", "")
    options = {
        "dt": f"{src.type}:{weights.type}:{dst.type}",
        "bia-dt": bias.type if bias else "",
        "stag": _activation_layout(template, src),
        "wtag": ANY if packed else weights.layout,
        "dtag": _activation_layout(template, dst),
    }
    if template.op == "matmul":
        if template.head.kind == "gemm_api" and template.auxiliary:
            raise Unsupported(f"a GEMM with {template.head.auxiliary} is not supported")
        if bias and not bias.mask:
            template.assumed.append("a bias for each column")
        options["bia-mask"] = bias.mask if bias and bias.mask else str(1 << dst.rank >> 1)
    return options


def _activation_layout(template: Template, tensor: Descriptor) -> str:
    """The logged layout, which the neighbouring layers use, unless oneDNN chose one that tunery lacks."""
    if tensor.chosen and tensor.is_blocked:
        layout = parse_layout(tensor.layout, tensor.rank)
        if template.op == "matmul" or all(layout != parse_layout(usual, tensor.rank) for usual in CHANNEL_LAYOUTS):
            template.assumed.append(f"any layout for {tensor.name}, where oneDNN chose {tensor.tag}")
            return ANY
    return tensor.layout


def _streaming(template: Template, *, dst_may_differ: bool = False) -> dict[str, str]:
    """The type and layout of an op that takes its producer's."""
    source = template.source
    dst = template.find("dst") or source
    template.followers = [t for t in template.tensors if t.name in ("dst", "diff", "diff_src", "diff_dst")]
    return {"dt": f"{source.type}:{dst.type}" if dst_may_differ else source.type, "tag": source.layout}


def _eltwise(template: Template) -> dict[str, str]:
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
    return _streaming(template) | {"alg": algorithm, "alpha": alpha, "beta": beta}


def _softmax(template: Template) -> dict[str, str]:
    options = _streaming(template, dst_may_differ=True)
    options["sdt"], options["ddt"] = options.pop("dt").split(":")
    algorithm = template.auxiliary.get("alg", "softmax_log" if template.head.kind == "logsoftmax" else "softmax")
    if algorithm not in ("softmax", "softmax_accurate", "softmax_log", "logsoftmax"):
        raise Unsupported(f"{algorithm} is not supported")
    return options | {"alg": algorithm, "axis": template.given("axis", "1")}


def _pool(template: Template) -> dict[str, str]:
    algorithm = template.given("alg", "pooling_max")
    algorithm = "pooling_avg_exclude_padding" if algorithm == "pooling_avg" else algorithm
    return _streaming(template, dst_may_differ=True) | {"alg": algorithm}


def _normalization(template: Template) -> dict[str, str]:
    flags = template.auxiliary.get("flags", "")
    if re.fullmatch(r"[0-7]", flags):
        flags = "".join(letters for bit, letters in enumerate(("G", "S", "R")) if int(flags) >> bit & 1)
    template.assumed.append(f"epsilon {EPSILON}")
    if template.op == "bnorm":
        return _streaming(template) | {"flags": flags}
    statistics, scale = template.find("stats"), template.find("scale", "shift")
    options = {"flags": flags, "eps": EPSILON, "ss-dt": scale.type if scale else ""}
    return _streaming(template, dst_may_differ=True) | options | {"stat-tag": statistics.layout if statistics else ""}


def _lrn(template: Template) -> dict[str, str]:
    template.assumed.append(f"alpha {LRN_ALPHA} and k 1")
    return _streaming(template) | {"alg": template.given("alg", "lrn_across_channels")}


def _movement(template: Template) -> dict[str, str]:
    sources, dst = [tensor for tensor in template.tensors if tensor.name == "src"], template.tensor("dst")
    if len({source.type for source in sources}) != 1:
        raise Unsupported(f"{template.op} of sources with different types is not supported")
    options = {"sdt": sources[0].type, "ddt": dst.type, "stag": ":".join(s.layout for s in sources), "dtag": dst.layout}
    if template.op == "concat":
        if "axis" not in template.auxiliary:
            raise Unsupported("the line shows neither the axis nor the sizes of the parts")
        options["axis"] = template.auxiliary["axis"]
    return options


_TRANSLATORS: dict[str, Callable[[Template], dict[str, str]]] = {
    **dict.fromkeys(("conv", "deconv", "ip", "matmul"), _contraction),
    **dict.fromkeys(("bnorm", "lnorm"), _normalization),
    **dict.fromkeys(("concat", "reorder"), _movement),
    "eltwise": _eltwise,
    "softmax": _softmax,
    "pool": _pool,
    "lrn": _lrn,
}
