"""oneDNN gives grouped convolution weights a leading group axis. tunery's have none: (OC, IC / groups, ...)."""

import re

from tunery.primitives.errors import Unsupported
from tunery.primitives.layouts import ANY, CHANNELS_LAST, Layout, parse_layout


def outer_letters(tag: str) -> str:
    return re.split(r"[0-9_]", tag, maxsplit=1)[0].lower()


def lettered(tag: str) -> str:
    """Respells a tag that names a group axis (`gOIhw8i8o`) in the letters `abc...`."""
    outer = outer_letters(tag)
    if "g" not in outer or "o" not in outer:
        return tag
    names = "goi" + "dhw"[max(0, 6 - len(outer)) :]
    letters = "abcdef"[: len(names)]
    return tag.translate(str.maketrans(names + names.upper(), letters + letters.upper()))


def ungrouped_layout(tag: str, groups: int, shape: tuple[int, ...], assumed: list[str]) -> str:
    """`shape` is tunery's. A tag with as many axes as that is taken to be over them."""
    tag = lettered(tag)
    outer = outer_letters(tag)
    if tag == CHANNELS_LAST and groups > 1:
        assumed.append("weights channels-last within each group (axb)")
    if tag == ANY or not ("c" in outer if "x" in outer else len(outer) == len(shape) + 1):
        return tag
    layout = parse_layout(tag.replace("x", "defg"[: len(shape) - 2]), len(shape) + 1)
    sizes = (groups, shape[0] // groups, *shape[1:])
    # The group axis and the output channels become one, so nothing may lie between them.
    significant = [axis for axis in layout.order if sizes[axis] > 1]
    adjacent = min(sizes[:2]) == 1 or significant.index(0) + 1 == significant.index(1)
    if layout.blocks or not adjacent:
        raise Unsupported(f"grouped weights in layout {tag} are not supported; use any")
    dropped = 0 if sizes[1] > 1 else 1
    return Layout(tuple(max(axis - 1, 0) for axis in layout.order if axis != dropped)).tag


def ungrouped_mask(mask: int, groups: int, out_channels: int) -> int:
    if 1 < groups < out_channels and mask & 3 in (1, 2):
        raise Unsupported(f"mask {mask} of grouped weights is not supported; mask 3 is per output channel")
    varies = mask & 3 if groups == 1 else mask & 1
    return mask >> 2 << 1 | bool(varies)
