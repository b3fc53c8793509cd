"""Completes a template with a line's sizes, making up for what older versions left out of them or added."""

import re

from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.layouts import ANY, is_layout, parse_layout
from tunery.primitives.problem import Problem
from tunery.readers.benchdnn import options as benchdnn
from tunery.readers.benchdnn import shapes
from tunery.readers.benchdnn.settings import Settings
from tunery.readers.commands import Decoded
from tunery.readers.verbose.template import EPSILON, LRN_ALPHA, Template

_OLD_MATMUL = re.compile(r"(?:b([0-9]+))?m([0-9]+)n([0-9]+)k([0-9]+)")
# What old versions print for the height, or the height and width, of a tensor that has none.
_UNIT_WINDOW_HEIGHT = re.compile(r"_ih1oh1kh1sh1(?:dh0)?ph0(?=_iw)")
_UNIT_AXES = {2: "ih1iw1", 3: "ih1"}


def decode(template: Template, sizes: str) -> Decoded:
    options, assumed = dict(template.options), list(template.assumed)
    problem = benchdnn.build(template.op, _shape(template, sizes.strip(), options, assumed), Settings(options, assumed))
    result = next(iter(problem.outputs.values()))
    for tensor in template.followers:
        if tensor.type != result.type or not is_layout(tensor.layout, result.layout, result.shape):
            raise Unsupported(f"{problem.op} whose {tensor.name} has another type or layout than src is not supported")
    return Decoded(problem, (*assumed, *_values_left_out(problem)))


def _shape(template: Template, sizes: str, options: dict[str, str], assumed: list[str]) -> str:
    op, rank = template.op, template.source.rank
    if op == "matmul" and (old := _OLD_MATMUL.fullmatch(sizes)):
        batch, m, n, k = f"{old[1]}x" if old[1] else "", *old.groups()[1:]
        return f"{batch}{m}x{k}:{batch}{k}x{n}"
    if op == "concat":
        return sizes.partition(" ")[0]  # the shape of dst may follow
    if op in ("conv", "deconv", "pool"):
        return _UNIT_WINDOW_HEIGHT.sub("", sizes) if rank == 3 else sizes
    if op == "ip":
        if rank > 2 and "iw" not in sizes:
            _flatten(template, options, assumed)
        return sizes
    if not sizes.startswith("mb") and op not in ("bnorm", "lrn"):
        return sizes.removeprefix("x")
    return _activation_shape(op, rank, sizes, assumed)


def _activation_shape(op: str, rank: int, sizes: str, assumed: list[str]) -> str:
    if rank in _UNIT_AXES:
        sizes = re.sub(f"{_UNIT_AXES[rank]}(?![0-9])", "", sizes)
    if rank == 5 and "id" not in sizes:
        raise Unsupported("the line leaves out the depth of its 5D tensor")
    if op == "bnorm":
        return f"{sizes}eps{EPSILON}"
    if op == "lrn":
        assumed += [] if "ls" in sizes else ["size 5 and beta 0.75"]
        return f"{sizes}alpha{LRN_ALPHA}"
    keyed = shapes.keyed(sizes, ("mb", "ic", *shapes.SPATIAL_KEYS), ("mb", "ic"))
    extents = (keyed["mb"], keyed["ic"], *shapes.spatial(keyed))
    if rank == 1 and max(extents[1:]) > 1:
        raise InvalidProblem(f"{sizes} does not fit a tensor with one axis")
    return "x".join(map(str, extents[:1] if rank == 1 else extents))


def _flatten(template: Template, options: dict[str, str], assumed: list[str]) -> None:
    """Old versions give an inner product's features as one number, which is all that matters if both sides agree."""
    rank = template.source.rank
    src = parse_layout(template.source.layout, rank).order
    if options["wtag"] != ANY:
        weights = parse_layout(options["wtag"], rank).order
        if src[1:] not in (weights[1:], weights[:-1]):
            raise Unsupported("the line leaves out the spatial sizes, along which src and weights differ in layout")
        options["wtag"] = "ab" if weights[0] == 0 else "ba"
    options["stag"] = "ab"
    assumed.append(f"src flattened from {template.source.tag}")


def _values_left_out(problem: Problem) -> list[str]:
    names = [
        name
        for name, spec in problem.inputs.items()
        if name.endswith(("_scales", "_zero_points")) and spec.default is None
    ]
    return [f"{', '.join(names)} given at run time"] if names else []
