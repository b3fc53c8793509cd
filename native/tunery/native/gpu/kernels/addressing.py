"""From a program's number to its tile, and from a tile to addresses.

Values keep the smallest shape that they vary in, so a bias is loaded as one row and an invariant leaves the loop.
"""

import triton
import triton.language as tl


@triton.constexpr_function
def constant(field: object) -> object:
    """Triton 3.6 passes a constant's field to a function only in this form, unless it is a number."""
    return field


@triton.jit
def place(TILING: tl.constexpr) -> tl.tuple:
    """This program's matrix, and the first row and column of its tile."""
    program = tl.program_id(0)
    if TILING.wide_offsets:
        program = program.to(tl.int64)
    tile = program % (TILING.down * TILING.across)
    band_start = tile // (TILING.band * TILING.across) * TILING.band
    band_height = tl.minimum(TILING.down - band_start, TILING.band)
    inside = tile % (TILING.band * TILING.across)
    row = (band_start + inside % band_height) * TILING.height
    column = inside // band_height * TILING.width
    return program // (TILING.down * TILING.across), row, column


@triton.jit
def _terms(TERMS: tl.constexpr, start: tl.tensor, LENGTH: tl.constexpr) -> tl.tensor:
    """For LENGTH indices from `start`, a multiple of LENGTH. A digit that they all share is computed once."""
    total = tl.full((1,), 0, start.dtype)
    for index in tl.static_range(len(TERMS)):
        digit = start
        if TERMS[index].divisor % constant(LENGTH) != 0:
            digit = digit + tl.arange(0, LENGTH)
        if TERMS[index].divisor > 1:
            digit = digit // TERMS[index].divisor
        if TERMS[index].modulus > 0:
            digit = digit % TERMS[index].modulus
        total = total + digit * TERMS[index].stride
    return total


@triton.jit
def _evaluate(FORMULA: tl.constexpr, at: tl.tuple, HEIGHT: tl.constexpr, WIDTH: tl.constexpr) -> tl.tensor:
    down = _terms(constant(FORMULA.matrix), at[0], 1) + FORMULA.constant + _terms(constant(FORMULA.down), at[1], HEIGHT)
    return down[:, None] + _terms(constant(FORMULA.across), at[2], WIDTH)[None, :]


@triton.jit
def _holds(BOUND: tl.constexpr, at: tl.tuple, HEIGHT: tl.constexpr, WIDTH: tl.constexpr) -> tl.tensor:
    coordinate = _evaluate(constant(BOUND.formula), at, HEIGHT, WIDTH)
    inside = coordinate < BOUND.limit
    if BOUND.can_be_negative:
        inside = inside & (coordinate >= 0)
    return inside


@triton.jit
def locate(
    tensors: tl.tuple, ACCESS: tl.constexpr, at: tl.tuple, HEIGHT: tl.constexpr, WIDTH: tl.constexpr
) -> tl.tuple:
    """Pointers and a mask of one shape, for the tile `at` (matrix, first row, first column)."""
    mask = tl.full((1, 1), 1, tl.int1)
    for index in tl.static_range(len(ACCESS.bounds)):
        mask = mask & _holds(constant(ACCESS.bounds[index]), at, HEIGHT, WIDTH)
    offsets, mask = tl.broadcast(_evaluate(constant(ACCESS.offset), at, HEIGHT, WIDTH), mask)
    return tensors[ACCESS.slot] + offsets, mask


@triton.jit
def read(tensors: tl.tuple, ACCESS: tl.constexpr, at: tl.tuple, HEIGHT: tl.constexpr, WIDTH: tl.constexpr) -> tl.tensor:
    pointers, mask = locate(tensors, ACCESS, at, HEIGHT, WIDTH)
    return tl.broadcast_to(tl.load(pointers, mask, other=0), (HEIGHT, WIDTH))
