"""The state of a graph's lowering: the layers so far, and where each node's result lies."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from tunery.graph import ops
from tunery.graph.constants import Array, Constant
from tunery.graph.layers import Form, Layer
from tunery.graph.nodes import Graph, Node
from tunery.graph.sizes import Shape, product
from tunery.graph.views import Buffer, View, canonical
from tunery.primitives.dtypes import FLOAT_TYPES, INT8_TYPES
from tunery.primitives.errors import Unsupported
from tunery.primitives.layouts import PLAIN
from tunery.primitives.movement import Reorder

MAX_RANK = 6


@dataclass(frozen=True)
class Quantizer:
    """`function(weights, bits, group)` gives integers and their f16 scales. It is passed in, as it is native code."""

    bits: int
    function: Callable[[Array, int, int], tuple[Array, Array]]


@dataclass(frozen=True)
class Settings:
    training: bool = False  # layers stay apart, as a backward pass needs them; such a graph is described, not run
    winograd: bool = True
    quantizer: Quantizer | None = None  # of linear layers


class Builder:
    def __init__(self, graph: Graph, settings: Settings) -> None:
        self.graph = graph
        self.settings = settings
        self.readers = graph.readers()
        self.layers: dict[Node, list[Layer]] = defaultdict(list)  # by the node in whose turn they run
        self.views: dict[Node, View] = {}  # of the nodes that layers compute
        self.open_layers: dict[Node, Layer] = {}  # by the node that alone sees their result, so more may be fused
        self.reasons: dict[Node, str] = {}  # why an operator that has a kernel is left to the framework
        self.turn: Node  # the node being lowered
        self._positions = {node: position for position, node in enumerate(graph.nodes)}
        self._converted: dict[tuple[Node | View, str], Buffer] = {}

    def type_of(self, *nodes: Node, integers: bool = False) -> str:
        """Their one element type. Raises Unsupported unless kernels can read them. `integers` admits s8 and u8."""
        for node in nodes:
            if not node.type:
                raise Unsupported("a tensor is not dense and on the CPU, or its shape is not known beforehand")
            if node.type not in FLOAT_TYPES + INT8_TYPES * integers or node.type != nodes[0].type:
                raise Unsupported(f"its tensors must all be of one supported floating-point type, not {node.type}")
            if 0 in node.shape or not 0 < len(node.shape) <= MAX_RANK:
                raise Unsupported(f"a tensor is empty, or has no axes or more than {MAX_RANK}")
        return nodes[0].type

    def position(self, node: Node) -> int:
        return self._positions[node]

    def layout(self, node: Node) -> str:
        """Where the node's result lies, or is likely to if the framework computes it."""
        return self.views[node].layout if node in self.views else node.layout

    def is_at_hand(self, node: Node) -> bool:
        """Whether a layer can read it without waiting for the framework."""
        return node in self.views or isinstance(node.op, ops.Input)

    def add(self, form: Form, dst: Buffer, **operands: Buffer | Constant | None) -> Layer:
        """Appends a layer. Raises InvalidProblem if it is no problem that tunery has."""
        form.at(self.graph.example)
        layer = Layer(self.turn, form, dst)
        for name, operand in operands.items():
            if isinstance(operand, Constant):
                layer.constants[name] = operand
            elif operand is not None:
                layer.inputs[name] = operand
        self.layers[self.turn].append(layer)
        return layer

    def define(self, node: Node, view: View, layer: Layer | None = None) -> None:
        """`layer` writes the view, and no other node sees it."""
        self.views[node] = view
        if layer and len(self.readers[node]) == 1 and not self.settings.training:
            self.open_layers[node] = layer

    def take_over(self, layer: Layer, source: Node) -> None:
        """The layer now computes the node in turn, and runs then. No memory holds `source` or what it viewed."""
        del self.views[source]
        while layer not in self.layers[source]:
            source = source.input()
            del self.views[source]
        self.layers[source].remove(layer)
        self.layers[self.turn].append(layer)

    def buffer(self, operand: Node | View, layout: str) -> Buffer:
        """Memory that holds the operand in this layout, after a reorder if it lies otherwise."""
        source = self.views.get(operand, operand) if isinstance(operand, Node) else operand
        if isinstance(source, Node) and source.same_as in self.reasons:
            source = source.same_as
        layout = canonical(layout, source.shape)
        if isinstance(source, View) and source.layout == layout:
            return source.buffer
        if (source, layout) not in self._converted:
            self._converted[source, layout] = self._convert(source, layout)
        return self._converted[source, layout]

    def view(self, node: Node) -> View:
        """The node's result as it lies, wherever it is computed."""
        return self.views.get(node) or View.of(self.buffer(node, node.layout))

    def broadcast(self, node: Node, rank: int) -> View:
        """With axes of size one in front, up to this many in all."""
        return self.reshaped(self.view(node), (1,) * (rank - len(node.shape)) + node.shape)

    def reshaped(self, view: View, shape: Shape) -> View:
        if product(shape) != product(view.shape):
            raise Unsupported("its sizes are not known to fit")
        if result := view.reshaped(shape):
            return result
        return View(self.buffer(view, PLAIN), shape, Buffer(shape, view.buffer.type, PLAIN).strides)

    def _convert(self, source: Node | View, layout: str) -> Buffer:
        if isinstance(source, Node):
            if source.origin is None:
                raise Unsupported("a part of it has no kernel")
            return Buffer(source.shape, source.type, layout, source)
        dtype = source.buffer.type
        form = Form.of(Reorder, shape=source.shape, src_type=dtype, src_layout=source.layout, dst_layout=layout)
        return self.add(form, Buffer(source.shape, dtype, layout), src=source.buffer).dst
