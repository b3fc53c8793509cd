"""Turns a verbose line into a problem: its head once, into a template, and then each line's sizes."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.layouts import is_layout
from tunery.primitives.problem import Problem
from tunery.readers.benchdnn import options as benchdnn
from tunery.readers.benchdnn.settings import Settings
from tunery.readers.decodings import Decoded
from tunery.readers.verbose import options, sizes
from tunery.readers.verbose.attributes import attribute_options
from tunery.readers.verbose.descriptors import descriptors
from tunery.readers.verbose.record import Head
from tunery.readers.verbose.template import Template


@dataclass(frozen=True)
class Kind:
    """How the lines of one of oneDNN's primitives become those of a benchdnn driver."""

    op: str
    options: Callable[[Template], dict[str, str]]
    shape: Callable[[Template, str], str] = sizes.dims
    has_direction: bool = True


KINDS = {
    "convolution": Kind("conv", options.layer, sizes.window),
    "deconvolution": Kind("deconv", options.layer, sizes.window),
    "inner_product": Kind("ip", options.layer, sizes.inner_product),
    **dict.fromkeys(("matmul", "gemm_api"), Kind("matmul", options.matmul, sizes.matmul, has_direction=False)),
    "eltwise": Kind("eltwise", options.eltwise),
    **dict.fromkeys(("softmax", "softmax_v2", "logsoftmax"), Kind("softmax", options.softmax)),
    **dict.fromkeys(("pooling", "pooling_v2"), Kind("pool", options.pool, sizes.window)),
    "batch_normalization": Kind("bnorm", options.batch_norm, sizes.with_epsilon),
    **dict.fromkeys(("layer_normalization", "layer_normalization_v2"), Kind("lnorm", options.layer_norm)),
    "group_normalization": Kind("gnorm", options.group_norm, sizes.with_epsilon),
    "lrn": Kind("lrn", options.lrn, sizes.lrn),
    "concat": Kind("concat", options.concat, sizes.sources, has_direction=False),
    "reorder": Kind("reorder", options.sources_and_dst, has_direction=False),
    "binary": Kind("binary", options.binary, sizes.sources, has_direction=False),
    "reduction": Kind("reduction", options.reduction, has_direction=False),
}
_DIRECTIONS = {
    "forward_training": "FWD_D",
    "forward_inference": "FWD_I",
    "backward_data": "BWD_D",
    "backward_weights": "BWD_W",
    "backward": "BWD_DW",
}


def translate(head: Head) -> Template:
    auxiliary = dict(word.partition(":")[::2] for word in head.auxiliary.split())
    kind, template = KINDS[head.kind], Template(head, descriptors(head.descriptors), auxiliary)
    template.options |= attribute_options(head.attributes, template.assumed)
    if kind.has_direction:
        if head.propagation not in _DIRECTIONS:
            raise InvalidProblem(f"unknown propagation kind {head.propagation!r}")
        template.options["dir"] = _DIRECTIONS[head.propagation]
    if not template.source.type:
        _assume_types(template)
    template.options |= kind.options(template)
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


def decode(template: Template, logged_sizes: str) -> Decoded:
    kind = KINDS[template.head.kind]
    line = replace(template, options=dict(template.options), assumed=list(template.assumed))
    problem = benchdnn.build(kind.op, kind.shape(line, logged_sizes.strip()), Settings(line.options, line.assumed))
    result = next(iter(problem.outputs.values()))
    for tensor in template.followers:
        if tensor.type != result.type or not is_layout(tensor.layout, result.layout, result.shape):
            raise Unsupported(f"{problem.op} whose {tensor.name} has another type or layout than src is not supported")
    return Decoded(problem, (*line.assumed, *_values_left_out(problem)))


def _values_left_out(problem: Problem) -> list[str]:
    names = [
        name
        for name, spec in problem.inputs.items()
        if name.endswith(("_scales", "_zero_points")) and spec.default is None
    ]
    return [f"{', '.join(names)} given at run time"] if names else []
