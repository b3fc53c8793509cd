"""What a Triton kernel is told at compile time. With every size a constant, its divisions become multiplications.

Triton keys its cache on the `repr` of these values. No field may be called `value` or `type`: a constexpr has its own.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Term:
    """index // divisor % modulus * stride. A modulus of 0 is left out."""

    divisor: int
    modulus: int
    stride: int


@dataclass(frozen=True)
class Formula:
    """An integer for each element of a tile: a constant, plus terms of its matrix's number, its row and its column."""

    constant: int = 0
    matrix: tuple[Term, ...] = ()
    down: tuple[Term, ...] = ()
    across: tuple[Term, ...] = ()


@dataclass(frozen=True)
class Bound:
    """An element exists where the formula is below `limit`, and is not negative if it can be."""

    formula: Formula
    limit: int
    can_be_negative: bool = False


@dataclass(frozen=True)
class Box:
    """A tile as a box of the launch's tensor descriptor number `descriptor`, which reads zeros outside the tensor.

    `corner` has a coordinate for each of its axes. All of the tile is zero unless `bounds` hold at its first element.
    """

    descriptor: int
    corner: tuple[Formula, ...]
    bounds: tuple[Bound, ...]
    transposed: bool


@dataclass(frozen=True)
class Access:
    """Where the tensor in `slot` keeps the elements of a tile. Those that do not exist read as zero.

    With `hoisted`, what depends on an element's place in the tile is computed apart from where the tile lies.
    """

    slot: int
    offset: Formula
    bounds: tuple[Bound, ...] = ()
    hoisted: bool = False
    box: Box | None = None


@dataclass(frozen=True)
class Step:
    """One operation on a tile in f32. `kind` is "activation", "slope", "slope_from_dst", "binary" or "sum"."""

    kind: str
    algorithm: str = ""
    operand: Access | None = None
    alpha: float = 0.0  # for a sum, its zero point
    beta: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True)
class Epilogue:
    steps: tuple[Step, ...]
    result: Access


@dataclass(frozen=True)
class Tiling:
    """`down` by `across` programs for each matrix, each with a `run` of tiles below one another.

    Neighbouring programs go down `band` tiles before they go across.
    """

    height: int
    width: int
    down: int
    across: int
    band: int = 1
    wide_offsets: bool = False
    run: int = 1


@dataclass(frozen=True)
class Program:
    """Each subclass has its kernel in `compiler.KERNELS`."""

    tiling: Tiling


@dataclass(frozen=True)
class Panel:
    """Some columns of a tile. They start `even` or `odd` columns into it, by its number along the row."""

    width: int
    even: int = 0
    odd: int = 0


@dataclass(frozen=True)
class Factor:
    access: Access
    panel: Panel


@dataclass(frozen=True)
class Product:
    """The numbers of a left and a right factor."""

    left: int
    right: int


@dataclass(frozen=True)
class Total:
    """One of a program's accumulators."""

    products: tuple[Product, ...]
    panel: Panel
    epilogue: Epilogue


@dataclass(frozen=True)
class Multiply(Program):
    """Each of `split` programs sums `steps` blocks of `depth` products for one tile, and does so for `turns` tiles.

    A step loads each factor once, for all the totals that use it. No left factor stands for ones.
    """

    lefts: tuple[Access, ...]
    rights: tuple[Factor, ...]
    totals: tuple[Total, ...]
    dot: str
    depth: int
    steps: int
    split: int
    atomic: bool
    turns: int
    left_shift: int  # 128 for u8, which the matrix units take as s8
    left_zero_point: Access | None


@dataclass(frozen=True)
class MultiplyPieces(Program):
    """As Multiply, for f32 factors in `pieces` of bf16. A factor with no pieces in memory is cut as it is loaded."""

    left: Access
    right: Access
    left_pieces: tuple[Access, ...]
    right_pieces: tuple[Access, ...]
    pieces: int
    depth: int
    steps: int
    split: int
    atomic: bool
    epilogue: Epilogue


@dataclass(frozen=True)
class Cut(Program):
    source: Access
    pieces: tuple[Access, ...]


@dataclass(frozen=True)
class Finish(Program):
    """Adds `parts` tiles in order, and applies the epilogue. Part p of matrix m is matrix m * parts + p of `source`."""

    source: Access
    parts: int
    epilogue: Epilogue


