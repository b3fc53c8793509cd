"""What recognizers ask of a node."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

from tunery.graph import ops
from tunery.graph.nodes import Node

Readers: TypeAlias = Mapping[Node, Sequence[Node | None]]
Rewrite: TypeAlias = tuple[ops.Op, tuple[Node | None, ...]]
Recognizer: TypeAlias = Callable[[Node, Readers], Rewrite | None]


def number(node: Node) -> float | None:
    return node.op.value if isinstance(node.op, ops.Number) else None


def is_close(value: float | None, wanted: float, dtype: str) -> bool:
    """As far as a constant can be once it was typed by hand and rounded to this type."""
    return value is not None and math.isclose(value, wanted, rel_tol=5e-6 if dtype == "f32" else 4e-3)


def operands(node: Node, algorithm: str) -> Iterator[tuple[Node, Node]]:
    """Nothing unless the node is this arithmetic. A sum or a product gives both orders."""
    if node.op == ops.Arithmetic(algorithm):
        yield node.input(0), node.input(1)
        if algorithm in ("add", "mul"):
            yield node.input(1), node.input(0)


def with_number(node: Node, algorithm: str) -> tuple[Node, float] | None:
    """The operands of this arithmetic, if the second is a number."""
    for tensor, other in operands(node, algorithm):
        if (value := number(other)) is not None:
            return tensor, value
    return None


def unscaled(node: Node) -> tuple[float, Node]:
    """The node as a number times another node."""
    factor = 1.0
    while True:
        if found := with_number(node, "mul"):
            factor *= found[1]
        elif (found := with_number(node, "div")) and found[1]:
            factor /= found[1]
        else:
            return factor, node
        node = found[0]


def uncopied(node: Node) -> Node:
    while isinstance(node.op, ops.Reshape) and node.input().shape == node.shape and node.input().type == node.type:
        node = node.input()
    return node
