"""Linear layers whose weights are integers: those that a model brings along, and those that the settings ask for."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tunery.graph import ops
from tunery.graph.builder import Builder
from tunery.graph.constants import Array, Constant, constant
from tunery.graph.nodes import Node
from tunery.graph.sizes import shape_at
from tunery.primitives.attributes import Quantization

GROUP = 32
_VOCABULARY_WIDTH = 4  # times its depth, past which a last layer is taken to score a vocabulary


@dataclass(frozen=True)
class LinearWeights:
    """An inner product's fields and constants for one matrix."""

    fields: dict[str, Any]
    constants: dict[str, Constant]


def linear_weights(builder: Builder, node: Node, matrix: Node) -> LinearWeights:
    """`matrix` is the product's constant right factor."""
    if given := _already_quantized(matrix):
        return given
    weights, (depth, columns) = Constant(np.transpose, (constant(matrix),)), shape_at(matrix.shape, {})
    quantizer = builder.settings.quantizer
    if quantizer is None or depth % GROUP:
        return LinearWeights({}, {"weights": weights})
    # Nothing averages out the errors of the scores, so they cost most there.
    is_head = columns > _VOCABULARY_WIDTH * depth and _is_last_product(builder, node)
    bits = 8 if is_head else quantizer.bits
    both = Constant(quantizer.function, (weights, bits, GROUP))
    return LinearWeights(
        {
            "weights_type": f"s{bits}",
            "scales": (Quantization("weights", 0b11, dtype="f16", groups=(1, GROUP)),),
            "src_quantization_group": GROUP,
        },
        {"weights": Constant(operator.getitem, (both, 0)), "weights_scales": Constant(operator.getitem, (both, 1))},
    )


def _is_last_product(builder: Builder, node: Node) -> bool:
    seen, waiting = set(), [node]
    while waiting:
        for reader in filter(None, builder.readers[waiting.pop()]):
            if isinstance(reader.op, ops.MatMul | ops.Conv | ops.Attention):
                return False
            if reader not in seen:
                seen.add(reader)
                waiting.append(reader)
    return True


def _already_quantized(matrix: Node) -> LinearWeights | None:
    """It may be transposed, and a run of its columns, as a fused projection's parts are."""
    (depth, count), start, outputs_first = shape_at(matrix.shape, {}), 0, False
    while not isinstance(op := matrix.op, ops.Dequantize):
        if op == ops.Permute((1, 0)):
            outputs_first = not outputs_first
        elif isinstance(op, ops.Slice) and op.axis == (0 if outputs_first else 1):
            start += op.start
        elif op != ops.Reshape() or matrix.input().shape != matrix.shape:
            return None
        matrix = matrix.input()
    values, scales, zero_points = matrix.inputs
    assert values is not None
    columns = shape_at(values.shape, {})[not outputs_first]

    def taken(operand: Node, *dropped: int) -> Constant:
        return Constant(_columns, (constant(operand), outputs_first, columns, start, count, dropped))

    fields: dict[str, Any] = {"weights_type": f"{values.type[0]}{op.bits}", "src_quantization_group": op.src_group}
    constants = {"weights": taken(values)}
    for kind, operand in {"scales": scales, "zero_points": zero_points}.items():
        if operand is not None:
            groups = shape_at(operand.shape, {})[outputs_first]
            mask, group = (0b11, depth // groups) if groups > 1 else (0b01, 1)
            fields[kind] = (Quantization("weights", mask, dtype=operand.type, groups=(1, group)),)
            constants[f"weights_{kind}"] = taken(operand) if groups > 1 else taken(operand, 1)
    return LinearWeights(fields, constants)


def _columns(array: Array, outputs_first: bool, columns: int, start: int, count: int, dropped: tuple[int]) -> Array:
    """One row for each of these outputs, also where several share their values."""
    rows = array if outputs_first else array.T
    rows = rows if len(rows) == columns else rows.repeat(columns // len(rows), 0)
    return np.ascontiguousarray(rows[start : start + count].squeeze(dropped))
