"""Tensors of (batch, heads, tokens, width), as attention and its neighbours use them."""

from tunery.primitives.errors import Unsupported
from tunery.primitives.layouts import canonical_layout, given_layout, parse_layout

TOKENS_FIRST = "cabd"


def head_layout(op: str, name: str, tag: str, shape: tuple[int, ...]) -> str:
    """The canonical tag of any order of the axes that has the width innermost."""
    canonical = canonical_layout(given_layout(op, tag), shape)
    if not has_whole_rows(tag, shape):
        raise Unsupported(f"{name} in layout {tag} is not supported; its width must be innermost, as in abcd or acbd")
    return canonical


def has_whole_rows(tag: str, shape: tuple[int, ...]) -> bool:
    layout = parse_layout(tag, 4)
    inside = layout.order[layout.order.index(3) + 1 :]
    return not layout.blocks and (not inside or shape[3] == 1 or all(shape[axis] == 1 for axis in inside))
