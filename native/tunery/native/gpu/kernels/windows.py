"""Sliding windows in which channels do not mix: depthwise convolution and pooling. A tile is positions by channels."""

# mypy: disable-error-code="assignment"
# Triton has no lists, so tuples grow.

import triton
import triton.language as tl

from tunery.native.gpu.kernels.addressing import constant, evaluate, exists, place, read, read_f32
from tunery.native.gpu.kernels.epilogue import write


@triton.jit
def _zeros(PROGRAM: tl.constexpr) -> tl.tuple:
    totals = ()
    for _ in tl.static_range(len(PROGRAM.totals)):
        totals += (tl.full((PROGRAM.tiling.height, PROGRAM.tiling.width), 0, tl.float32),)
    return totals


@triton.jit
def _read_all(tensors: tl.tuple, ACCESSES: tl.constexpr, at: tl.tuple, TILING: tl.constexpr) -> tl.tuple:
    tiles = ()
    for index in tl.static_range(len(ACCESSES)):
        tiles += (read_f32(tensors, constant(ACCESSES[index]), at, TILING.height, TILING.width),)
    return tiles


@triton.jit
def _add_products(totals: tl.tuple, tensors: tl.tuple, PROGRAM: tl.constexpr, at: tl.tuple) -> tl.tuple:
    lefts = _read_all(tensors, constant(PROGRAM.lefts), at, constant(PROGRAM.tiling))
    rights = _read_all(tensors, constant(PROGRAM.rights), at, constant(PROGRAM.tiling))
    added = ()
    for index in tl.static_range(len(PROGRAM.totals)):
        total = totals[index]
        for term in tl.static_range(len(PROGRAM.totals[index].products)):
            total += (
                lefts[PROGRAM.totals[index].products[term].left] * rights[PROGRAM.totals[index].products[term].right]
            )
        added += (total,)
    return added


@triton.jit
def slide(tensors: tl.tuple, PROGRAM: tl.constexpr) -> None:
    first, row, column = place(constant(PROGRAM.tiling), tl.program_id(0))
    totals = _zeros(PROGRAM)
    for step in range(PROGRAM.steps):
        totals = _add_products(totals, tensors, PROGRAM, (first + step, row, column))
    for index in tl.static_range(len(PROGRAM.totals)):
        write(totals[index], tensors, constant(PROGRAM.totals[index].epilogue), (first, row, column), False)


@triton.jit
def correlate(tensors: tl.tuple, PROGRAM: tl.constexpr) -> None:
    matrix, row, column = place(constant(PROGRAM.tiling), tl.program_id(0))
    totals = _zeros(PROGRAM)
    for step in range(PROGRAM.tiling.run):
        totals = _add_products(totals, tensors, PROGRAM, (matrix, row + step * PROGRAM.tiling.height, column))
    for index in tl.static_range(len(PROGRAM.totals)):
        part = tl.sum(totals[index], 0, keep_dims=True)
        write(part, tensors, constant(PROGRAM.totals[index].epilogue), (matrix, row, column), False)


@triton.jit
def pool(tensors: tl.tuple, PROGRAM: tl.constexpr) -> None:
    HEIGHT: tl.constexpr = PROGRAM.tiling.height
    WIDTH: tl.constexpr = PROGRAM.tiling.width
    TAKES_MAX: tl.constexpr = PROGRAM.result == "max" or PROGRAM.result == "argmax"

    first, row, column = place(constant(PROGRAM.tiling), tl.program_id(0))
    total = tl.full((HEIGHT, WIDTH), float("-inf") if TAKES_MAX else 0.0, tl.float32)
    count = tl.full((HEIGHT, WIDTH), 0, tl.float32)
    choice = tl.full((HEIGHT, WIDTH), -1, tl.int32)
    for tap in tl.range(PROGRAM.taps, loop_unroll_factor=min(PROGRAM.taps, 9)):
        at = first + tap, row, column
        present = exists(constant(PROGRAM.source), at, HEIGHT, WIDTH)
        count += present.to(tl.float32)
        if PROGRAM.result != "share":
            x = read_f32(tensors, constant(PROGRAM.source), at, HEIGHT, WIDTH)
            if TAKES_MAX:
                x = tl.where(present, x, float("-inf"))
                leads = (choice < 0) | (x > total) | ((x != x) & (total == total))
                choice = tl.where(present & leads, tap, choice)
                total = tl.maximum(total, x, propagate_nan=tl.PropagateNan.ALL)
            else:
                total += x
    if PROGRAM.result == "argmax":
        result = choice
    elif PROGRAM.result == "max":
        result = total
    elif PROGRAM.counts_padding:
        result = total * (1 / PROGRAM.taps)
    elif PROGRAM.result == "share":
        result = tl.div_rn(tl.full((1, 1), 1, tl.float32), count)
    else:
        result = tl.div_rn(total, count)
    write(result, tensors, constant(PROGRAM.epilogue), (first, row, column), False)


@triton.jit
def unpool(tensors: tl.tuple, PROGRAM: tl.constexpr) -> None:
    HEIGHT: tl.constexpr = PROGRAM.tiling.height
    WIDTH: tl.constexpr = PROGRAM.tiling.width

    first, row, column = place(constant(PROGRAM.tiling), tl.program_id(0))
    total = tl.full((HEIGHT, WIDTH), 0, tl.float32)
    for step in tl.range(PROGRAM.steps, loop_unroll_factor=min(PROGRAM.steps, 4)):
        at = first + step, row, column
        share = read_f32(tensors, constant(PROGRAM.source), at, HEIGHT, WIDTH)
        if PROGRAM.choices is not None:
            choice = read(tensors, constant(PROGRAM.choices), at, HEIGHT, WIDTH).to(tl.int32)
            share = tl.where(choice == evaluate(constant(PROGRAM.tap), at, HEIGHT, WIDTH, False), share, 0.0)
        total += share
    write(total * PROGRAM.scale, tensors, constant(PROGRAM.epilogue), (first, row, column), False)
