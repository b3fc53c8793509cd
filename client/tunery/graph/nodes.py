"""The graph that a front end builds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tunery.graph.ops import Number, Op, Opaque
from tunery.graph.sizes import Shape, Values
from tunery.primitives.layouts import PLAIN


@dataclass(eq=False, repr=False)
class Node:
    """One result, and two ways to compute it: tunery's is `op` of `inputs`, the framework's is `origin` of `needs`.

    A node without an origin is a step that the front end added. Only tunery can compute it.
    """

    op: Op
    inputs: tuple["Node | None", ...] = ()
    type: str = ""  # empty unless it is a dense tensor on the CPU whose shape is known
    shape: Shape = ()
    layout: str = PLAIN  # in which the framework is likely to hold it
    origin: Any = None
    needs: tuple["Node", ...] = ()
    name: str = ""  # where it is in the model
    label: str = ""  # what the framework calls the operator, if that does any work
    constant: bool = False  # it depends on weights alone
    same_as: "Node | None" = None  # an earlier one with the same result, as each layer's copy of a mask has
    has_effects: bool = False  # it must run, in its turn, as a check or a random draw must

    @property
    def sources(self) -> tuple["Node", ...]:
        """What it reads if all goes well."""
        return self.needs if isinstance(self.op, Opaque) else tuple(filter(None, self.inputs))

    def input(self, position: int = 0) -> "Node":
        """One that the op cannot do without."""
        node = self.inputs[position]
        assert node is not None
        return node

    def __repr__(self) -> str:
        return f"<{self.name}: {self.op} {self.type}{list(self.shape)}>"


def number(value: float) -> Node:
    return Node(Number(value), constant=True)


@dataclass
class Graph:
    """Each node comes after those that it reads. `example` has sizes at which the model runs.

    A cache that grows in place has strides of its own, which not every framework's caller may be handed.
    """

    nodes: Sequence[Node]
    outputs: Sequence[Node]
    example: Values
    may_grow_caches: bool = True

    def readers(self) -> dict[Node, list[Node | None]]:
        """Of every node that matters. None stands for the model's caller, or for the node's own effects."""
        readers: dict[Node, list[Node | None]] = defaultdict(list)
        for node in (*self.outputs, *(node for node in self.nodes if node.has_effects)):
            readers[node].append(None)
        for node in reversed(self.nodes):
            if node in readers:
                for source in dict.fromkeys(node.sources):
                    readers[source].append(node)
        return dict(readers)