@dataclass(frozen=True)
class Slide(Program):
    """Elementwise products, summed over `steps` matrices of the factors. A tile is positions by channels."""

    lefts: tuple[Access, ...]
    rights: tuple[Access, ...]
    totals: tuple[Total, ...]
    steps: int


@dataclass(frozen=True)
class Correlate(Program):
    """Elementwise products, summed down all the rows of a program's run."""

    lefts: tuple[Access, ...]
    rights: tuple[Access, ...]
    totals: tuple[Total, ...]


@dataclass(frozen=True)
class Pool(Program):
    """Each tap is a matrix of `source`. `result` is "max", "argmax", "mean", or "share": 1 / the taps that count."""

    source: Access
    taps: int
    result: str
    counts_padding: bool
    epilogue: Epilogue


@dataclass(frozen=True)
class Unpool(Program):
    """Sums `steps` matrices of `source`, times `scale`. With `choices`, only where that holds the number `tap`."""

    source: Access
    steps: int
    scale: float
    choices: Access | None
    tap: Formula
    epilogue: Epilogue


@dataclass(frozen=True)
class Softmax(Program):
    """Along rows, which a program covers in `chunks` tiles. `precise` is for a result in f32."""

    source: Access
    chunks: int
    log: bool
    precise: bool
    epilogue: Epilogue


@dataclass(frozen=True)
class SoftmaxGradient(Program):
    dst: Access
    diff_dst: Access
    chunks: int
    log: bool
    epilogue: Epilogue


@dataclass(frozen=True)
class Normal:
    """(source - mean) / sqrt(variance + epsilon), with statistics over `count` elements. No `mean` stands for zero."""

    source: Access
    mean: Access | None
    variance: Access | None
    epsilon: float
    count: int


@dataclass(frozen=True)
class Normalize(Program):
    """A program covers `chunks` tiles along a row. Where `normal` has no variance, it takes the row's statistics."""

    normal: Normal
    chunks: int
    rms: bool
    scale: Access | None
    shift: Access | None
    relu: bool
    epilogue: Epilogue
    mean: Epilogue | None
    variance: Epilogue | None
    workspace: Epilogue | None


@dataclass(frozen=True)
class Gradient:
    """`diff_dst`, or zero where `workspace` is."""

    diff_dst: Access
    workspace: Access | None


@dataclass(frozen=True)
class NormalizeGradient(Program):
    """The statistics' share of the gradient comes from sums over the `row`, from the `columns`' sums, or is `none`."""

    normal: Normal
    gradient: Gradient
    chunks: int
    rms: bool
    scale: Access | None
    sums: str
    column_sums: tuple[Access, ...]  # as GradientSums gives them
    epilogue: Epilogue


@dataclass(frozen=True)
class Moments(Program):
    """The mean of each column of a program's run, and the sum of squares around that. There are `count` rows."""

    source: Access
    count: int
    means: Epilogue
    squares: Epilogue


@dataclass(frozen=True)
class MergeMoments(Program):
    """Each row holds the Moments of `run` elements, of `count` in all."""

    means: Access
    squares: Access
    run: int
    count: int
    mean: Epilogue
    variance: Epilogue


@dataclass(frozen=True)
class GradientSums(Program):
    """Down each column of a program's run: the sum of the gradient, and that of the gradient times `normal`."""

    normal: Normal
    gradient: Gradient
    plain: Epilogue
    weighted: Epilogue


@dataclass(frozen=True)
class AddParts(Program):
    """Each source's rows, which one tile holds, are added up for its result."""

    sources: tuple[Access, ...]
    results: tuple[Epilogue, ...]


@dataclass(frozen=True)
class Descriptor:
    """The tensor `name` as Hopper's copy engine sees it, in boxes of the shape `block`."""

    name: str
    type: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    block: tuple[int, ...]


@dataclass(frozen=True)
class Launch:
    """`tensors` has the name, type and bytes of the tensor in each slot. `zeroed` names one to clear first."""

    program: Program
    count: int
    tensors: tuple[tuple[str, str, int], ...]
    warps: int
    stages: int = 1
    mfma: int = 0
    zeroed: str | None = None
    descriptors: tuple[Descriptor, ...] = ()
