"""The problem of each ONNX operator that has a kernel, in the layouts that the PyTorch backend would choose."""

import math
from collections.abc import Callable
from typing import Any

from tunery.primitives.attributes import Activation
from tunery.primitives.conv import Conv, Deconv
from tunery.primitives.eltwise import Softmax
from tunery.primitives.errors import Unsupported
from tunery.primitives.layouts import CHANNELS_LAST, PLAIN
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.movement import Concat
from tunery.primitives.norm import LRN, BatchNorm, LayerNorm
from tunery.primitives.pool import Pool
from tunery.primitives.problem import Problem
from tunery.readers.onnx.graph import Graph, Node, attributes, kind

_PLAIN_ACTIVATIONS = {
    "Relu": Activation("relu"),
    "Sigmoid": Activation("logistic"),
    "Tanh": Activation("tanh"),
    "HardSwish": Activation("hardswish", 1 / 6, 0.5),
}
_WITH_ALPHA = {"LeakyRelu": ("relu", 0.01), "Elu": ("elu", 1.0), "Swish": ("swish", 1.0)}


def activation(graph: Graph, node: Node) -> Activation | None:
    given = attributes(node)
    if kind(node) in _WITH_ALPHA:
        algorithm, default = _WITH_ALPHA[kind(node)]
        return Activation(algorithm, given.get("alpha", default))
    if kind(node) == "Gelu":
        return Activation("gelu_tanh" if given.get("approximate") == b"tanh" else "gelu_erf")
    if kind(node) == "Clip":
        given |= {
            bound: graph.value(name)[0] for bound, name in zip(("min", "max"), node.input[1:], strict=False) if name
        }
        if not {"min", "max"} <= given.keys():
            raise Unsupported("it lacks a bound")
        return Activation("clip", given["min"], given["max"])
    return _PLAIN_ACTIVATIONS.get(kind(node))


def image_layout(graph: Graph, name: str) -> str:
    return PLAIN if name in graph.inputs else CHANNELS_LAST


def _has(node: Node, position: int) -> bool:
    return len(node.input) > position and bool(node.input[position])


