"""The ATen operators that have a kernel. A rule adds layers and returns the last, or raises InvalidProblem first."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

from tunery.integrations.pytorch.aten import aten, operator_of
from tunery.integrations.pytorch.attention import attention
from tunery.integrations.pytorch.builder import Builder
from tunery.integrations.pytorch.fusion import ACTIVATIONS
from tunery.integrations.pytorch.layers import Constant, Layer, Sizes, shape_of
from tunery.primitives.conv import Conv, Deconv
from tunery.primitives.eltwise import Eltwise, Softmax
from tunery.primitives.errors import Unsupported
from tunery.primitives.layouts import CHANNELS_LAST, PLAIN, is_layout
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.norm import BatchNorm, LayerNorm
from tunery.primitives.pool import Pool

Given = dict[str, Any]


def _convolution(builder: Builder, node: Node, given: Given) -> Layer:
    src, groups = given["input"], given["groups"]
    dtype = builder.type_of(src, given["weight"], node)
    weights, bias = builder.constant(given["weight"]), builder.constant(given["bias"], torch.float32)
    rank = len(shape_of(src)) - 2
    begin = end = _per_axis(given["padding"], rank)
    if given["transposed"]:
        end = tuple(pad - extra for pad, extra in zip(begin, _per_axis(given["output_padding"], rank), strict=True))
        weights = Constant(lambda w: w.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1), (weights,))
    elif _pads_with_zeros(src, rank):
        pads = [*src.args[1], *[0] * 2 * rank][: 2 * rank]
        begin = tuple(pad + more for pad, more in zip(begin, pads[-2::-2], strict=True))
        end = tuple(pad + more for pad, more in zip(end, pads[::-2], strict=True))
        src = src.args[0]
    batch, channels, *extents = shape_of(src)
    problem = (Deconv if given["transposed"] else Conv)(
        batch=batch,
        in_channels=channels,
        out_channels=shape_of(node)[1],
        groups=groups,
        input=tuple(extents),
        kernel=shape_of(given["weight"])[2:],
        stride=_per_axis(given["stride"], rank),
        dilation=_per_axis(given["dilation"], rank),
        padding=begin,
        padding_end=end,
        src_type=dtype,
        bias_type="f32" if bias else None,
        src_layout=_image_layout(builder, src),
        dst_layout=CHANNELS_LAST,
    )
    return builder.add(node, problem, src=src, weights=weights, bias=bias)


def _pads_with_zeros(node: Node, rank: int) -> bool:
    if operator_of(node) != aten.constant_pad_nd:
        return False
    _, pads, *value = node.args
    return len(pads) <= 2 * rank and min(pads, default=0) >= 0 and not any(value)


def _per_axis(values: list[int], rank: int) -> Sizes:
    return tuple(values) * (rank if len(values) == 1 else 1)


def _image_layout(builder: Builder, node: Node) -> str:
    """Channels-last, unless the tensor is known to be plain. What PyTorch computes follows the layers before it."""
    known = node in builder.values or node.op == "placeholder"
    return PLAIN if known and is_layout(builder.layout(node), PLAIN, shape_of(node)) else CHANNELS_LAST


def _product(builder: Builder, node: Node, given: Given) -> Layer:
    *addend, src, weights = node.args[:3]
    dtype, columns = builder.type_of(src, weights, node), shape_of(node)[-1]
    if addend and ((given["alpha"], given["beta"]) != (1, 1) or shape_of(addend[0]) not in ((columns,), (1, columns))):
        raise Unsupported("it adds more than a bias")
    bias = builder.constant(addend[0], torch.float32) if addend else None
    common: Given = {"src_type": dtype, "bias_type": "f32" if bias else None, "dst_layout": PLAIN}
    if weights in builder.constants and len(shape_of(src)) == 2:
        rows, depth = shape_of(src)
        linear = InnerProduct(batch=rows, in_channels=depth, out_channels=columns, src_layout=PLAIN, **common)
        flat = bias and Constant(torch.flatten, (bias,))
        return builder.add(node, linear, src=src, weights=Constant(torch.t, (weights,)), bias=flat)
    layouts: Given = {"src_layout": builder.layout(src), "weights_layout": builder.layout(weights)}
    matmul = Matmul(src_shape=shape_of(src), weights_shape=shape_of(weights), **layouts, **common)
    return builder.add(node, matmul, src=src, weights=weights, bias=bias)


def _pool(builder: Builder, node: Node, given: Given) -> Layer:
    src = given["self"]
    rank = 3 if operator_of(node) in (aten.max_pool3d_with_indices, aten.avg_pool3d) else 2
    if len(shape_of(src)) != rank + 2:
        raise Unsupported("it has no batch axis")
    if "count_include_pad" in given and (given["ceil_mode"] or given["divisor_override"]):
        raise Unsupported("averages with ceil_mode or divisor_override are not supported")
    given = {"dilation": [1], **given, "stride": given["stride"] or given["kernel_size"]}
    kernel, stride, padding, dilation = (
        _per_axis(given[name], rank) for name in ("kernel_size", "stride", "padding", "dilation")
    )
    axes = zip(shape_of(builder.result(node))[2:], shape_of(src)[2:], kernel, stride, padding, dilation, strict=True)
    end = tuple((out - 1) * s + (k - 1) * d + 1 - size - pad for out, size, k, s, pad, d in axes)
    algorithm = {None: "max", True: "avg_include_padding", False: "avg_exclude_padding"}[given.get("count_include_pad")]
    window = {"kernel": kernel, "stride": stride, "dilation": dilation, "padding": padding, "padding_end": end}
    return _add_pool(builder, node, algorithm, window)


def _mean(builder: Builder, node: Node, given: Given) -> Layer:
    shape = shape_of(given["self"])
    if not 4 <= len(shape) <= 5 or {axis % len(shape) for axis in given.get("dim") or ()} != {*range(2, len(shape))}:
        raise Unsupported("only a mean over all spatial axes is supported")
    return _add_pool(builder, node, "avg_exclude_padding", {"kernel": shape[2:]})


def _add_pool(builder: Builder, node: Node, algorithm: str, window: Given) -> Layer:
    src = node.args[0]
    dtype, layout = builder.type_of(src, builder.result(node)), _image_layout(builder, src)
    batch, channels, *extents = shape_of(src)
    problem = Pool(
        batch=batch,
        channels=channels,
        input=tuple(extents),
        algorithm=algorithm,
        src_type=dtype,
        layout=layout,
        **window,
    )
    return builder.add(node, problem, src=src)


def _affine(builder: Builder, given: Given) -> dict[str, Constant | None]:
    names = {"scale": "weight", "shift": "bias"}
    return {name: builder.constant(given[argument], torch.float32) for name, argument in names.items()}


def _batch_norm(builder: Builder, node: Node, given: Given) -> Layer:
    src, training = given["input"], given.get("training", False)
    if training and not builder.training:
        raise Unsupported("it is in training mode")
    constants = _affine(builder, given)
    if not training:
        constants["mean"] = builder.constant(given["running_mean"], torch.float32)
        constants["variance"] = builder.constant(given["running_var"], torch.float32)
    problem = BatchNorm(
        shape=shape_of(src),
        training=training,
        global_stats=not training,
        scale=bool(constants["scale"]),
        shift=bool(constants["shift"]),
        epsilon=given["eps"],
        type=builder.type_of(src),
        layout=_image_layout(builder, src),
    )
    return builder.add(node, problem, src=src, **constants)


def _layer_norm(builder: Builder, node: Node, given: Given) -> Layer:
    src, constants = given["input"], _affine(builder, given)
    if len(given["normalized_shape"]) != 1:
        raise Unsupported("only the last axis can be normalized")
    problem = LayerNorm(
        shape=shape_of(src),
        scale=bool(constants["scale"]),
        shift=bool(constants["shift"]),
        epsilon=given["eps"],
        src_type=builder.type_of(src),
    )
    return builder.add(node, problem, src=src, **constants)


def _softmax(builder: Builder, node: Node, given: Given) -> Layer:
    src, log = given["self"], operator_of(node) == aten._log_softmax
    problem = Softmax(shape=shape_of(src), axis=given["dim"], log=log, src_type=builder.type_of(src, node))
    return builder.add(node, problem, src=src)


def _activation(builder: Builder, node: Node, given: Given) -> Layer:
    src = given["self"]
    if src not in builder.values and not builder.training:
        raise Unsupported("it follows an operator that PyTorch runs")
    activation = ACTIVATIONS[operator_of(node)](given)
    problem = Eltwise(
        shape=shape_of(src),
        algorithm=activation.algorithm,
        alpha=activation.alpha,
        beta=activation.beta,
        type=builder.type_of(src, node),
        layout=builder.layout(src),
    )
    return builder.add(node, problem, src=src)


OPERATORS: dict[Any, Callable[[Builder, Node, Given], Layer]] = {
    aten.convolution: _convolution,
    **dict.fromkeys((aten.mm, aten.addmm, aten.bmm), _product),
    aten._scaled_dot_product_flash_attention_for_cpu: attention,
    **dict.fromkeys((aten.max_pool2d_with_indices, aten.avg_pool2d), _pool),
    **dict.fromkeys((aten.max_pool3d_with_indices, aten.avg_pool3d), _pool),
    aten.mean: _mean,
    **dict.fromkeys((aten._native_batch_norm_legit_no_training, aten._native_batch_norm_legit_functional), _batch_norm),
    aten.native_layer_norm: _layer_norm,
    **dict.fromkeys((aten._softmax, aten._log_softmax), _softmax),
    **dict.fromkeys(ACTIVATIONS, _activation),
}
