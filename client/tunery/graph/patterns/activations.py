"""GELU and SiLU, which are both x times a gate of x."""

import itertools
import math
from collections import defaultdict

from tunery.graph import ops
from tunery.graph.nodes import Node
from tunery.graph.patterns.matching import Readers, Rewrite, is_close, number, operands, unscaled, with_number
from tunery.primitives.attributes import Activation

_SLOPE = math.sqrt(2 / math.pi)
# Each GELU is x / 2 * (1 + function(polynomial)), with the polynomial's coefficients by power.
_GELUS = {
    ops.Function("erf"): ("gelu_erf", {1: math.sqrt(0.5)}),
    ops.Activate(Activation("tanh")): ("gelu_tanh", {1: _SLOPE, 3: _SLOPE * 0.044715}),
}
_DEEPEST = 6


def gated(node: Node, readers: Readers) -> Rewrite | None:
    outer, core = unscaled(node)
    for left, right in operands(core, "mul"):
        inner, gate = unscaled(right)
        for scale, x in ((1.0, left), unscaled(left)):
            if (x.type, x.shape) == (node.type, node.shape) and (found := _gate(gate, x, outer * inner * scale)):
                return ops.Activate(found), (x,)
    return None


def _gate(gate: Node, x: Node, factor: float) -> Activation | None:
    if gate.op == ops.Activate(Activation("logistic")) and factor == 1:
        terms = _polynomial(gate.input(), x)
        return Activation("swish", terms[1]) if terms and terms.keys() == {1} and abs(terms[1]) < 1e30 else None
    curve, one = with_number(gate, "add") or (gate, 0)
    if factor != 0.5 or one != 1 or curve.op not in _GELUS:
        return None
    algorithm, wanted = _GELUS[curve.op]
    terms = _polynomial(curve.input(), x)
    if terms and terms.keys() == wanted.keys() and all(is_close(terms[n], wanted[n], x.type) for n in wanted):
        return Activation(algorithm)
    return None


def _polynomial(node: Node, x: Node, depth: int = 0) -> dict[int, float] | None:
    """The node's coefficient for each power of x, if it is a polynomial in x."""
    if node is x:
        return {1: 1.0}
    if (value := number(node)) is not None:
        return {0: value}
    if depth == _DEEPEST or not isinstance(node.op, ops.Arithmetic):
        return None
    left, right = (_polynomial(operand, x, depth + 1) for operand in node.sources)
    if left is None or right is None:
        return None
    value = number(node.input(1))
    match node.op.algorithm:
        case "add":
            return {power: left.get(power, 0) + right.get(power, 0) for power in {*left, *right}}
        case "mul":
            return _times(left, right)
        case "div" if value:
            return _times(left, {0: 1 / value})
        case "pow" if value in (2, 3):
            return _times(_times(left, left), left if value == 3 else {0: 1.0})
    return None


def _times(left: dict[int, float], right: dict[int, float]) -> dict[int, float]:
    terms: dict[int, float] = defaultdict(float)
    for (m, a), (n, b) in itertools.product(left.items(), right.items()):
        terms[m + n] += a * b
    return dict(terms)
