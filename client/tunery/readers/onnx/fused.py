"""Spells out the operators that ONNX Runtime's optimizer fuses, in ones that mean the same from opset 11 on.

The graph's passes then fuse them as they do in any other export. A rule may fail in any way for what it does not cover,
and the operator then stays as it is.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tunery.graph.translating import require
from tunery.readers.onnx.protos import MICROSOFT, Operator
from tunery.readers.onnx.shapes import Site

_ACTIVATION_PARAMETERS = {"Relu": (), "Tanh": (), "Sigmoid": (), "LeakyRelu": ("alpha",)}


class Spelling:
    """The operators that take the place of one. `element` is the type of its first input."""

    def __init__(self, site: Site, element: int) -> None:
        self.site, self.given, self.element = site, site.given, element
        self.operators: list[Operator] = []

    def input(self, position: int) -> str:
        return str(self.site.operator.input[position]) if self.site.has(position) else ""

    def __call__(self, op_type: str, *inputs: str, **given: Any) -> str:
        original = self.site.operator
        result = f"{original.output[0]}/tunery:{len(self.operators)}"
        name = original.name and f"{original.name}/{op_type}:{len(self.operators)}"  # no two may share one
        self.operators.append(helper.make_node(op_type, inputs, [result], name, **given))
        return result

    def integers(self, values: Any) -> str:
        return self("Constant", value=numpy_helper.from_array(np.array(values, np.int64)))

    def number(self, value: float) -> str:
        return self("Constant", value=helper.make_tensor("", self.element, (), [value]))

    def plus(self, tensor: str, term: str) -> str:
        return self("Add", tensor, term) if term else tensor

    def third(self, tensor: str, axis: int, part: int, width: Any) -> str:
        bounds = ([part * width], [(part + 1) * width], [axis])
        return tensor and self("Slice", tensor, *map(self.integers, bounds))

    def finish(self, results: dict[int, str]) -> list[Operator]:
        """`results` says which tensor each of the original's results is."""
        for position, name in enumerate(self.site.operator.output):
            if name:
                self.operators.append(helper.make_node("Identity", [results[position]], [name]))
        return self.operators


def _biased(activation: str) -> Callable[[Spelling], dict[int, str]]:
    def rule(op: Spelling) -> dict[int, str]:
        require(op.input(1))
        return {0: op(activation, op("Add", op.input(0), op.input(1)), domain=MICROSOFT)}

    return rule


def _skip_norm(norm: str, parameters: int) -> Callable[[Spelling], dict[int, str]]:
    def rule(op: Spelling) -> dict[int, str]:
        total = op("Add", op.plus(op.input(0), op.input(2 + parameters)), op.input(1))
        scale_and_shift = filter(None, map(op.input, range(2, 2 + parameters)))
        return {0: op(norm, total, *scale_and_shift, axis=-1, epsilon=op.given.get("epsilon", 1e-12)), 3: total}

    return rule


def _activated(op: Spelling, tensor: str, parameters: list[float]) -> str:
    activation = op.given.get("activation", b"").decode()
    if activation == "Clip":
        return op("Clip", tensor, *map(op.number, parameters))
    if not activation:
        return tensor
    return op(activation, tensor, **dict(zip(_ACTIVATION_PARAMETERS[activation], parameters, strict=True)))


def _own(op: Spelling) -> dict[str, Any]:
    return {name: value for name, value in op.given.items() if not name.startswith("activation")}


def _convolution(op: Spelling) -> dict[int, str]:
    result = op.plus(op("Conv", *filter(None, map(op.input, range(3))), **_own(op)), op.input(3))
    return {0: _activated(op, result, op.given.get("activation_params", []))}


def _gemm(op: Spelling) -> dict[int, str]:
    result = op("Gemm", *filter(None, map(op.input, range(3))), **_own(op))
    return {0: _activated(op, result, [op.given["activation_alpha"]] if "activation_alpha" in op.given else [])}


