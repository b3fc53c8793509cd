"""Static int8: products of integers, and the conversions between integers and floats."""

from dataclasses import replace
from typing import Any

import numpy as np

from tunery.graph import ops
from tunery.graph.builder import Builder
from tunery.graph.constants import Array, Constant, constant, signed, vector
from tunery.graph.layers import Form, Layer
from tunery.graph.nodes import Node
from tunery.graph.rules.common import image_layout, result
from tunery.graph.rules.products import convolution_form, linear_form
from tunery.graph.translating import require
from tunery.graph.views import Buffer, View
from tunery.primitives.attributes import Activation, Binary, PostOp, Quantization
from tunery.primitives.binary import SOURCES, BinaryOp
from tunery.primitives.dtypes import INT8_TYPES
from tunery.primitives.layouts import CHANNELS_LAST, PLAIN
from tunery.primitives.movement import Reorder

_PER_OUTPUT = 0b1


def product(builder: Builder, node: Node, op: ops.IntegerProduct) -> Layer:
    src, (values, scales, zero_points) = node.input(0), node.input(1).inputs
    assert values and scales
    builder.type_of(src, integers=True)
    builder.type_of(node, integers=True)
    outputs = values.shape[op.outputs_axis]
    if isinstance(op.product, ops.Conv):
        layout = image_layout(builder, src)
        form, dst = convolution_form(node, op.product, layout), result(node, CHANNELS_LAST)
    else:
        layout, form = PLAIN, linear_form(src, values.shape[1 - op.outputs_axis], outputs)
        dst = result(node, PLAIN, (form.fields["batch"], outputs))
    # The kernel adds the addend's integers as they are, so all else is counted in its steps, from its zero point.
    unit = op.addend or ops.Encoding(1, 0)
    constants = {
        "weights": Constant(signed, (Constant(np.moveaxis, (constant(values), op.outputs_axis, 0)),)),
        "weights_scales": Constant(_each, (vector(scales), outputs, 0, np.float32)),
        "src_scales": Constant(np.float32, (op.src.scale / unit.scale,)),
        "bias": Constant(_in_steps, (Constant(_each, (vector(node.inputs[2]), outputs, 0, np.float64)), unit)),
    }
    if op.src.zero_point:
        constants["src_zero_points"] = Constant(np.int32, (op.src.zero_point,))
    if zero_points or values.type == "u8":
        shift = 128 if values.type == "u8" else 0
        constants["weights_zero_points"] = Constant(_each, (vector(zero_points), outputs, shift, np.int32))
    post_ops: list[PostOp] = []
    operands = {"src": builder.buffer(src, layout)}
    if addend := node.inputs[3]:
        operands["post_0"] = builder.buffer(addend, dst.layout if len(dst.shape) > 2 else PLAIN)
        post_ops.append(Binary("add", addend.type, 2 ** len(dst.shape) - 1))
    post_ops += [Activation("relu")] * op.relu
    if op.dst:
        constants |= _encoded("dst", replace(op.dst, scale=op.dst.scale / unit.scale))
    types = {"src_type": src.type, "bias_type": "f32", "dst_type": node.type}
    form = form.changed(**types, post_ops=tuple(post_ops), **_quantization(constants))
    return builder.add(form, dst, **operands, **constants)


def total(builder: Builder, node: Node, op: ops.IntegerSum) -> Layer:
    """It counts in the result's steps. The zero points come to one offset, which a lone term has as its partner."""
    terms = dict(zip(SOURCES, node.sources, strict=False))
    computed = [term for term in terms.values() if term in builder.views]
    require(computed, "it follows an operator that has no kernel")
    layout, scales = builder.layout(computed[0]), [term.scale / op.dst.scale for term in op.terms]
    offset = op.dst.zero_point - sum(term.zero_point * scale for term, scale in zip(op.terms, scales, strict=True))
    steps = {"add": offset, **({"max": op.dst.zero_point} if op.relu else {})}
    numbers = {f"{name}_scales": scale for name, scale in zip(terms, scales, strict=True)}
    shapes, types = [node.shape] * len(terms), [builder.type_of(term, integers=True) for term in terms.values()]
    if len(terms) == 1:
        numbers["src_1"], shapes, types = steps.pop("add"), [*shapes, (1,) * len(node.shape)], [*types, "f32"]
    numbers |= {f"post_{position}": number for position, number in enumerate(steps.values())}
    form = Form.of(
        BinaryOp,
        shapes=tuple(shapes),
        src_types=tuple(types),
        dst_type=builder.type_of(node, integers=True),
        src_layouts=(layout,),
        dst_layout=layout,
        scales=tuple(map(Quantization, terms)),
        post_ops=tuple(map(Binary, steps)),
    )
    operands = {name: builder.buffer(term, layout) for name, term in terms.items()}
    constants = {name: Constant(np.float32, (number,)) for name, number in numbers.items()}
    return builder.add(form, Buffer(node.shape, node.type, layout), **operands, **constants)


def quantize(builder: Builder, node: Node, op: ops.Quantize) -> Layer:
    src, layer = node.input(), builder.open_layers.get(node.input())
    constants = _encoded("dst", op.encoding)
    is_product = layer and layer.form.fields.get("src_type") in INT8_TYPES and "post_ops" in layer.form.fields
    if layer and is_product and src.type == "f32" and View.of(layer.dst).reshaped(src.shape) == builder.views[src]:
        layer.constants |= constants
        layer.form = layer.form.changed(dst_type=node.type, **_quantization(layer.constants))
        layer.dst = replace(layer.dst, type=node.type)
        builder.take_over(layer, src)
        return layer
    feeds_product = any(reader and isinstance(reader.op, ops.IntegerProduct) for reader in builder.readers[node])
    require(src in builder.views or feeds_product, "it lies between operators that have no kernel")
    return _convert(builder, node, constants)


def rescale(builder: Builder, node: Node, op: ops.Rescale) -> Layer:
    """Nothing needs this layer where all readers take the integers."""
    require(node.input() in builder.views, "it follows an operator that has no kernel")
    return _convert(builder, node, _encoded("src", op.encoding))


def _convert(builder: Builder, node: Node, constants: dict[str, Constant]) -> Layer:
    src = node.input()
    types = {"src_type": builder.type_of(src, integers=True), "dst_type": builder.type_of(node, integers=True)}
    layout = builder.layout(src)
    form = Form.of(Reorder, shape=src.shape, src_layout=layout, dst_layout=layout, **types, **_quantization(constants))
    return builder.add(form, Buffer(node.shape, node.type, layout), src=builder.buffer(src, layout), **constants)


def _encoded(tensor: str, encoding: ops.Encoding) -> dict[str, Constant]:
    """They are constants and no part of the form, so that like layers are one problem."""
    return {
        f"{tensor}_scales": Constant(np.float32, (encoding.scale,)),
        f"{tensor}_zero_points": Constant(np.int32, (encoding.zero_point,)),
    }


def _quantization(constants: dict[str, Constant]) -> dict[str, Any]:
    """The fields that declare these constants."""
    masks = {"src": 0, "weights": _PER_OUTPUT, "dst": 0}
    return {
        kind: tuple(Quantization(tensor, mask) for tensor, mask in masks.items() if f"{tensor}_{kind}" in constants)
        for kind in ("scales", "zero_points")
    }


def _each(values: Array | None, outputs: int, less: int, dtype: type) -> Array:
    return np.broadcast_to((0 if values is None else values) - less, outputs).astype(dtype)


def _in_steps(values: Array, unit: ops.Encoding) -> Array:
    return np.asarray(values / unit.scale - unit.zero_point, np.float32)
