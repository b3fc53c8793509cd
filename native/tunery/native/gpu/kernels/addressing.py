"""From a program's number to its tile, and from a tile to addresses.

Values keep the smallest shape that they vary in, so a bias is loaded as one row and an invariant leaves the loop.
"""

# mypy: disable-error-code="assignment"
# Triton has no lists, so tuples grow.

import triton
import triton.language as tl

from tunery.native.gpu.programs import Term


@triton.constexpr_function
def constant(field: object) -> object:
    """Triton 3.6 passes a constant's field to a function only in this form, unless it is a number."""
    return field


@triton.constexpr_function
def _never_carries(term: Term, length: int) -> bool:
    """Whether an index's digit is that of its tile's start plus that of its place in the tile."""
    ends = term.divisor, term.divisor * term.modulus
    return all(end % length == 0 or length % end == 0 for end in ends)


@triton.jit
def place(TILING: tl.constexpr, program: tl.tensor) -> tl.tuple:
    """A program's matrix, and the first row and column of its tile."""
    if TILING.wide_offsets:
        program = program.to(tl.int64)
    tile = program % (TILING.down * TILING.across)
    band_start = tile // (TILING.band * TILING.across) * TILING.band
    band_height = tl.minimum(TILING.down - band_start, TILING.band)
    inside = tile % (TILING.band * TILING.across)
    row = (band_start + inside % band_height) * (TILING.height * TILING.run)
    column = inside // band_height * TILING.width
    return program // (TILING.down * TILING.across), row, column


@triton.jit
def along_row(at: tl.tuple, columns: tl.tensor) -> tl.tuple:
    return at[0], at[1], at[2] + columns


@triton.jit
def _term(TERM: tl.constexpr, index: tl.tensor) -> tl.tensor:
    if TERM.divisor > 1:
        index = index // TERM.divisor
    if TERM.modulus > 0:
        index = index % TERM.modulus
    return index * TERM.stride


@triton.jit
def _terms(TERMS: tl.constexpr, start: tl.tensor, LENGTH: tl.constexpr, HOISTED: tl.constexpr) -> tl.tensor:
    """For LENGTH indices from `start`, a multiple of LENGTH. A digit that they all share is computed once."""
    total = tl.full((1,), 0, start.dtype)
    for index in tl.static_range(len(TERMS)):
        if TERMS[index].divisor % constant(LENGTH) == 0:
            total = total + _term(constant(TERMS[index]), start)
        elif HOISTED and _never_carries(TERMS[index], LENGTH):
            total = total + _term(constant(TERMS[index]), tl.arange(0, LENGTH).to(start.dtype))
            if TERMS[index].modulus == 0 or TERMS[index].divisor * TERMS[index].modulus > constant(LENGTH):
                total = total + _term(constant(TERMS[index]), start)
        else:
            total = total + _term(constant(TERMS[index]), start + tl.arange(0, LENGTH))
    return total


@triton.jit
def evaluate(
    FORMULA: tl.constexpr, at: tl.tuple, HEIGHT: tl.constexpr, WIDTH: tl.constexpr, HOISTED: tl.constexpr
) -> tl.tensor:
    down = _terms(constant(FORMULA.matrix), at[0], 1, False) + FORMULA.constant
    down = down + _terms(constant(FORMULA.down), at[1], HEIGHT, HOISTED)
    return down[:, None] + _terms(constant(FORMULA.across), at[2], WIDTH, HOISTED)[None, :]


@triton.jit
def _holds(BOUND: tl.constexpr, coordinate: tl.tensor) -> tl.tensor:
    inside = coordinate < BOUND.limit
    if BOUND.can_be_negative:
        inside = inside & (coordinate >= 0)
    return inside


@triton.jit
def exists(ACCESS: tl.constexpr, at: tl.tuple, HEIGHT: tl.constexpr, WIDTH: tl.constexpr) -> tl.tensor:
    mask = tl.full((1, 1), 1, tl.int1)
    for index in tl.static_range(len(ACCESS.bounds)):
        coordinate = evaluate(constant(ACCESS.bounds[index].formula), at, HEIGHT, WIDTH, ACCESS.hoisted)
        mask = mask & _holds(constant(ACCESS.bounds[index]), coordinate)
    return mask


@triton.jit
def locate(
    tensors: tl.tuple, ACCESS: tl.constexpr, at: tl.tuple, HEIGHT: tl.constexpr, WIDTH: tl.constexpr
) -> tl.tuple:
    """Pointers and a mask of one shape, for the tile `at` (matrix, first row, first column)."""
    mask = exists(ACCESS, at, HEIGHT, WIDTH)
    offsets, mask = tl.broadcast(evaluate(constant(ACCESS.offset), at, HEIGHT, WIDTH, ACCESS.hoisted), mask)
    return tensors[ACCESS.slot] + offsets, mask


@triton.jit
def read(tensors: tl.tuple, ACCESS: tl.constexpr, at: tl.tuple, HEIGHT: tl.constexpr, WIDTH: tl.constexpr) -> tl.tensor:
    pointers, mask = locate(tensors, ACCESS, at, HEIGHT, WIDTH)
    return tl.broadcast_to(tl.load(pointers, mask, other=0), (HEIGHT, WIDTH))


@triton.jit
def read_f32(
    tensors: tl.tuple, ACCESS: tl.constexpr, at: tl.tuple, HEIGHT: tl.constexpr, WIDTH: tl.constexpr
) -> tl.tensor:
    """It stays a row or a column if it is the same along the other axis."""
    pointers, mask = locate(tensors, ACCESS, at, HEIGHT, WIDTH)
    return tl.load(pointers, mask, other=0).to(tl.float32)


@triton.jit
def _at_corner(FORMULA: tl.constexpr, at: tl.tuple) -> tl.tensor:
    total = at[0] * 0 + FORMULA.constant
    for index in tl.static_range(len(FORMULA.matrix)):
        total += _term(constant(FORMULA.matrix[index]), at[0])
    for index in tl.static_range(len(FORMULA.down)):
        total += _term(constant(FORMULA.down[index]), at[1])
    for index in tl.static_range(len(FORMULA.across)):
        total += _term(constant(FORMULA.across[index]), at[2])
    return total


@triton.jit
def _read_box(
    descriptors: tl.tuple, BOX: tl.constexpr, at: tl.tuple, HEIGHT: tl.constexpr, WIDTH: tl.constexpr
) -> tl.tensor:
    first = _at_corner(constant(BOX.corner[0]), at)
    for index in tl.static_range(len(BOX.bounds)):
        inside = _holds(constant(BOX.bounds[index]), _at_corner(constant(BOX.bounds[index].formula), at))
        first = tl.where(inside, first, -HEIGHT * WIDTH)  # no box reaches the tensor from there
    corner = (first.to(tl.int32),)
    for index in tl.static_range(1, len(BOX.corner)):
        corner += (_at_corner(constant(BOX.corner[index]), at).to(tl.int32),)
    box = descriptors[BOX.descriptor].load(corner)
    return box.reshape(WIDTH, HEIGHT).T if BOX.transposed else box.reshape(HEIGHT, WIDTH)


@triton.jit
def fetch(
    tensors: tl.tuple,
    descriptors: tl.tuple,
    ACCESS: tl.constexpr,
    at: tl.tuple,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
) -> tl.tensor:
    """Reads a factor, through its descriptor if it has one."""
    if ACCESS.box is None:
        tile = read(tensors, ACCESS, at, HEIGHT, WIDTH)
    else:
        tile = _read_box(descriptors, constant(ACCESS.box), at, HEIGHT, WIDTH)
    return tile
