"""A verbose line's sizes as benchdnn's shape, making up for what older versions left out of them or added.

Each function may amend the options and assumptions, which belong to this one line.
"""

import re

from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.layouts import ANY, parse_layout
from tunery.readers.benchdnn import shapes
from tunery.readers.verbose.template import EPSILON, LRN_ALPHA, Template

_OLD_MATMUL = re.compile(r"(?:b([0-9]+))?m([0-9]+)n([0-9]+)k([0-9]+)")
# What old versions print for the height, or the height and width, of a tensor that has none.
_UNIT_WINDOW_HEIGHT = re.compile(r"_ih1oh1kh1sh1(?:dh0)?ph0(?=_iw)")
_UNIT_AXES = {2: "ih1iw1", 3: "ih1"}


def window(line: Template, sizes: str) -> str:
    return _UNIT_WINDOW_HEIGHT.sub("", sizes) if line.source.rank == 3 else sizes


def inner_product(line: Template, sizes: str) -> str:
    if line.source.rank > 2 and "iw" not in sizes:
        _flatten(line)
    return sizes


def matmul(line: Template, sizes: str) -> str:
    if old := _OLD_MATMUL.fullmatch(sizes):
        batch, m, n, k = f"{old[1]}x" if old[1] else "", *old.groups()[1:]
        return f"{batch}{m}x{k}:{batch}{k}x{n}"
    return dims(line, sizes)


def sources(line: Template, sizes: str) -> str:
    return sizes.partition(" ")[0]  # the shape of dst may follow


def dims(line: Template, sizes: str) -> str:
    if not sizes.startswith("mb"):
        return sizes.removeprefix("x")
    keyed = shapes.keyed(_without_unit_axes(line, sizes), ("mb", "ic", *shapes.SPATIAL_KEYS), ("mb", "ic"))
    extents, rank = (keyed["mb"], keyed["ic"], *shapes.spatial(keyed)), line.source.rank
    if rank == 1 and max(extents[1:]) > 1:
        raise InvalidProblem(f"{sizes} does not fit a tensor with one axis")
    return "x".join(map(str, extents[:1] if rank == 1 else extents))


def with_epsilon(line: Template, sizes: str) -> str:
    return f"{_without_unit_axes(line, sizes)}eps{EPSILON}"


def lrn(line: Template, sizes: str) -> str:
    line.assumed += [] if "ls" in sizes else ["size 5 and beta 0.75"]
    return f"{_without_unit_axes(line, sizes)}alpha{LRN_ALPHA}"


def _without_unit_axes(line: Template, sizes: str) -> str:
    rank = line.source.rank
    if rank == 5 and "id" not in sizes:
        raise Unsupported("the line leaves out the depth of its 5D tensor")
    return re.sub(f"{_UNIT_AXES[rank]}(?![0-9])", "", sizes) if rank in _UNIT_AXES else sizes


def _flatten(line: Template) -> None:
    """Old versions give an inner product's features as one number, which is all that matters if both sides agree."""
    rank, options = line.source.rank, line.options
    src = parse_layout(line.source.layout, rank).order
    if options["wtag"] != ANY:
        weights = parse_layout(options["wtag"], rank).order
        if src[1:] not in (weights[1:], weights[:-1]):
            raise Unsupported("the line leaves out the spatial sizes, along which src and weights differ in layout")
        options["wtag"] = "ab" if weights[0] == 0 else "ba"
    options["stag"] = "ab"
    line.assumed.append(f"src flattened from {line.source.tag}")
