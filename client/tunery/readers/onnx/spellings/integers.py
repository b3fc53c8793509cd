"""Operators on quantized tensors, as the operators on floats that QDQ models have in their place."""

from typing import Any

from onnx import TensorProto

from tunery.graph.sizes import product
from tunery.graph.translating import require
from tunery.readers.onnx.protos import MICROSOFT
from tunery.readers.onnx.spellings.spelling import Results, Rule, Spelling


def _floats(op: Spelling, position: int) -> str:
    """A tensor is followed by its scale and zero point."""
    return op("DequantizeLinear", op.input(position), *_encoding(op, position + 1))


def _integers(op: Spelling, floats: str, position: int) -> Results:
    require(op.input(position + 1) or op.element(op.input(0)) == TensorProto.UINT8)
    return {0: op("QuantizeLinear", floats, *_encoding(op, position))}


def _encoding(op: Spelling, position: int) -> list[str]:
    """Only constants are of use to a layer."""
    require(op.site.array(position).size == 1 and op.element(op.input(position)) == TensorProto.FLOAT)
    require(not op.input(position + 1) or op.site.array(position + 1).size == 1)
    return [op("Reshape", name, op.integers([])) for name in (op.input(position), op.input(position + 1)) if name]


def _weights(op: Spelling, outputs_axis: int) -> str:
    """ONNX Runtime's DequantizeLinear has an axis at every opset."""
    scales, zero_points = op.input(4), op.input(5)
    require(len(op.site.shape(4)) <= 1 and op.element(scales) == TensorProto.FLOAT)
    if product(op.site.shape(4)) != product(op.site.shape(5)):
        scales, zero_points = (_each(op, name, op.site.shape(3)[outputs_axis]) for name in (scales, zero_points))
    return op("DequantizeLinear", op.input(3), scales, zero_points, axis=outputs_axis, domain=MICROSOFT)


def _each(op: Spelling, tensor: str, count: Any) -> str:
    return op("Expand", tensor, op.integers([count]))


def _bias(op: Spelling, position: int) -> list[str]:
    if not op.input(position):
        return []
    scales = op("Mul", op.input(1), op.input(4))
    return [op("DequantizeLinear", op.input(position), scales, axis=-1, domain=MICROSOFT)]


def _convolution(op: Spelling) -> Results:
    require("channels_last" not in op.given)
    return _integers(op, op("Conv", _floats(op, 0), _weights(op, 0), *_bias(op, 8), **op.given), 6)


def _matmul(op: Spelling) -> Results:
    require(len(op.site.shape(3)) == 2)
    return _integers(op, op("MatMul", _floats(op, 0), _weights(op, 1)), 6)


def _gemm(op: Spelling) -> Results:
    op.expect("transA", "transB", inputs=9, alpha=1)
    require(not op.input(6) or len(op.site.shape(6)) == 1)
    floats = op("Gemm", _floats(op, 0), _weights(op, 1 - op.given.get("transB", 0)), *_bias(op, 6), **op.given)
    return _integers(op, floats, 7) if op.input(7) else {0: floats}


def _elementwise(op_type: str, operands: int) -> Rule:
    def rule(op: Spelling) -> Results:
        given = dict(op.given)
        require(not given.pop("channels_last", 0))
        floats = op(op_type, *(_floats(op, 3 * operand) for operand in range(operands)), **given)
        return _integers(op, floats, 3 * operands)

    return rule


def _concat(op: Spelling) -> Results:
    parts = [_floats(op, position) for position in range(2, len(op.site.operator.input), 3)]
    require(op.input(1))
    return _integers(op, op("Concat", *parts, **op.given), 0)


RULES: dict[str, Rule] = {
    "QLinearConv": _convolution,
    "QLinearMatMul": _matmul,
    f"{MICROSOFT}.QGemm": _gemm,
    f"{MICROSOFT}.QLinearConcat": _concat,
    **{f"{MICROSOFT}.QLinear{name}": _elementwise(name, 2) for name in ("Add", "Mul")},
    **{
        f"{MICROSOFT}.QLinear{name}": _elementwise(name, 1)
        for name in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid")
    },
}