def _window(graph: Graph, node: Node, kernel: tuple[int, ...]) -> dict[str, Any]:
    """The trailing padding follows from the output's size, which covers `ceil_mode` and `output_padding`."""
    given, rank = attributes(node), len(kernel)
    sizes, outputs = graph.shape(node.input[0])[2:], graph.shape(node.output[0])[2:]
    stride, dilation = (tuple(given.get(name, (1,) * rank)) for name in ("strides", "dilations"))
    wide, narrow = (outputs, sizes) if kind(node) == "ConvTranspose" else (sizes, outputs)
    axes = zip(wide, narrow, kernel, stride, dilation, strict=True)
    totals = [(count - 1) * s + (k - 1) * d + 1 - size for size, count, k, s, d in axes]
    mode = given.get("auto_pad", b"NOTSET")
    if mode.startswith(b"SAME") or "output_shape" in given:
        begin = tuple((max(total, 0) + (mode != b"SAME_UPPER")) // 2 for total in totals)
    else:
        begin = tuple(given.get("pads", (0,) * rank)[:rank])
    end = tuple(total - pad for total, pad in zip(totals, begin, strict=True))
    return {
        "input": sizes,
        "kernel": kernel,
        "stride": stride,
        "dilation": dilation,
        "padding": begin,
        "padding_end": end,
    }


def _convolution(graph: Graph, node: Node) -> Problem:
    src = graph.shape(node.input[0])
    return (Conv if kind(node) == "Conv" else Deconv)(
        batch=src[0],
        in_channels=src[1],
        out_channels=graph.shape(node.output[0])[1],
        groups=attributes(node).get("group", 1),
        src_type=graph.type(node.input[0]),
        bias_type="f32" if _has(node, 2) else None,
        src_layout=image_layout(graph, node.input[0]),
        dst_layout=CHANNELS_LAST,
        **_window(graph, node, graph.shape(node.input[1])[2:]),
    )


def _product(graph: Graph, node: Node) -> Problem:
    given, (src, weights) = attributes(node), map(graph.shape, node.input[:2])
    if (given.get("alpha", 1), given.get("beta", 1), given.get("transA", 0)) != (1, 1, 0):
        raise Unsupported("Gemm with alpha, beta or transA is not supported")
    if given.get("transB"):
        weights = weights[::-1]
    if _has(node, 2) and graph.shape(node.input[2]) not in (weights[-1:], (1, weights[-1])):
        raise Unsupported("it adds more than a bias")
    common: dict[str, Any] = {"src_layout": PLAIN, "dst_layout": PLAIN, "src_type": graph.type(node.input[0])}
    common["bias_type"] = "f32" if _has(node, 2) else None
    if node.input[1] in graph.constants and len(weights) == 2:
        return InnerProduct(batch=math.prod(src[:-1]), in_channels=weights[0], out_channels=weights[1], **common)
    return Matmul(src_shape=src, weights_shape=weights, weights_layout="ba" if given.get("transB") else PLAIN, **common)


def _pool(graph: Graph, node: Node) -> Problem:
    given, src = attributes(node), graph.shape(node.input[0])
    if len(node.output) > 1 and graph.readers[node.output[1]]:
        raise Unsupported("its indices are used")
    if given.get("count_include_pad") and given.get("ceil_mode"):
        raise Unsupported("averages with ceil_mode that count the padding are not supported")
    if kind(node) == "ReduceMean":
        axes = graph.value(node.input[1]) if _has(node, 1) else given.get("axes", ())
        if len(src) < 4 or {axis % len(src) for axis in axes} != set(range(2, len(src))):
            raise Unsupported("only a mean over all spatial axes is supported")
    whole = {"input": src[2:], "kernel": src[2:]}
    average = "avg_include_padding" if given.get("count_include_pad") else "avg_exclude_padding"
    return Pool(
        batch=src[0],
        channels=src[1],
        algorithm="max" if "Max" in kind(node) else average,
        src_type=graph.type(node.input[0]),
        layout=image_layout(graph, node.input[0]),
        **_window(graph, node, tuple(given["kernel_shape"])) if "kernel_shape" in given else whole,
    )


def _image(graph: Graph, node: Node) -> dict[str, Any]:
    name = node.input[0]
    return {"shape": graph.shape(name), "type": graph.type(name), "layout": image_layout(graph, name)}


def _batch_norm(graph: Graph, node: Node) -> Problem:
    given = attributes(node)
    training, epsilon = bool(given.get("training_mode")), given.get("epsilon", 1e-5)
    flags: dict[str, Any] = {"training": training, "global_stats": not training, "scale": True, "shift": True}
    return BatchNorm(epsilon=epsilon, **flags, **_image(graph, node))


def _lrn(graph: Graph, node: Node) -> Problem:
    given = {"alpha": 1e-4, "beta": 0.75, "bias": 1.0} | attributes(node)
    return LRN(
        size=int(given["size"]), alpha=given["alpha"], beta=given["beta"], k=given["bias"], **_image(graph, node)
    )


def _layer_norm(graph: Graph, node: Node) -> Problem:
    given, shape = attributes(node), graph.shape(node.input[0])
    axis = given.get("axis", -1)
    return LayerNorm(
        shape=(*(shape[:axis] or (1,)), math.prod(shape[axis:])),
        scale=True,
        shift=_has(node, 2),
        rms=kind(node) == "RMSNormalization",
        epsilon=given.get("epsilon", 1e-5),
        src_type=graph.type(node.input[0]),
    )


def _softmax(graph: Graph, node: Node) -> Problem:
    shape, axis = graph.shape(node.input[0]), attributes(node).get("axis", -1 if graph.opset >= 13 else 1)
    if graph.opset < 13:  # it spanned all the axes from `axis` on
        shape, axis = (*shape[:axis], math.prod(shape[axis:])), -1
    return Softmax(shape=shape, axis=axis, log=kind(node) == "LogSoftmax", src_type=graph.type(node.input[0]))


def _concat(graph: Graph, node: Node) -> Problem:
    shapes = tuple(map(graph.shape, node.input))
    layout = CHANNELS_LAST if len(shapes[0]) >= 4 else PLAIN
    return Concat(
        shapes=shapes, axis=attributes(node)["axis"], src_type=graph.type(node.input[0]), src_layouts=(layout,)
    )


OPERATORS: dict[str, Callable[[Graph, Node], Problem]] = {
    **dict.fromkeys(("Conv", "ConvTranspose"), _convolution),
    **dict.fromkeys(("Gemm", "MatMul"), _product),
    **dict.fromkeys(("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool", "ReduceMean"), _pool),
    "BatchNormalization": _batch_norm,
    "LRN": _lrn,
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), _layer_norm),
    **dict.fromkeys(("Softmax", "LogSoftmax"), _softmax),
    "Concat": _concat,
}
