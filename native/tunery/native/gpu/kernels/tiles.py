"""The two kernels. Every contraction is `multiply`; `finish` ends a split one, and alone it is an activation.

Loop bounds are constants, which also lets Triton 3.6's interpreter run them under NumPy 2.4.
"""

import triton
import triton.language as tl

from tunery.native.gpu.kernels.addressing import constant, place, read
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
def multiply(tensors: tl.tuple, PROGRAM: tl.constexpr) -> None:
    HEIGHT: tl.constexpr = PROGRAM.tiling.height
    WIDTH: tl.constexpr = PROGRAM.tiling.width
    DEPTH: tl.constexpr = PROGRAM.depth
    SUMS: tl.constexpr = tl.int32 if PROGRAM.dot == "s8" else tl.float32
    PRECISION: tl.constexpr = "tf32" if PROGRAM.dot == "tf32" else "ieee"  # Triton's default is tf32
    SHIFTED: tl.constexpr = PROGRAM.left_shift != 0 or PROGRAM.left_zero_point is not None

    part, row, column = place(constant(PROGRAM.tiling))
    matrix = part // PROGRAM.split
    first_step = part % PROGRAM.split * PROGRAM.steps
    sums = tl.full((HEIGHT, WIDTH), 0, SUMS)
    column_sums = tl.full((WIDTH,), 0, tl.int32)
    for step in range(PROGRAM.steps):
        start = (first_step + step) * DEPTH
        if PROGRAM.left is None:
            left = tl.full((HEIGHT, DEPTH), 1, tl.float32)
        else:
            left = read(tensors, constant(PROGRAM.left), (matrix, row, start), HEIGHT, DEPTH)
        right = _factor(
            read(tensors, constant(PROGRAM.right), (matrix, start, column), DEPTH, WIDTH), constant(PROGRAM.dot)
        )
        sums = tl.dot(_factor(left, constant(PROGRAM.dot)), right, sums, input_precision=PRECISION, out_dtype=SUMS)
        if SHIFTED:
            column_sums += tl.sum(right.to(tl.int32), 0)
    if SHIFTED:
        shift = tl.full((1, 1), PROGRAM.left_shift, tl.int32)
        if PROGRAM.left_zero_point is not None:
            shift -= read(tensors, constant(PROGRAM.left_zero_point), (matrix, row, column), 1, 1).to(tl.int32)
        sums += shift * column_sums[None, :]
    write(sums, tensors, constant(PROGRAM.epilogue), (matrix if PROGRAM.atomic else part, row, column), PROGRAM.atomic)


@triton.jit
def finish(tensors: tl.tuple, PROGRAM: tl.constexpr) -> None:
    HEIGHT: tl.constexpr = PROGRAM.tiling.height
    WIDTH: tl.constexpr = PROGRAM.tiling.width

    matrix, row, column = place(constant(PROGRAM.tiling))
    total = read(tensors, constant(PROGRAM.source), (matrix * PROGRAM.parts, row, column), HEIGHT, WIDTH)
    if PROGRAM.parts > 1:
        for part in tl.range(1, PROGRAM.parts, loop_unroll_factor=8):
            total += read(
                tensors, constant(PROGRAM.source), (matrix * PROGRAM.parts + part, row, column), HEIGHT, WIDTH
            )
    write(total, tensors, constant(PROGRAM.epilogue), (matrix, row, column), False)
