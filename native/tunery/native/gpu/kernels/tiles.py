"""A contraction is `multiply`; `finish` ends a split one, and alone it is an activation.

Loop bounds are constants, which also lets Triton 3.6's interpreter run them under NumPy 2.4.
"""

# mypy: disable-error-code="assignment"
# Triton has no lists, so tuples grow.

import triton
import triton.language as tl

from tunery.native.gpu.kernels.addressing import constant, fetch, place, read
from tunery.native.gpu.kernels.epilogue import write


@triton.jit
def _factor(x: tl.tensor, DOT: tl.constexpr) -> tl.tensor:
    if DOT == "f16":
        x = x.to(tl.float16)
    elif DOT == "bf16":
        x = x.to(tl.bfloat16)
    elif DOT != "s8":
        x = x.to(tl.float32)
    elif x.dtype.is_uint8():
        x = (x ^ 128).to(tl.int8, bitcast=True)
    return x


@triton.jit
def _start_of(PANEL: tl.constexpr, column: tl.tensor, TILE_WIDTH: tl.constexpr) -> tl.tensor:
    if PANEL.width != constant(TILE_WIDTH):
        column += PANEL.even + column // TILE_WIDTH % 2 * (PANEL.odd - PANEL.even)
        column = tl.multiple_of(column, constant(PANEL.width))
    return column


@triton.jit
def _factors(
    tensors: tl.tuple, descriptors: tl.tuple, PROGRAM: tl.constexpr, at: tl.tuple, start: tl.tensor
) -> tl.tuple:
    """The left and the right ones, from the depth `start`."""
    HEIGHT: tl.constexpr = PROGRAM.tiling.height
    DEPTH: tl.constexpr = PROGRAM.depth

    lefts, rights = (), ()
    if len(PROGRAM.lefts) == 0:
        lefts += (tl.full((HEIGHT, DEPTH), 1, tl.float32),)
    for index in tl.static_range(len(PROGRAM.lefts)):
        lefts += (fetch(tensors, descriptors, constant(PROGRAM.lefts[index]), (at[0], at[1], start), HEIGHT, DEPTH),)
    for index in tl.static_range(len(PROGRAM.rights)):
        corner = at[0], start, _start_of(constant(PROGRAM.rights[index].panel), at[2], PROGRAM.tiling.width)
        right = fetch(
            tensors,
            descriptors,
            constant(PROGRAM.rights[index].access),
            corner,
            DEPTH,
            PROGRAM.rights[index].panel.width,
        )
        rights += (_factor(right, constant(PROGRAM.dot)),)
    return lefts, rights


@triton.jit
def _add_products(
    total: tl.tensor, lefts: tl.tuple, rights: tl.tuple, TOTAL: tl.constexpr, DOT: tl.constexpr
) -> tl.tensor:
    PRECISION: tl.constexpr = "tf32" if DOT == "tf32" else "ieee"  # Triton's default is tf32
    for index in tl.static_range(len(TOTAL.products)):
        left, right = lefts[TOTAL.products[index].left], rights[TOTAL.products[index].right]
        total = tl.dot(_factor(left, DOT), right, total, input_precision=PRECISION, out_dtype=total.dtype)
    return total


@triton.jit
def _add_step(totals: tl.tuple, lefts: tl.tuple, rights: tl.tuple, PROGRAM: tl.constexpr) -> tl.tuple:
    added = ()
    for index in tl.static_range(len(PROGRAM.totals)):
        added += (_add_products(totals[index], lefts, rights, constant(PROGRAM.totals[index]), constant(PROGRAM.dot)),)
    return added


@triton.jit
def _multiply_tile(tensors: tl.tuple, descriptors: tl.tuple, PROGRAM: tl.constexpr, number: tl.tensor) -> None:
    SUMS: tl.constexpr = tl.int32 if PROGRAM.dot == "s8" else tl.float32
    SHIFTED: tl.constexpr = PROGRAM.left_shift != 0 or PROGRAM.left_zero_point is not None  # then it has one total

    part, row, column = place(constant(PROGRAM.tiling), number)
    matrix = part // PROGRAM.split
    first_step = part % PROGRAM.split * PROGRAM.steps
    totals = ()
    for index in tl.static_range(len(PROGRAM.totals)):
        totals += (tl.full((PROGRAM.tiling.height, PROGRAM.totals[index].panel.width), 0, SUMS),)
    column_sums = tl.full((PROGRAM.rights[0].panel.width,), 0, tl.int32)
    for step in range(PROGRAM.steps):
        start = (first_step + step) * PROGRAM.depth
        lefts, rights = _factors(tensors, descriptors, PROGRAM, (matrix, row, column), start)
        totals = _add_step(totals, lefts, rights, PROGRAM)
        if SHIFTED:
            column_sums += tl.sum(rights[0].to(tl.int32), 0)
    if SHIFTED:
        shift = tl.full((1, 1), PROGRAM.left_shift, tl.int32)
        if PROGRAM.left_zero_point is not None:
            shift -= read(tensors, constant(PROGRAM.left_zero_point), (matrix, row, column), 1, 1).to(tl.int32)
        totals = (totals[0] + shift * column_sums[None, :],)  # type: ignore[misc]
    for index in tl.static_range(len(PROGRAM.totals)):
        first_column = _start_of(constant(PROGRAM.totals[index].panel), column, PROGRAM.tiling.width)
        at = matrix if PROGRAM.atomic else part, row, first_column
        write(totals[index], tensors, constant(PROGRAM.totals[index].epilogue), at, PROGRAM.atomic)


@triton.jit
def _multiply_tiles(tensors: tl.tuple, descriptors: tl.tuple, PROGRAM: tl.constexpr) -> None:
    if PROGRAM.turns == 1:
        _multiply_tile(tensors, descriptors, PROGRAM, tl.program_id(0))
    else:
        # As one loop with the steps, so that the next tile's loads are under way during this one's epilogue.
        for turn in tl.range(PROGRAM.turns, flatten=True):
            _multiply_tile(tensors, descriptors, PROGRAM, tl.program_id(0) + turn * tl.num_programs(0))


@triton.jit
def multiply(tensors: tl.tuple, PROGRAM: tl.constexpr) -> None:
    _multiply_tiles(tensors, (), PROGRAM)


@triton.jit
def multiply_boxes(
    tensors: tl.tuple,
    left: tl.tensor_descriptor,
    right: tl.tensor_descriptor,
    narrow: tl.tensor_descriptor,
    PROGRAM: tl.constexpr,
) -> None:
    """Triton 3.6's launcher takes no descriptor inside a tuple."""
    _multiply_tiles(tensors, (left, right, narrow), PROGRAM)


@triton.jit
def finish(tensors: tl.tuple, PROGRAM: tl.constexpr) -> None:
    HEIGHT: tl.constexpr = PROGRAM.tiling.height
    WIDTH: tl.constexpr = PROGRAM.tiling.width

    matrix, row, column = place(constant(PROGRAM.tiling), tl.program_id(0))
    total = read(tensors, constant(PROGRAM.source), (matrix * PROGRAM.parts, row, column), HEIGHT, WIDTH)
    if PROGRAM.parts > 1:
        for part in tl.range(1, PROGRAM.parts, loop_unroll_factor=8):
            total += read(
                tensors, constant(PROGRAM.source), (matrix * PROGRAM.parts + part, row, column), HEIGHT, WIDTH
            )
    write(total, tensors, constant(PROGRAM.epilogue), (matrix, row, column), False)
