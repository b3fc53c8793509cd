"""Evaluates the operators with which exporters compute shapes. An array of objects holds symbolic sizes.

A rule gives the first result, whose shape and type are known by then. What it does not cover may fail in any way.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import numpy_helper

from tunery.graph import sizes
from tunery.graph.sizes import Size, Symbolic, is_static
from tunery.primitives.errors import Unsupported
from tunery.readers.onnx.shapes import Site, cuts


def _arrays(site: Site) -> list[Any]:
    return [site.array(position) for position in range(len(site.operator.input))]


def _each(plain: Callable[..., Any], symbolic: Callable[..., Any] | None = None) -> Callable[[Site], Any]:
    """`symbolic` takes the site and two integers, of which any may be symbolic."""

    def rule(site: Site) -> Any:
        arrays = _arrays(site)
        if symbolic and arrays[0].dtype.kind in "iuO":
            function = np.frompyfunc(functools.partial(symbolic, site), 2, 1)
            return functools.reduce(function, [array.astype(object) for array in arrays])
        return plain(*arrays)

    return rule


def _quotient(site: Site, dividend: Size, divisor: Size) -> Size:
    """ONNX rounds toward zero."""
    if isinstance(dividend, int) and isinstance(divisor, int):
        return abs(dividend) // abs(divisor) * (-1 if dividend * divisor < 0 else 1)
    site.assume.ordered(0, dividend)
    site.assume.ordered(1, divisor)
    return dividend // divisor


def _remainder(site: Site, dividend: Size, divisor: Size) -> Size:
    if site.given.get("fmod"):
        return dividend - _quotient(site, dividend, divisor) * divisor
    return sizes.call("mod", dividend, divisor)


def _equal(site: Site, first: Size, second: Size) -> bool:
    """Exporters compare a size with -1 before an Expand."""
    if first == second or is_static((first, second)):
        return first == second
    size, other = (first, second) if isinstance(first, Symbolic) else (second, first)
    site.assume.ordered(other, -1)
    site.assume.ordered(0, size)
    return False


def _smaller(site: Site, first: Size, second: Size) -> Size:
    """A length is taken to lie within its cap."""
    if is_static((first, second)) or not (isinstance(first, int) or isinstance(second, int)):
        return sizes.call("min", first, second)
    size, cap = (first, second) if isinstance(first, Symbolic) else (second, first)
    site.assume.ordered(size, cap)
    return size


def _constant(site: Site) -> Any:
    ((name, value),) = site.given.items()
    if name != "value":
        return value
    if value.data_location == value.EXTERNAL:
        raise Unsupported("its value is in another file")
    return numpy_helper.to_array(value)


def _filled(site: Site) -> Any:
    return np.full(site.array().tolist(), _constant(site).item() if site.given else 0)


def _slice(site: Site) -> Any:
    array = site.array()
    for axis, (start, count, step) in cuts(site).items():
        assert isinstance(start, int) and isinstance(count, int)
        array = array.take(start + step * np.arange(count), axis)
    return array


def _product(site: Site) -> Any:
    (_,) = site.shape()
    if site.given.get("noop_with_empty_axes"):
        raise Unsupported("it may reduce nothing")
    return sizes.product(site.array().tolist())


VALUES: dict[str, Callable[[Site], Any]] = {
    "Constant": _constant,
    "ConstantOfShape": _filled,
    "Shape": lambda site: site.shape()[site.given.get("start") : site.given.get("end")],
    "Size": lambda site: sizes.product(site.shape()),
    **dict.fromkeys(("Cast", "CastLike", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"), Site.array),
    "Transpose": lambda site: site.array().transpose(site.given.get("perm")),
    "Expand": lambda site: np.broadcast_arrays(site.array(), np.empty(site.array(1).tolist()))[0],
    "Concat": lambda site: np.concatenate(_arrays(site), site.given["axis"]),
    "Gather": lambda site: site.array().take(site.array(1), site.given.get("axis", 0)),
    "Slice": _slice,
    "Range": _each(np.arange),
    "ReduceProd": _product,
    "Where": _each(np.where),
    "Add": _each(np.add),
    "Sub": _each(np.subtract),
    "Mul": _each(np.multiply),
    "Neg": lambda site: site.array() * -1,
    "Div": _each(np.divide, _quotient),
    "Mod": _each(np.fmod, _remainder),
    "Equal": _each(np.equal, _equal),
    "Min": _each(lambda *arrays: functools.reduce(np.minimum, arrays), _smaller),
    "Max": _each(lambda *arrays: functools.reduce(np.maximum, arrays), lambda _, *pair: sizes.call("max", *pair)),
    "Ceil": _each(np.ceil),
    "Floor": _each(np.floor),
    "Sqrt": _each(np.sqrt),
    "Reciprocal": _each(np.reciprocal),
}
