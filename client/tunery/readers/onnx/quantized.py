"""Conversions between floats and integers, and products with integer weights."""

import numpy as np

from tunery.graph import ops
from tunery.graph.constants import Array, Constant, signed
from tunery.graph.nodes import Node
from tunery.graph.patterns.matching import Rewrite, uncopied
from tunery.graph.sizes import Shape, product, shape_at
from tunery.graph.translating import require
from tunery.primitives.dtypes import INT8_TYPES
from tunery.readers.onnx.calls import Call

_STORED = {"s8": ("s8", 8), "u8": ("u8", 8), "int4": ("s8", 4), "uint4": ("u8", 4)}  # with one to a byte, and the bits
_SIGNED = ops.Quantize(ops.Encoding(1, -128))
_LEAST_SCALE = 1e-15  # so that the quotients of scales stay within f32
_LEFT_ALONE = "it is quantized in a way that tunery leaves alone"


def quantize(call: Call) -> Rewrite:
    src, dtype = call.tensor(), call.result.type
    require(src.type == "f32" and dtype in INT8_TYPES and not call.given.get("precision"), _LEFT_ALONE)
    encoding = _encoding(call)
    if dtype == "u8":
        return ops.Quantize(encoding), (src,)
    # Kernels multiply unsigned bytes where they lie. So the signed ones are made only for readers that insist.
    op = ops.Quantize(_unsigned(encoding))
    call.add(unsigned := Node(op, (src,), "u8", src.shape, name=call.result.name, constant=src.constant))
    return _SIGNED, (unsigned,)


def kept_unsigned(call: Call, rewrite: Rewrite) -> Rewrite:
    """What moves or picks signed bytes does that to the unsigned ones behind them."""
    op, (src, *_) = rewrite
    if not src or src.op != _SIGNED or not ops.only_picks(op):
        return rewrite
    return _SIGNED, (call.step(op, src.input(), call.result.shape),)


def dequantize(call: Call) -> Rewrite:
    src = call.tensor()
    if src.constant:
        return _weights(call)
    require(src.type in INT8_TYPES and call.result.type == "f32", _LEFT_ALONE)
    encoding = _encoding(call)
    if src.op == _SIGNED:
        src, encoding = src.input(), _unsigned(encoding)
    return ops.Rescale(encoding), (uncopied(src),)


def _encoding(call: Call) -> ops.Encoding:
    require(product(call.tensor(1).shape) == 1 and call.tensor(1).type == "f32", _LEFT_ALONE)
    (scale,), (zero_point,) = call.parameter("scale", 1), call.parameter("zero_point", 2) or [0]
    require(_LEAST_SCALE < scale < 1 / _LEAST_SCALE, _LEFT_ALONE)
    return ops.Encoding(scale, zero_point)


def _unsigned(encoding: ops.Encoding) -> ops.Encoding:
    return ops.Encoding(encoding.scale, encoding.zero_point + 128)


def _weights(call: Call) -> Rewrite:
    values, scales, rank = call.tensor(0), call.tensor(1), len(call.tensor().shape)
    require(rank >= 2 and scales.type == call.result.type and values.type in _STORED, _LEFT_ALONE)
    axis, block = call.given.get("axis", 1) % rank, call.given.get("block_size", 0)
    require(not block or (rank == 2 and scales.shape[axis] * block == values.shape[axis]), _LEFT_ALONE)
    count = product(scales.shape)
    require(block or count in (1, values.shape[axis]))
    shape = scales.shape if block else tuple(count if each == axis else 1 for each in range(rank))
    operands = _reshaped(values, values.shape), _reshaped(scales, shape), _optional(_zero_points(call, 2), shape)
    return ops.Dequantize(_STORED[values.type][1]), operands


def _zero_points(call: Call, position: int) -> Node | None:
    """None if all are zero, which faster kernels need."""
    node = call.optional(position)
    return None if node is None or call.model.is_zero(node.origin) else node


def scaled_product(call: Call) -> Rewrite | None:
    """ONNX Runtime's quantizer writes Cast(MatMulInteger(x, w)) * (x's scale * w's scale)."""
    for first in (0, 1):
        cast, scaling = call.behind(first, "Cast"), call.behind(1 - first, "Mul")
        integers = cast and cast.behind(0, "MatMulInteger")
        for own in (0, 1):
            if integers and scaling and (src := _unquantized(integers, scaling.tensor(own), integers.optional(2))):
                return _product(call, src, integers.tensor(1), scaling.tensor(1 - own), _zero_points(integers, 3), None)
    return None


def dynamic_product(call: Call) -> Rewrite:
    return _product(call, call.tensor(0), call.tensor(1), call.tensor(2), _zero_points(call, 3), call.optional(4))


def product_to_float(call: Call) -> Rewrite:
    src = _unquantized(call, call.tensor(2), call.optional(4))
    require(src, _LEFT_ALONE)
    assert src
    return _product(call, src, call.tensor(1), call.tensor(3), _zero_points(call, 5), call.optional(6))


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
    """The model rounds all of `src` with one scale. The kernel has one for each row."""
    require(len(values.shape) == 2 and len(src.shape) > 1 and values.type in ("s8", "u8"), _LEFT_ALONE)
    require(call.result.shape == (*src.shape[:-1], values.shape[1]), _LEFT_ALONE)
    require(all(each.shape in ((), (1,), values.shape[1:]) for each in (scales, zero_points) if each), _LEFT_ALONE)
    depth, _ = shape_at(values.shape, {})
    op = ops.Dequantize(8, depth)
    if values.type == "u8" and zero_points:
        values, zero_points = _lowered(values), _lowered(zero_points)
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


def _lowered(node: Node) -> Node:
    """Unsigned bytes less 128."""
    return _derived(node, Constant(signed, (node,)), "s8", node.shape)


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
