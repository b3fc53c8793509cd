"""What a node computes from its inputs. The result's shape and type are the node's."""

from dataclasses import dataclass

from tunery.graph.sizes import Shape
from tunery.primitives.attributes import Activation


@dataclass(frozen=True)
class Op:
    pass


@dataclass(frozen=True)
class Input(Op):
    """An argument of the model, or one of its weights."""


@dataclass(frozen=True)
class Opaque(Op):
    """Only the framework knows."""

    reason: str = "tunery has no kernel for it here"


@dataclass(frozen=True)
class Number(Op):
    value: float


@dataclass(frozen=True)
class Reshape(Op):
    """The same elements in the same order, as also in a copy. No node changes its inputs, so none is ever needed."""


@dataclass(frozen=True)
class Permute(Op):
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Broadcast(Op):
    pass


@dataclass(frozen=True)
class Slice(Op):
    """As many neighbours along the axis as the node's shape says."""

    axis: int
    start: int


@dataclass(frozen=True)
class Cast(Op):
    pass


@dataclass(frozen=True)
class Pad(Op):
    """With zeros, and never by a negative amount. There is an entry for each axis."""

    begin: tuple[int, ...]
    end: tuple[int, ...]


@dataclass(frozen=True)
class Concat(Op):
    axis: int


@dataclass(frozen=True)
class Append(Op):
    """A Concat of (past, new) along the tokens, or of (new,) alone, whose result is the next run's past."""


@dataclass(frozen=True)
class Window:
    """As the primitives have it, with an entry for each spatial axis."""

    kernel: Shape
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: Shape
    padding_end: Shape


@dataclass(frozen=True)
class Conv(Op):
    """Of (src, weights, bias). Transposed, the weights are (in_channels, out_channels / groups, *kernel)."""

    window: Window
    groups: int
    transposed: bool


@dataclass(frozen=True)
class MatMul(Op):
    """Of (left, right, bias). Both factors have two axes or more, and the bias has one value for each column."""


@dataclass(frozen=True)
class Dequantize(Op):
    """(values - zero points) * scales, of the constants (values, scales, zero points), for a product's weights.

    All have one rank, and each size of the last two divides that of the values. These are s8 or u8, one to an element
    whatever their `bits`. With a `src_group`, the product may round its left factor to int8 in groups of that many.
    """

    bits: int = 8
    src_group: int = 0


@dataclass(frozen=True)
class Encoding:
    """Each of a tensor's integers stands for (integer - zero_point) * scale. The scale is positive."""

    scale: float
    zero_point: int


@dataclass(frozen=True)
class Quantize(Op):
    """To the nearest integers of the node's type."""

    encoding: Encoding


@dataclass(frozen=True)
class Rescale(Op):
    """From integers to the floats that they stand for."""

    encoding: Encoding


@dataclass(frozen=True)
class IntegerProduct(Op):
    """Of (integers, a Dequantize, bias, integers to add). The steps from `addend` on follow it in their order."""

    product: Conv | MatMul
    outputs_axis: int  # of the weights
    src: Encoding
    addend: Encoding | None = None  # only with a `dst`
    relu: bool = False
    dst: Encoding | None = None


@dataclass(frozen=True)
class IntegerSum(Op):
    """Of one or two tensors of integers, which have its shape."""

    terms: tuple[Encoding, ...]
    relu: bool
    dst: Encoding


@dataclass(frozen=True)
class Attention(Op):
    """softmax(query @ key.T * scale + mask) @ value, of those four. Their axes are (batch, heads, tokens, width).

    The key and value may have fewer heads, each serving a group. A query that may attend to nothing gives
    zeros if `empty_is_zero`, and otherwise NaN as a softmax does.
    """

    scale: float
    causal: bool = False
    empty_is_zero: bool = False
    key_transposed: bool = False


@dataclass(frozen=True)
class Rotary(Op):
    """Of (src, cos, sin): src * cos + concat(-second half, first half) * sin, with the same angles for all heads."""


@dataclass(frozen=True)
class Pool(Op):
    algorithm: str
    window: Window


@dataclass(frozen=True)
class Reduce(Op):
    """The node's shape says whether the axes are kept."""

    algorithm: str  # "mean", "sum" or "max"
    axes: tuple[int, ...]  # in rising order, from 0


@dataclass(frozen=True)
class BatchNorm(Op):
    """Of (src, scale, shift, mean, variance)."""

    epsilon: float
    training: bool = False


@dataclass(frozen=True)
class LayerNorm(Op):
    """Of (src, scale, shift), over the last `axes` axes."""

    epsilon: float
    axes: int = 1
    rms: bool = False


@dataclass(frozen=True)
class GroupNorm(Op):
    """Of (src, scale, shift)."""

    groups: int
    epsilon: float


@dataclass(frozen=True)
class LRN(Op):
    size: int
    alpha: float
    beta: float
    k: float


@dataclass(frozen=True)
class Softmax(Op):
    axis: int  # from 0
    log: bool = False


@dataclass(frozen=True)
class Activate(Op):
    activation: Activation


@dataclass(frozen=True)
class Arithmetic(Op):
    """Of two operands that broadcast."""

    algorithm: str  # "add", "sub", "mul", "div" or "pow"


@dataclass(frozen=True)
class Function(Op):
    """Of each element. It has no kernel, but may be part of a pattern that has."""

    name: str  # "erf", "sqrt", "rsqrt", "reciprocal", "is_nan", or "where" of (condition, if true, if false)


def only_picks(op: Op) -> bool:
    """Whether each element of the result is one of the source's, and the same one under any rising function of them."""
    return isinstance(op, Reshape | Permute) or (isinstance(op, Pool) and op.algorithm == "max")
