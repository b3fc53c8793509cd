"""Products with integer weights whose other factor is a float, or is quantized anew in each run."""

import numpy as np

from tunery.graph import ops
from tunery.graph.constants import Array, Constant
from tunery.graph.nodes import Node
from tunery.graph.patterns.matching import Rewrite
from tunery.graph.sizes import Shape, product, shape_at
from tunery.graph.translating import require
from tunery.readers.onnx.calls import Call

_GROUP = 32
_STORED = {"s8": ("s8", 8), "u8": ("u8", 8), "int4": ("s8", 4), "uint4": ("u8", 4)}  # with one to a byte, and the bits
_LEFT_ALONE = "it is quantized in a way that tunery leaves alone"


def dequantize(call: Call) -> Rewrite:
    values, scales = call.tensor(0), call.tensor(1)
    require(len(values.shape) == 2 and scales.type == call.result.type, _LEFT_ALONE)
    axis, block = call.given.get("axis", 1) % 2, call.given.get("block_size", 0)
    require(not block or scales.shape[axis] * block == values.shape[axis], _LEFT_ALONE)
    count = product(scales.shape)
    require(block or count in (1, values.shape[axis]))
    shape = scales.shape if block else (1, count) if axis else (count, 1)
    operands = _reshaped(values, values.shape), _reshaped(scales, shape), _optional(call.optional(2), shape)
    require(values.type in _STORED, _LEFT_ALONE)
    return ops.Dequantize(_STORED[values.type][1]), operands


def scaled_product(call: Call) -> Rewrite | None:
    """ONNX Runtime's quantizer writes Cast(MatMulInteger(x, w)) * (x's scale * w's scale)."""
    for first in (0, 1):
        cast, scaling = call.behind(first, "Cast"), call.behind(1 - first, "Mul")
        integers = cast and cast.behind(0, "MatMulInteger")
        for own in (0, 1):
            if integers and scaling and (src := _unquantized(integers, scaling.tensor(own), integers.optional(2))):
                return _product(call, src, integers.tensor(1), scaling.tensor(1 - own), integers.optional(3), None)
    return None


def dynamic_product(call: Call) -> Rewrite:
    return _product(call, call.tensor(0), call.tensor(1), call.tensor(2), call.optional(3), call.optional(4))


def product_to_float(call: Call) -> Rewrite:
    src = _unquantized(call, call.tensor(2), call.optional(4))
    require(src, _LEFT_ALONE)
    assert src
    return _product(call, src, call.tensor(1), call.tensor(3), call.optional(5), call.optional(6))


def n_bits_product(call: Call) -> Rewrite:
    given, src, zero_points = call.given, call.tensor(0), call.optional(3)
    bits, block, columns, depth = given.get("bits", 4), given["block_size"], given["N"], given["K"]
    require(bits in (4, 8) and depth % block == 0 and not call.optional(4) and len(src.shape) > 1, _LEFT_ALONE)
    require(product(call.tensor(1).shape) * 8 == columns * depth * bits and not given.get("weight_prepacked"))
    groups = (columns, depth // block)
    values = _unpacked(call.tensor(1), (columns, depth), bits, centred=not zero_points)
    if zero_points and zero_points.type == "u8":
        zero_points = _unpacked(zero_points, groups, bits, centred=False)
    op = ops.Dequantize(bits, block if given.get("accuracy_level") == 4 else 0)
    matrix = _matrix(call, op, values, _reshaped(call.tensor(2), groups), _optional(zero_points, groups))
    return ops.MatMul(), (src, call.transposed(matrix), call.optional(5))


def _unquantized(product: Call, scale: Node, zero_point: Node | None) -> Node | None:
    """The floats from which the product's first factor, and this scale and zero point, were just made."""
    source = product.behind(0, "DynamicQuantizeLinear")
    parts = [product.tensor().origin, scale.origin, zero_point and zero_point.origin]
    return source.tensor() if source and list(source.operator.output) == parts else None


def _product(call: Call, src: Node, values: Node, scales: Node, zero_points: Node | None, bias: Node | None) -> Rewrite:
    """The model rounds all of `src` with one scale. The kernel has one for each group, which is finer."""
    require(len(values.shape) == 2 and len(src.shape) > 1 and values.type in ("s8", "u8"), _LEFT_ALONE)
    require(call.result.shape == (*src.shape[:-1], values.shape[1]), _LEFT_ALONE)
    require(all(each.shape in ((), (1,), values.shape[1:]) for each in (scales, zero_points) if each), _LEFT_ALONE)
    depth, _ = shape_at(values.shape, {})
    op = ops.Dequantize(8, depth if depth % _GROUP else _GROUP)
    rows = (each and _reshaped(each, (1, product(each.shape))) for each in (scales, zero_points))
    return ops.MatMul(), (src, _matrix(call, op, _reshaped(values, values.shape), *rows), bias)


def _matrix(call: Call, op: ops.Dequantize, values: Node, *others: Node | None) -> Node:
    call.add(node := Node(op, (values, *others), call.result.type, values.shape, constant=True))
    return node


def _optional(node: Node | None, shape: Shape) -> Node | None:
    return node and _reshaped(node, shape)


def _reshaped(node: Node, shape: Shape) -> Node:
    require(product(node.shape) == product(shape))
    dtype = _STORED.get(node.type, (node.type,))[0]
    return _derived(node, Constant(_reshape, (node, shape, dtype)), dtype, shape)


def _unpacked(node: Node, shape: tuple[int, int], bits: int, centred: bool) -> Node:
    """Without zero points the middle of the range is zero, so `centred` values are signed."""
    return _derived(node, Constant(_unpack, (node, shape, bits, centred)), "s8" if centred else "u8", shape)


def _derived(source: Node, recipe: Constant, dtype: str, shape: Shape) -> Node:
    """Its origin is the recipe, as it is no tensor of the model."""
    require(source.constant, "its weights are computed from the input")
    return Node(ops.Input(), (), dtype, shape, origin=recipe, constant=True)


def _reshape(array: Array, shape: tuple[int, ...], dtype: str) -> Array:
    return array.astype({"s8": np.int8, "u8": np.uint8}.get(dtype, array.dtype), copy=False).reshape(shape)


def _unpack(array: Array, shape: tuple[int, int], bits: int, centred: bool) -> Array:
    """The low half of a byte comes first, and each row is padded to whole bytes."""
    rows = array.reshape(shape[0], -1)
    if bits == 4:
        rows = np.stack([rows & 15, rows >> 4], -1).reshape(shape[0], -1)[:, : shape[1]]
    return (rows - np.uint8(1 << bits - 1)).view(np.int8) if centred else rows
