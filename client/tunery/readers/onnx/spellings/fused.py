"""The norms, activations and products that ONNX Runtime's optimizer fuses."""

from typing import Any

from tunery.graph.translating import require
from tunery.readers.onnx.protos import MICROSOFT
from tunery.readers.onnx.spellings.spelling import Results, Rule, Spelling

_ACTIVATION_PARAMETERS = {"Relu": (), "Tanh": (), "Sigmoid": (), "LeakyRelu": ("alpha",)}


def _biased(activation: str) -> Rule:
    def rule(op: Spelling) -> Results:
        require(op.input(1))
        return {0: op(activation, op("Add", op.input(0), op.input(1)), domain=MICROSOFT)}

    return rule


def _skip_norm(norm: str, parameters: int) -> Rule:
    def rule(op: Spelling) -> Results:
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


def _convolution(op: Spelling) -> Results:
    result = op.plus(op("Conv", *filter(None, map(op.input, range(3))), **_own(op)), op.input(3))
    return {0: _activated(op, result, op.given.get("activation_params", []))}


def _gemm(op: Spelling) -> Results:
    result = op("Gemm", *filter(None, map(op.input, range(3))), **_own(op))
    return {0: _activated(op, result, [op.given["activation_alpha"]] if "activation_alpha" in op.given else [])}


def _matmul(op: Spelling) -> Results:
    require(not op.given.get("transBatchA") and not op.given.get("transBatchB"))
    factors = [op.input(0), op.input(1)]
    for position, flag in enumerate(("transA", "transB")):
        if op.given.get(flag) and (rank := len(op.site.shape(position))) > 1:
            factors[position] = op("Transpose", factors[position], perm=[*range(rank - 2), rank - 1, rank - 2])
    result, alpha = op("MatMul", *factors), op.given.get("alpha", 1)
    return {0: result if alpha == 1 else op("Mul", result, op.number(alpha))}


RULES: dict[str, Rule] = {
    f"{MICROSOFT}.{name}": rule
    for name, rule in {
        "BiasGelu": _biased("Gelu"),
        "FastGelu": _biased("FastGelu"),
        "SkipLayerNormalization": _skip_norm("LayerNormalization", 2),
        "SkipSimplifiedLayerNormalization": _skip_norm("SimplifiedLayerNormalization", 1),
        "FusedConv": _convolution,
        "FusedGemm": _gemm,
        "FusedMatMul": _matmul,
    }.items()
}
