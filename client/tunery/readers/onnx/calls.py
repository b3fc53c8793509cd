"""An operator as the rules that translate it see it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tunery.graph import ops
from tunery.graph.nodes import Node
from tunery.graph.sizes import Shape
from tunery.graph.views import last_two_swapped
from tunery.primitives.errors import Unsupported
from tunery.readers.onnx.model import Model
from tunery.readers.onnx.protos import Operator, attributes, kind


@dataclass(frozen=True)
class Call:
    model: Model
    operator: Operator
    given: dict[str, Any]  # the attributes
    nodes: Mapping[str, Node]  # those so far, by their tensors
    result: Node
    add: Callable[[Node], None]

    @property
    def inputs(self) -> list[Node | None]:
        return [self.nodes[name] if name else None for name in self.operator.input]

    def behind(self, position: int, wanted: str) -> "Call | None":
        """The operator that computes an input, if it is of the wanted kind."""
        at = self.model.producers.get(self.operator.input[position])
        if at is None or kind(operator := self.model.operators[at]) != wanted:
            return None
        return replace(self, operator=operator, given=attributes(operator))

    def optional(self, position: int) -> Node | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def tensor(self, position: int = 0) -> Node:
        node = self.inputs[position]
        if node is None:
            raise Unsupported("the operator is malformed")
        return node

    def parameter(self, name: str, position: int) -> Any:
        """An attribute that later opsets made an input."""
        return self.model.value(self.operator.input[position]) if self.optional(position) else self.given.get(name)

    def step(self, op: ops.Op, src: Node, shape: Shape) -> Node:
        """One that the model lacks."""
        self.add(node := Node(op, (src,), src.type, shape, name=self.result.name, constant=src.constant))
        return node

    def transposed(self, src: Node) -> Node:
        axes = last_two_swapped(len(src.shape))
        return self.step(ops.Permute(axes), src, tuple(src.shape[axis] for axis in axes))
