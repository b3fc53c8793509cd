"""The shapes of results where ONNX's inference falls short: it does no arithmetic on symbols, and knows no extensions.

A rule gives a shape for each leading result. It may fail in any way for what it does not cover.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tunery.graph.constants import Array
from tunery.graph.sizes import Shape, Size, Symbolic, is_static, product
from tunery.graph.translating import require
from tunery.readers.onnx.assumptions import Assumptions
from tunery.readers.onnx.protos import MICROSOFT, Operator, attributes, kind

_PADDED = ("AveragePool", "ConvTranspose", "LpPool", "MaxPool")
_TO_THE_END = 2**31 - 1
_FEW = 16  # a cut at up to this many elements is taken to lie inside a symbolic axis, and a later one to be a cap


@dataclass(frozen=True)
class Site:
    """An operator, and what is known of its inputs. An array of objects holds symbolic sizes."""

    operator: Operator
    given: dict[str, Any]  # the attributes
    shape_of: Callable[[str], Shape]
    array_of: Callable[[str], Array]
    assume: Assumptions

    def has(self, position: int) -> bool:
        return any(self.operator.input[position : position + 1])

    def shape(self, position: int = 0) -> Shape:
        return self.shape_of(self.operator.input[position])

    def shapes(self) -> list[Shape]:
        return [self.shape_of(name) for name in self.operator.input]

    def array(self, position: int = 0) -> Array:
        return self.array_of(self.operator.input[position])

    def parameter(self, name: str, position: int) -> Any:
        """An attribute that later opsets made an input."""
        return self.array(position).ravel().tolist() if self.has(position) else self.given.get(name)


def _same(site: Site) -> list[Shape]:
    return [site.shape()]


def _broadcast(site: Site) -> list[Shape]:
    require("axis" not in site.given)
    return [site.assume.broadcast(*site.shapes())]


def _sizes(site: Site, position: int) -> Shape:
    shape = tuple(site.array(position).tolist())
    for size in shape:
        site.assume.ordered(0, size)
    return shape


def _matmul(site: Site) -> list[Shape]:
    left, right = site.shape(0), site.shape(1)
    site.assume.equal(left[-1], right[-2:][0])
    return [(*site.assume.broadcast(left[:-2], right[:-2]), *left[-2:-1], *right[1:][-1:])]


def _gemm(site: Site) -> list[Shape]:
    rows, depth = site.shape(0)[:: -1 if site.given.get("transA") else 1]
    inner, columns = site.shape(1)[:: -1 if site.given.get("transB") else 1]
    site.assume.equal(depth, inner)
    return [(rows, columns)]


def _reshape(site: Site) -> list[Shape]:
    source, target = site.shape(), site.array(1).tolist()
    for axis, size in enumerate(target):
        if isinstance(size, Symbolic):
            site.assume.ordered(1, size)  # 0 and -1 mean something else
        elif size == 0 and not site.given.get("allowzero"):
            target[axis] = source[axis]
    if -1 in target:
        others = product(size for size in target if size != -1)
        site.assume.ordered(1, others)
        target[target.index(-1)] = product(source) // others
    site.assume.equal(product(source), product(target))
    return [tuple(target)]


def _flatten(site: Site) -> list[Shape]:
    axis = site.given.get("axis", 1)
    return [(product(site.shape()[:axis]), product(site.shape()[axis:]))]


def _concat(site: Site) -> list[Shape]:
    first, *others = site.shapes()
    joined, result = site.given["axis"] % len(first), list(first)
    for shape in others:
        for axis, (own, size) in enumerate(zip(result, shape, strict=True)):
            result[axis] = own + size if axis == joined else site.assume.equal(own, size)
    return [tuple(result)]


def cuts(site: Site) -> dict[int, tuple[Size, Size, int]]:
    """A Slice's start, count and step, by axis."""
    shape, starts, ends = site.shape(), site.parameter("starts", 1), site.parameter("ends", 2)
    axes, steps = site.parameter("axes", 3) or range(len(starts)), site.parameter("steps", 4) or [1] * len(starts)
    found: dict[int, tuple[Size, Size, int]] = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        size = shape[axis]
        if isinstance(size, int) and is_static((start, end, step)):
            taken = range(size)[start:end:step]
            require(step > 0 or start >= -size)  # ONNX clamps it to the first element
            found[axis % len(shape)] = taken.start, len(taken), step
        else:
            require(step > 0)
            first, last = _position(site.assume, start, size), _position(site.assume, end, size)
            site.assume.ordered(first, last)
            found[axis % len(shape)] = first, (last - first + step - 1) // step, step
    return found


