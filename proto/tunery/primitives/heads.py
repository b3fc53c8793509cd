"""Tensors of (batch, heads, tokens, width), as attention and its neighbours use them."""

import functools

from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.layouts import canonical_layout, given_layout, parse_layout

TOKENS_FIRST = "cabd"


def head_layout(op: str, name: str, tag: str, shape: tuple[int, ...]) -> str:
    """The canonical tag of any order of the axes that has the width innermost."""
    if not isinstance(tag, str):
        raise InvalidProblem(f"{tag!r} is not a layout")
    canonical = _with_whole_rows(given_layout(op, tag), tuple([min(size, 2) for size in shape]))
    if canonical is None:
        raise Unsupported(f"{name} in layout {tag} is not supported; its width must be innermost, as in abcd or acbd")
    return canonical


def has_whole_rows(tag: str, shape: tuple[int, ...]) -> bool:
    return _with_whole_rows(tag, tuple([min(size, 2) for size in shape])) is not None


@functools.lru_cache(maxsize=1024)
def _with_whole_rows(tag: str, shape: tuple[int, ...]) -> str | None:
    """Only whether a size is one matters, so the answer is kept for a model that meets a new length in every call."""
    layout = parse_layout(tag, 4)
    if layout.blocks or (shape[3] > 1 and layout.strides(shape)[3] > 1):
        return None
    return canonical_layout(tag, shape)
