"""f32 products on bf16 matrix units: each factor is cut into pieces, and their largest cross products are added.

Triton's own `bf16x6` is not used. It does not scale the factors, whose small pieces may then be subnormal. It always
cuts inside the loop. And it is plain f32 in the interpreter, where it could not be checked.
"""

# mypy: disable-error-code="assignment"
# Triton has no lists, so tuples grow.

import triton
import triton.language as tl

from tunery.native.gpu.kernels.addressing import constant, fetch, locate, place, read, read_f32
from tunery.native.gpu.kernels.epilogue import write

_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)
_SCALE = tl.constexpr(2.0**23)  # makes every piece of every f32 a normal bf16
_LARGEST_SUM = tl.constexpr(2.0**127)  # and not infinity, since a unit that truncates may overflow to a finite value


@triton.jit
def _upper_half(bits: tl.tensor) -> tl.tensor:
    return (bits >> 16).to(tl.uint16).to(tl.bfloat16, bitcast=True)


@triton.jit
def _cut(x: tl.tensor, PIECES: tl.constexpr) -> tl.tuple:
    """The largest first. Three add up to the scaled x exactly. If that is not finite, neither is the last."""
    rest = x * _SCALE
    pieces = ()
    for _ in tl.static_range(PIECES - 1):
        rounded = (rest.to(tl.uint32, bitcast=True) + 0x8000) & 0xFFFF0000
        pieces += (_upper_half(rounded),)
        rest -= rounded.to(tl.float32, bitcast=True)
    pieces += (_upper_half(rest.to(tl.uint32, bitcast=True)),)
    return pieces


@triton.jit
def cut(tensors: tl.tuple, PROGRAM: tl.constexpr) -> None:
    at = place(constant(PROGRAM.tiling), tl.program_id(0))
    pieces = _cut(read(tensors, constant(PROGRAM.source), at, 1, PROGRAM.tiling.width), len(PROGRAM.pieces))
    for index in tl.static_range(len(PROGRAM.pieces)):
        pointers, mask = locate(tensors, constant(PROGRAM.pieces[index]), at, 1, PROGRAM.tiling.width)
        tl.store(pointers, pieces[index], mask)


@triton.jit
def _pieces_of(
    tensors: tl.tuple,
    descriptors: tl.tuple,
    WHOLE: tl.constexpr,
    STORED: tl.constexpr,
    PIECES: tl.constexpr,
    at: tl.tuple,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
) -> tl.tuple:
    if len(STORED) == 0:
        pieces = _cut(fetch(tensors, descriptors, WHOLE, at, HEIGHT, WIDTH), PIECES)
    else:
        pieces = ()
        for index in tl.static_range(len(STORED)):
            pieces += (fetch(tensors, descriptors, constant(STORED[index]), at, HEIGHT, WIDTH),)
    return pieces


@triton.jit
def _operand(piece: tl.tensor) -> tl.tensor:
    if _INTERPRETED:  # it would multiply the bits of bf16 as integers
        piece = (piece.to(tl.uint16, bitcast=True).to(tl.uint32) << 16).to(tl.float32, bitcast=True)
    return piece


@triton.jit
def _cross_products(lefts: tl.tuple, rights: tl.tuple, PIECES: tl.constexpr) -> tl.tensor:
    """Tensor cores truncate their running sum. So it starts from zero at each step, with the smallest products."""
    total = tl.full((lefts[0].shape[0], rights[0].shape[1]), 0, tl.float32)
    for rank in tl.static_range(PIECES - 1, -1, -1):
        for index in tl.static_range(rank + 1):
            total = tl.dot(_operand(lefts[index]), _operand(rights[rank - index]), total)
    return total


@triton.jit
def _mended(sums: tl.tensor, tensors: tl.tuple, PROGRAM: tl.constexpr, at: tl.tuple, start: tl.tensor) -> tl.tensor:
    """Computes the NaNs again in f32, a term at a time. That is slow, but takes few registers."""
    HEIGHT: tl.constexpr = PROGRAM.tiling.height
    WIDTH: tl.constexpr = PROGRAM.tiling.width

    total = tl.where(sums != sums, 0.0, sums)  # not plain zeros, which Triton would lay out in another way
    for term in tl.range(PROGRAM.steps * PROGRAM.depth, num_stages=1, disable_licm=True):
        left = read_f32(tensors, constant(PROGRAM.left), (at[0], at[1], start + term), HEIGHT, 1)
        total += left * read_f32(tensors, constant(PROGRAM.right), (at[0], start + term, at[2]), 1, WIDTH)
    return tl.where(sums != sums, total, sums)


@triton.jit
def _multiply_tile(tensors: tl.tuple, descriptors: tl.tuple, PROGRAM: tl.constexpr) -> None:
    HEIGHT: tl.constexpr = PROGRAM.tiling.height
    WIDTH: tl.constexpr = PROGRAM.tiling.width
    DEPTH: tl.constexpr = PROGRAM.depth
    PIECES: tl.constexpr = PROGRAM.pieces

    part, row, column = place(constant(PROGRAM.tiling), tl.program_id(0))
    matrix = part // PROGRAM.split
    first_step = part % PROGRAM.split * PROGRAM.steps
    sums = tl.full((HEIGHT, WIDTH), 0, tl.float32)
    for step in range(PROGRAM.steps):
        start = (first_step + step) * DEPTH
        lefts = _pieces_of(
            tensors,
            descriptors,
            constant(PROGRAM.left),
            constant(PROGRAM.left_pieces),
            PIECES,
            (matrix, row, start),
            HEIGHT,
            DEPTH,
        )
        rights = _pieces_of(
            tensors,
            descriptors,
            constant(PROGRAM.right),
            constant(PROGRAM.right_pieces),
            PIECES,
            (matrix, start, column),
            DEPTH,
            WIDTH,
        )
        sums += _cross_products(lefts, rights, PIECES)
    sums = tl.where(tl.abs(sums) < _LARGEST_SUM, sums * (1 / _SCALE / _SCALE), float("nan"))
    if tl.max((sums != sums).to(tl.int32)) != 0:
        sums = _mended(sums, tensors, PROGRAM, (matrix, row, column), first_step * DEPTH)
    write(sums, tensors, constant(PROGRAM.epilogue), (matrix if PROGRAM.atomic else part, row, column), PROGRAM.atomic)


@triton.jit
def multiply(tensors: tl.tuple, PROGRAM: tl.constexpr) -> None:
    _multiply_tile(tensors, (), PROGRAM)


@triton.jit
def multiply_boxes(
    tensors: tl.tuple, left: tl.tensor_descriptor, right: tl.tensor_descriptor, PROGRAM: tl.constexpr
) -> None:
    _multiply_tile(tensors, (left, right), PROGRAM)