def _position(assume: Assumptions, index: Size, size: Size) -> Size:
    """From the start of an axis, and within it."""
    if isinstance(index, Symbolic):
        if all(coefficient < 0 for _, coefficient in index.terms):
            assume.ordered(index, -1)
            index += size
    elif abs(index) >= _TO_THE_END:
        return size if index > 0 else 0
    elif isinstance(size, int):
        return slice(index).indices(size)[1]
    elif abs(index) > _FEW:
        assume.ordered(size, abs(index))
        return size if index > 0 else 0
    elif index < 0:
        index += size
    assume.ordered(0, index)
    assume.ordered(index, size)
    return index


def _slice(site: Site) -> list[Shape]:
    found = cuts(site)
    return [tuple(found[axis][1] if axis in found else size for axis, size in enumerate(site.shape()))]


def _split(site: Site) -> list[Shape]:
    shape, count = site.shape(), len(site.operator.output)
    axis = site.given.get("axis", 0) % len(shape)
    parts = site.parameter("split", 1)
    if not parts:
        part = (shape[axis] + count - 1) // count if isinstance(shape[axis], int) else shape[axis] // count
        parts = [*[part] * (count - 1), shape[axis] - part * (count - 1) if "num_outputs" in site.given else part]
    site.assume.equal(sum(parts), shape[axis])
    return [(*shape[:axis], part, *shape[axis + 1 :]) for part in parts]


def _pad(site: Site) -> list[Shape]:
    shape, pads = list(site.shape()), site.parameter("pads", 1)
    axes = site.parameter("axes", 3) or range(len(shape))
    for axis, begin, end in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        shape[axis] += begin + end
    return [tuple(shape)]


def _tile(site: Site) -> list[Shape]:
    return [tuple(size * count for size, count in zip(site.shape(), _sizes(site, 1), strict=True))]


