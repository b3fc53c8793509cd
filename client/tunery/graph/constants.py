"""Tensors that depend on weights alone, as recipes. Equal recipes over the same weights share what is packed."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tunery.graph import ops
from tunery.graph.nodes import Node
from tunery.primitives.errors import Unsupported

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Constant:
    """`function(*arguments)` in NumPy. An argument is a Constant, a Node that the framework computes, or plain data.

    The function is never a closure, so that it is equal in every graph.
    """

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def evaluate(self, array_of: Callable[[Node], Array]) -> Array:
        return evaluate_together({"": self}, array_of)[""]

    def identity(self, identity_of: Callable[[Node], Hashable]) -> Hashable:
        return self.function, *self._resolved(identity_of, Constant.identity)

    def nodes(self) -> Iterator[Node]:
        for argument in self.arguments:
            if isinstance(argument, Constant):
                yield from argument.nodes()
            elif isinstance(argument, Node):
                yield argument

    def _resolved(self, of_node: Callable[[Node], Any], of_constant: Callable[..., Any]) -> Iterator[Any]:
        for argument in self.arguments:
            if isinstance(argument, Constant):
                yield of_constant(argument, of_node)
            else:
                yield of_node(argument) if isinstance(argument, Node) else argument


def evaluate_together(constants: Mapping[str, Constant], array_of: Callable[[Node], Array]) -> dict[str, Array]:
    """A recipe that several of them contain is followed once."""
    known: dict[int, Any] = {}
    return {name: _evaluated(each, array_of, known) for name, each in constants.items()}


def _evaluated(recipe: Constant, array_of: Callable[[Node], Array], known: dict[int, Any]) -> Any:
    if id(recipe) not in known:
        known[id(recipe)] = recipe.function(
            *recipe._resolved(array_of, lambda part, _: _evaluated(part, array_of, known))
        )
    return known[id(recipe)]


def constant(node: Node) -> Constant:
    if not node.constant:
        raise Unsupported("its weights are computed from the input, or are changed by the model")
    if isinstance(node.op, ops.Permute):
        return Constant(np.transpose, (constant(node.input()), node.op.axes))
    if isinstance(node.op, ops.Slice):
        return Constant(_slice, (constant(node.input()), node.op.axis, node.op.start, node.shape[node.op.axis]))
    return Constant(np.asarray, (node,))


def vector(node: Node | None) -> Constant | None:
    """A bias, a scale or a statistic, which kernels take flat and in f32."""
    return Constant(_flat_f32, (constant(node),)) if node else None


def _flat_f32(array: Array) -> Array:
    return array.astype(np.float32, copy=False).ravel()


def _slice(array: Array, axis: int, start: int, count: int) -> Array:
    return array[(slice(None),) * axis + (slice(start, start + count),)]


def signed(integers: Array) -> Array:
    """Unsigned bytes are lowered by 128, as their zero points must then be too."""
    return np.asarray(integers ^ np.uint8(128)).view(np.int8) if integers.dtype == np.uint8 else integers
