"""What the front ends' rules share."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from tunery.graph import ops
from tunery.graph.nodes import Node
from tunery.graph.patterns.matching import Rewrite
from tunery.primitives.attributes import Activation
from tunery.primitives.errors import Unsupported


class _Call(Protocol):
    def tensor(self) -> Node:
        """The first operand."""


C = TypeVar("C", bound=_Call)


def require(condition: object, reason: str = "tunery has no rule for it with these arguments") -> None:
    """Otherwise the operator stays with the framework, which runs it or refuses it."""
    if not condition:
        raise Unsupported(reason)


def activation(describe: Callable[[C], Activation]) -> Callable[[C], Rewrite]:
    return lambda call: (ops.Activate(describe(call)), (call.tensor(),))
