"""The two ways that benchdnn writes sizes: keyed (`mb1ic64ih56`) and as dimensions (`64x32:32x16`)."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.readers import values

Sizes = Mapping[str, Any]

SPATIAL_KEYS = ("id", "ih", "iw")
WINDOW_KEYS = tuple(kind + axis for axis in "dhw" for kind in "iokspd")
_REAL_KEYS = ("eps", "alpha", "beta", "k")
_PAIR = re.compile(rf"_*([a-z]+)({values.NUMBER})_*")
_COUNT = re.compile(r"\*([0-9]{1,9})(?![0-9])")
_DIMS = re.compile(r"[0-9]+(?:[x:][0-9]+)*")
_ZERO_SIZE = re.compile(r"(?:^|[x:]|mb|[io]c)0+(?![0-9.])")


def split_name(word: str) -> tuple[str, str, int]:
    """The sizes, the name, and how often the name says that the problem occurs."""
    sizes, *rest = re.split(r"(?<=[0-9_])[nN](?![bB][0-9])", word, maxsplit=1)
    name = rest[0].strip("\"'") if rest else ""
    counts = _COUNT.findall(name)
    count = max(int(counts[-1]), 1) if counts else 1
    return sizes.strip("\"'_").lower().replace("\N{MULTIPLICATION SIGN}", "x"), _COUNT.sub("", name), count


def keyed(text: str, keys: Collection[str], required: Collection[str] = ("ic",)) -> Sizes:
    sizes: dict[str, float] = {}
    position = 0
    while position < len(text):
        pair = _PAIR.match(text, position)
        if not pair:
            raise InvalidProblem(f"cannot read {text[position:]!r} in {text}: expected a key and a number, as in ic64")
        key, number = pair.groups()
        if key not in keys:
            raise InvalidProblem(f"unknown key {key!r} in {text}; the keys here are {' '.join(keys)}")
        # As in benchdnn, a repeated key takes its last value.
        sizes[key] = values.real(key, number) if key in _REAL_KEYS else values.integer(key, number)
        position = pair.end()
    _require(sizes, required)
    return sizes


def dims(text: str, counts: Collection[int] | None = (1,)) -> list[tuple[int, ...]]:
    """Shapes joined by colons; `counts` is how many there may be."""
    if "*" in text:
        raise Unsupported(f"sizes that are known only at run time ({text}) are not supported")
    shapes = [tuple(values.integer(f"a size in {text}", size) for size in part.split("x")) for part in text.split(":")]
    if counts and len(shapes) not in counts:
        raise InvalidProblem(f"{text} has {len(shapes)} shapes joined by ':', but this op takes {min(counts)}")
    return shapes


def same_rank(shapes: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """benchdnn gives a shorter shape trailing ones, where NumPy would give it leading ones."""
    rank = max(map(len, shapes))
    return [shape + (1,) * (rank - len(shape)) for shape in shapes]


def has_zero_size(text: str) -> bool:
    return bool(_ZERO_SIZE.search(text))


def spatial(sizes: Sizes) -> tuple[int, ...]:
    return tuple(sizes[f"i{axis}"] for axis in _axes(sizes, "i"))


def window(sizes: Sizes, transposed: bool = False) -> dict[str, Any]:
    """The fields of a `Window`."""
    axes = [_window_axis(sizes, axis, transposed) for axis in _axes(sizes, "iokspd")]
    if not axes:
        raise InvalidProblem("the shape needs an input and a kernel size, as in ih56kh3")
    fields = ("input", "kernel", "stride", "dilation", "padding", "padding_end")
    return dict(zip(fields, zip(*axes, strict=True), strict=True))


def implied_op(text: str) -> str | None:
    """The op of a shape whose keys fit only one. A transposed convolution has to be asked for."""
    if _DIMS.fullmatch(text):
        shapes = [part.split("x") for part in text.split(":")]
        multiplies = len(shapes) == 2 and len(shapes[0]) == len(shapes[1]) > 1 and shapes[0][-1] == shapes[1][-2]
        # Shapes that differ along one axis at most could also be concatenated.
        return "matmul" if multiplies and sum(a != b for a, b in zip(*shapes, strict=True)) > 1 else None
    keys = set(re.findall(r"[a-z]+", text))
    if keys & {"kd", "kh", "kw"}:
        return "conv" if "oc" in keys else "pool" if "g" not in keys else None
    if "oc" in keys:
        return "ip" if keys <= {"mb", "ic", "oc", *SPATIAL_KEYS} else "conv"
    if "g" in keys:
        return "gnorm"
    return "bnorm" if "eps" in keys else "lrn" if keys & {"ls", "alpha", "beta", "k"} else None


def _axes(sizes: Sizes, kinds: str) -> str:
    """For each spatial axis, the letter of the keys that give its sizes."""
    given = "".join(axis for axis in "dhw" if any(kind + axis in sizes for kind in kinds))
    if given in ("dh", "dw"):
        raise InvalidProblem("a shape with d keys needs both h and w keys, or neither")
    return {"h": "hh", "d": "ddd"}.get(given, given)


def _window_axis(sizes: Sizes, axis: str, transposed: bool) -> tuple[int, ...]:
    _require(sizes, (f"i{axis}", f"k{axis}"))
    size, kernel, output, padding = (sizes.get(kind + axis, 0) for kind in "ikop")
    stride, dilation = sizes.get(f"s{axis}", 1), sizes.get(f"d{axis}", 0) + 1
    for kind, least in ("i", 1), ("o", 1), ("k", 1), ("s", 1), ("d", 0):
        if sizes.get(kind + axis, least) < least:
            raise InvalidProblem(f"{kind}{axis} must be at least {least}, not {sizes[kind + axis]}")
    span = (kernel - 1) * dilation + 1
    if not output:
        output = (
            (size - 1) * stride + span - 2 * padding if transposed else _divide(size - span + 2 * padding, stride) + 1
        )
    if output < 1:
        raise InvalidProblem(f"a kernel that spans {span} with padding {padding} leaves no output for i{axis}{size}")
    steps, covered = (size, output) if transposed else (output, size)
    both_ends = (steps - 1) * stride + span - covered
    if f"o{axis}" in sizes and f"p{axis}" not in sizes:
        padding = _divide(both_ends, 2)
    return size, kernel, stride, dilation, padding, both_ends - padding


def _divide(dividend: int, divisor: int) -> int:
    """Toward zero, as benchdnn does."""
    return dividend // divisor if dividend >= 0 else -(-dividend // divisor)


def _require(sizes: Sizes, keys: Collection[str]) -> None:
    if missing := [key for key in keys if key not in sizes]:
        raise InvalidProblem(f"the shape lacks {' and '.join(missing)}")