def _range(site: Site) -> list[Shape]:
    start, limit, step = (site.array(position).item() for position in range(3))
    require(isinstance(step, int) and step > 0)
    site.assume.ordered(start, limit)
    return [((limit - start + step - 1) // step,)]


def _resize(site: Site) -> list[Shape]:
    mode, policy = site.given.get("coordinate_transformation_mode"), site.given.get("keep_aspect_ratio_policy")
    require("axes" not in site.given and mode != b"tf_crop_and_resize" and policy in (None, b"stretch"))
    if site.has(3):
        return [_sizes(site, 3)]
    scales = site.array(2 if site.has(2) else 1).tolist()
    pairs = list(zip(site.shape(), scales, strict=True))
    require(all(scale.is_integer() or (isinstance(size, int) and (size * scale).is_integer()) for size, scale in pairs))
    return [tuple(int(size * scale) if isinstance(size, int) else size * int(scale) for size, scale in pairs)]


def has_disputed_padding(operator: Operator) -> bool:
    """Whether ONNX Runtime derives other padding for it than ONNX's inference does, so that only a run can tell."""
    given = attributes(operator) if kind(operator) in _PADDED else {}
    is_derived = given.get("auto_pad", b"").startswith(b"SAME") or "output_shape" in given
    if kind(operator) == "ConvTranspose":
        return is_derived and any(given.get("output_padding", ()))
    return is_derived and max(given.get("dilations", [1])) > 1


def _windows(site: Site, kernel: Sequence[Size]) -> Shape:
    """How many there are along each spatial axis."""
    given, rank = site.given, len(kernel)
    strides, dilations = (given.get(name, [1] * rank) for name in ("strides", "dilations"))
    pads, is_same = given.get("pads", [0] * 2 * rank), given.get("auto_pad", b"").startswith(b"SAME")
    counts = []
    for axis, (size, stride) in enumerate(zip(site.shape()[2:], strides, strict=True)):
        padding, extent = pads[axis] + pads[rank + axis], (kernel[axis] - 1) * dilations[axis] + 1
        if kind(site.operator) == "ConvTranspose":
            require(not is_same and "output_shape" not in given)
            counts.append((size - 1) * stride + extent - padding + given.get("output_padding", [0] * rank)[axis])
        elif is_same:
            counts.append((size + stride - 1) // stride)
        else:
            site.assume.ordered(extent, size + padding)
            counts.append((size + padding - extent + (stride - 1) * given.get("ceil_mode", 0)) // stride + 1)
            if given.get("ceil_mode") and isinstance(size, int):
                counts[-1] -= (counts[-1] - 1) * stride >= size + pads[axis]
            elif given.get("ceil_mode"):
                site.assume.ordered((counts[-1] - 1) * stride + 1, size + pads[axis])
    return tuple(counts)


def _convolution(site: Site) -> list[Shape]:
    (batch, channels, *_), (first, second, *kernel) = site.shape(0), site.shape(1)
    grouped = second * site.given.get("group", 1)
    inputs, outputs = (first, grouped) if kind(site.operator) == "ConvTranspose" else (grouped, first)
    site.assume.equal(channels, inputs)
    return [(batch, outputs, *_windows(site, kernel))]


def _pool(site: Site) -> list[Shape]:
    return [(*site.shape()[:2], *_windows(site, site.given["kernel_shape"]))] * len(site.operator.output)


def _n_bits_product(site: Site) -> list[Shape]:
    site.assume.equal(site.shape()[-1], site.given["K"])
    return [(*site.shape()[:-1], site.given["N"])]


def _embedding(site: Site) -> list[Shape]:
    embedded = (*site.shape(0), site.shape(2)[1])
    return [embedded, embedded[:1], embedded]


def _attention(site: Site) -> list[Shape]:
    return [(*site.shape()[:2], site.given.get("qkv_hidden_sizes", [site.shape(1)[1] // 3])[-1])]


def _grouped_attention(site: Site) -> list[Shape]:
    batch, tokens, width = site.shape()
    heads = site.given["num_heads"]
    return [(batch, tokens, width if site.has(1) else width // (heads + 2 * site.given["kv_num_heads"]) * heads)]


_BROADCASTING = (
    "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow Sub Sum Where Xor"
)

# For an operator with something symbolic about it.
RULES: dict[str, Callable[[Site], list[Shape]]] = {
    **dict.fromkeys(_BROADCASTING.split(), _broadcast),
    **dict.fromkeys(("MatMul", "MatMulInteger"), _matmul),
    "Gemm": _gemm,
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Expand": lambda site: [site.assume.broadcast(site.shape(), _sizes(site, 1))],
    "ConstantOfShape": lambda site: [_sizes(site, 0)],
    "Concat": _concat,
    "Slice": _slice,
    "Split": _split,
    "Pad": _pad,
    "Tile": _tile,
    "Range": _range,
    "Resize": _resize,
    **dict.fromkeys(("Conv", "ConvTranspose"), _convolution),
    **dict.fromkeys(("MaxPool", "AveragePool"), _pool),
}

# ONNX Runtime's own operators: the rule, and for each result the input whose type it has, or None for int32.
EXTENSIONS: dict[str, tuple[Callable[[Site], list[Shape]], tuple[int | None, ...]]] = {
    **dict.fromkeys(("LayerNormalization", "SimplifiedLayerNormalization"), (_same, (0,))),
    **{f"{MICROSOFT}.{name}": (_same, (0,)) for name in ("Gelu", "FastGelu", "QuickGelu", "RotaryEmbedding")},
    f"{MICROSOFT}.QuantizeLinear": (_same, (2,)),
    f"{MICROSOFT}.DequantizeLinear": (_same, (1,)),
    f"{MICROSOFT}.EmbedLayerNormalization": (_embedding, (2, None, 2)),
    f"{MICROSOFT}.QEmbedLayerNormalization": (_embedding, (8, None)),
    f"{MICROSOFT}.Attention": (_attention, (0, 0)),
    f"{MICROSOFT}.QAttention": (_attention, (2, 2)),
    f"{MICROSOFT}.GroupQueryAttention": (_grouped_attention, (0, 0, 0)),
    f"{MICROSOFT}.MatMulNBits": (_n_bits_product, (0,)),
    f"{MICROSOFT}.DynamicQuantizeMatMul": (_matmul, (0,)),
    f"{MICROSOFT}.MatMulIntegerToFloat": (_matmul, (2,)),
}
