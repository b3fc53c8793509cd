"""What several rules decide alike."""

from tunery.graph.builder import Builder
from tunery.graph.nodes import Node
from tunery.graph.sizes import Shape
from tunery.graph.views import Buffer, canonical
from tunery.primitives.errors import Unsupported
from tunery.primitives.layouts import CHANNELS_LAST, PLAIN


def result(node: Node, layout: str, shape: Shape = ()) -> Buffer:
    shape = shape or node.shape
    return Buffer(shape, node.type, canonical(layout, shape))


def image_layout(builder: Builder, node: Node) -> str:
    """Channels-last, unless the tensor is known to be plain. What the framework computes follows the layers."""
    is_plain = canonical(builder.layout(node), node.shape) == canonical(PLAIN, node.shape)
    return PLAIN if builder.is_at_hand(node) and is_plain else CHANNELS_LAST


def require_at_hand(builder: Builder, *nodes: Node) -> None:
    """An op that only streams memory is worth taking from the framework where that keeps a region whole."""
    if not any(map(builder.is_at_hand, nodes)) and not builder.settings.training:
        raise Unsupported("it follows an operator that has no kernel")
