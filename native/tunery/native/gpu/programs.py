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
class Access:
    """Where the tensor in `slot` keeps the elements of a tile. Those that do not exist read as zero."""

    slot: int
    offset: Formula
    bounds: tuple[Bound, ...] = ()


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
    """A program for each tile of each matrix. Neighbouring programs go down `band` tiles before they go across."""

    height: int
    width: int
    down: int
    across: int
    band: int = 1
    wide_offsets: bool = False


@dataclass(frozen=True)
class Multiply:
    """Each of `split` programs sums `steps` blocks of `depth` products for one tile. No `left` stands for ones."""

    tiling: Tiling
    left: Access | None
    right: Access
    dot: str
    depth: int
    steps: int
    split: int
    atomic: bool
    left_shift: int  # 128 for u8, which the matrix units take as s8
    left_zero_point: Access | None
    epilogue: Epilogue


@dataclass(frozen=True)
class Finish:
    """Adds `parts` tiles in order, and applies the epilogue. Part p of matrix m is matrix m * parts + p of `source`."""

    tiling: Tiling
    source: Access
    parts: int
    epilogue: Epilogue


@dataclass(frozen=True)
class Launch:
    """`tensors` has the name, type and bytes of the tensor in each slot. `zeroed` names one to clear first."""

    program: Multiply | Finish
    count: int
    tensors: tuple[tuple[str, str, int], ...]
    warps: int
    stages: int = 1
    mfma: int = 0
    zeroed: str | None = None