def _matmul(op: Spelling) -> dict[int, str]:
    require(not op.given.get("transBatchA") and not op.given.get("transBatchB"))
    factors = [op.input(0), op.input(1)]
    for position, flag in enumerate(("transA", "transB")):
        if op.given.get(flag) and (rank := len(op.site.shape(position))) > 1:
            factors[position] = op("Transpose", factors[position], perm=[*range(rank - 2), rank - 1, rank - 2])
    result, alpha = op("MatMul", *factors), op.given.get("alpha", 1)
    return {0: result if alpha == 1 else op("Mul", result, op.number(alpha))}


def _attention(op: Spelling) -> dict[int, str]:
    width = op.site.shape(1)[1] // 3
    require(not op.input(4) and not op.given.get("do_rotary"))
    require(op.given.get("qkv_hidden_sizes", [width] * 3) == [width] * 3)
    projections = [
        op.plus(op("MatMul", op.input(0), op.third(op.input(1), 1, part, width)), op.third(op.input(2), 0, part, width))
        for part in range(3)
    ]
    return {0: _attend(op, projections, width, 3, 5)}


def _multi_head_attention(op: Spelling) -> dict[int, str]:
    shapes = [op.site.shape(position) for position in range(3)]
    width = shapes[0][-1]
    require(not op.input(6) and all(shape[2:] == (width,) for shape in shapes))
    projections = [op.plus(op.input(part), op.third(op.input(3), 0, part, width)) for part in range(3)]
    return {0: _attend(op, projections, width, 4, 5)}


def _attend(op: Spelling, projections: list[str], width: Any, mask_at: int, bias_at: int) -> str:
    require(not op.given.get("unidirectional"))
    heads = op.given["num_heads"]
    query, key, value = (
        op("Transpose", op("Reshape", each, op.integers([0, 0, heads, width // heads])), perm=[0, 2, 1, 3])
        for each in projections
    )
    scores = op("MatMul", query, op("Transpose", key, perm=[0, 1, 3, 2]))
    scores = op("Mul", scores, op.number(op.given.get("scale") or (width // heads) ** -0.5))
    mask = op.plus(_mask(op, mask_at), op.input(bias_at)) if op.input(mask_at) else op.input(bias_at)
    attended = op("MatMul", op("Softmax", op.plus(scores, mask), axis=3), value)
    return op("Reshape", op("Transpose", attended, perm=[0, 2, 1, 3]), op.integers([0, 0, width]))


def _mask(op: Spelling, position: int) -> str:
    """What is added to the scores. It is given as each item's length, or as a flag for each key."""
    mask, shape = op.input(position), op.site.shape(position)
    keys_at = 1 if op.site.operator.op_type == "MultiHeadAttention" else 0
    batch, keys, _ = op.site.shape(keys_at)
    op.site.assume.equal(shape[0], batch)
    if len(shape) == 1:
        count = op("Gather", op("Shape", op.input(keys_at)), op.integers(1))
        lengths = op("Reshape", op("Cast", mask, to=TensorProto.INT64), op.integers([-1, 1]))
        seen = op("Less", op("Range", op.integers(0), count, op.integers(1)), lengths)
    else:
        require(len(shape) == 2)
        op.site.assume.equal(shape[1], keys)
        seen = op("Less", op.integers(0), op("Cast", mask, to=TensorProto.INT64))
    added = op("Where", seen, op.number(0), op.number(op.given.get("mask_filter_value", -10000)))
    return op("Reshape", added, op.integers([0, 1, 1, -1]))


FUSED: dict[str, Callable[[Spelling], dict[int, str]]] = {
    f"{MICROSOFT}.{name}": rule
    for name, rule in {
        "BiasGelu": _biased("Gelu"),
        "FastGelu": _biased("FastGelu"),
        "SkipLayerNormalization": _skip_norm("LayerNormalization", 2),
        "SkipSimplifiedLayerNormalization": _skip_norm("SimplifiedLayerNormalization", 1),
        "FusedConv": _convolution,
        "FusedGemm": _gemm,
        "FusedMatMul": _matmul,
        "Attention": _attention,
        "MultiHeadAttention": _multi_head_attention,
    }.items()
}
