"""PyTorch's symbolic sizes as the graph's. Nothing here adds a guard."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.fx import Node

from tunery.graph import sizes
from tunery.graph.sizes import Shape, Size, Values
from tunery.integrations.pytorch.aten import aten
from tunery.primitives.errors import Unsupported

_FUNCTIONS = {
    "FloorDiv": "floor_div",
    "CleanDiv": "floor_div",
    "Mod": "mod",
    "PythonMod": "mod",
    "Max": "max",
    "Min": "min",
}


class Symbols:
    """The symbols that the graph's inputs decide. Others depend on data."""

    def __init__(self, placeholders: Sequence[Node]) -> None:
        self.example: dict[str, int] = {}
        self._places: dict[str, tuple[int, int | None]] = {}  # an input, and its axis unless it is a number
        self._known: dict[Any, Size] = {}
        for position, node in enumerate(placeholders):
            value = node.meta.get("val")
            is_tensor = isinstance(value, torch.Tensor) and not value.is_nested
            for axis, size in enumerate(value.shape) if is_tensor else [(None, value)]:
                if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol and size.node.hint is not None:
                    self._places.setdefault(str(size.node.expr), (position, axis))
                    self.example[str(size.node.expr)] = int(size.node.hint)
        self._twins = _cache_lengths(placeholders, self.example)

    def numbers(self, inputs: Sequence[Any]) -> tuple[int, ...]:
        """Their values in a call, in the order of `example`."""
        return tuple([inputs[at] if axis is None else inputs[at].shape[axis] for at, axis in self._places.values()])

    def values(self, numbers: Sequence[int]) -> Values:
        """Raises Unsupported unless the caches that were equally long in the example still are."""
        values = dict(zip(self.example, numbers, strict=True))
        if any(values[name] != values[twin] for name, twin in self._twins.items()):
            raise Unsupported("its caches differ in length")
        return values

    def shape(self, numbers: Iterable[Any]) -> Shape:
        """Raises Unsupported if the inputs' sizes do not decide one."""
        return tuple(self._size(each.node.expr) if isinstance(each, torch.SymInt) else each for each in numbers)

    def _size(self, expression: Any) -> Size:
        if expression not in self._known:
            self._known[expression] = self._convert(expression)
        return self._known[expression]

    def _convert(self, expression: Any) -> Size:
        if expression.is_Integer:
            return int(expression)
        if expression.is_Symbol and str(expression) in self._places:
            return sizes.symbol(self._twins.get(str(expression), str(expression)))
        operands = [self._size(operand) for operand in expression.args]
        if expression.is_Add:
            return sum(operands)
        if expression.is_Mul:
            return sizes.product(operands)
        if expression.is_Pow and isinstance(operands[1], int) and operands[1] > 0:
            return sizes.product([operands[0]] * operands[1])
        if function := _FUNCTIONS.get(type(expression).__name__):
            return sizes.call(function, *operands)
        raise Unsupported("a size depends on data")


def _cache_lengths(placeholders: Sequence[Node], example: Values) -> dict[str, str]:
    """For the length of each cache, that of the first one as long.

    PyTorch gives each layer's keys and values a symbol of their own. With one symbol, all layers share their plans.
    """
    first: dict[int, str] = {}
    twins = {}
    for node in placeholders:
        value = node.meta.get("val")
        is_joined = any(user.target == aten.cat.default and user.args[1:] in ((2,), (-2,)) for user in node.users)
        if is_joined and value.dim() == 4 and isinstance(value.shape[2], torch.SymInt):
            name = str(value.shape[2].node.expr)
            if name in example:
                twins[name] = first.setdefault(example[name], name)
    return twins
