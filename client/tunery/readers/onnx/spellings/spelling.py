"""What a rule writes its operators with."""

from collections import ChainMap
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

import numpy as np
from onnx import helper, numpy_helper

from tunery.graph.translating import require
from tunery.readers.onnx.protos import Operator
from tunery.readers.onnx.shapes import Site

Results: TypeAlias = dict[int, str]  # which tensor each of the original's results is
Rule: TypeAlias = Callable[["Spelling"], Results]


class Spelling:
    """The operators that take the place of one. `element` gives a tensor's type.

    What an earlier one has `spelled` is not spelled again, so all layers of a model share one mask. The spelling is
    right only for runs in which all elements of its `conditions` are true.
    """

    def __init__(self, site: Site, element: Callable[[str], int], spelled: dict[Hashable, str]) -> None:
        self.site, self.given, self.element = site, site.given, element
        self.floats = element(self.input(0))  # the type of its numbers
        self.conditions: list[str] = []
        self._operators: list[Operator] = []
        self._spelled = ChainMap[Hashable, str]({}, spelled)

    def input(self, position: int) -> str:
        return str(self.site.operator.input[position]) if self.site.has(position) else ""

    def expect(self, *known: str, inputs: int, **defaults: Any) -> None:
        """Later versions of an operator add inputs and attributes, which must not go unnoticed."""
        require(not any(self.site.operator.input[inputs:]))
        require(all(name in known or defaults.get(name) == value for name, value in self.given.items()))

    def __call__(self, op_type: str, *inputs: str, **given: Any) -> str:
        key, original = (op_type, inputs, repr(given)), self.site.operator
        if key not in self._spelled:
            self._spelled[key] = result = f"{original.output[0]}/tunery:{len(self._operators)}"
            name = original.name and f"{original.name}/{op_type}:{len(self._operators)}"  # no two may share one
            self._operators.append(helper.make_node(op_type, inputs, [result], name, **given))
        return self._spelled[key]

    def integers(self, values: Any) -> str:
        return self("Constant", value=numpy_helper.from_array(np.array(values, np.int64)))

    def number(self, value: float) -> str:
        return self("Constant", value=helper.make_tensor("", self.floats, (), [value]))

    def size(self, position: int, axis: int) -> str:
        """Of an input. Equal sizes are one tensor."""
        if (key := self.site.shape(position)[axis]) not in self._spelled:
            self._spelled[key] = self("Gather", self("Shape", self.input(position)), self.integers(axis))
        return self._spelled[key]

    def plus(self, tensor: str, term: str) -> str:
        return self("Add", tensor, term) if tensor and term else tensor or term

    def cut(self, tensor: str, axis: int, start: Any, count: Any) -> str:
        return tensor and self("Slice", tensor, *map(self.integers, ([start], [start + count], [axis])))

    def finish(self, results: Results) -> list[Operator]:
        for position, name in enumerate(self.site.operator.output):
            if name:
                self._operators.append(helper.make_node("Identity", [results[position]], [name]))
        own, earlier = self._spelled.maps
        earlier.update(own)
        return self._operators
