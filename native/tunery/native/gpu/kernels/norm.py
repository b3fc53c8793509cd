"""Normalization and its gradient. Layer norm takes statistics along a tile's rows, and batch norm down its columns."""

import triton
import triton.language as tl

from tunery.native.gpu.kernels.addressing import along_row, constant, exists, place, read_f32
from tunery.native.gpu.kernels.epilogue import write


@triton.jit
def _load(tensors: tl.tuple, ACCESS: tl.constexpr, at: tl.tuple, TILING: tl.constexpr) -> tl.tensor:
    return read_f32(tensors, ACCESS, at, TILING.height, TILING.width)


@triton.jit
def statistics(tensors: tl.tuple, NORMAL: tl.constexpr, at: tl.tuple, TILING: tl.constexpr) -> tl.tuple:
    """The given mean, and one over the deviation."""
    mean = tl.full((1, 1), 0, tl.float32)
    if NORMAL.mean is not None:
        mean = _load(tensors, constant(NORMAL.mean), at, TILING)
    return mean, tl.rsqrt(_load(tensors, constant(NORMAL.variance), at, TILING) + NORMAL.epsilon)


@triton.jit
def _centered(
    tensors: tl.tuple, NORMAL: tl.constexpr, at: tl.tuple, TILING: tl.constexpr, mean: tl.tensor
) -> tl.tensor:
    return _load(tensors, constant(NORMAL.source), at, TILING) - mean


@triton.jit
def _or_zero(x: tl.tensor, NORMAL: tl.constexpr, at: tl.tuple, TILING: tl.constexpr) -> tl.tensor:
    """Zero beyond the tensor's edges, for a sum."""
    return tl.where(exists(constant(NORMAL.source), at, TILING.height, TILING.width), x, 0.0)


@triton.jit
def normalized(
    tensors: tl.tuple, NORMAL: tl.constexpr, at: tl.tuple, TILING: tl.constexpr, mean: tl.tensor, factor: tl.tensor
) -> tl.tensor:
    return _or_zero(_centered(tensors, NORMAL, at, TILING, mean) * factor, NORMAL, at, TILING)


@triton.jit
def gradient_of(tensors: tl.tuple, GRADIENT: tl.constexpr, at: tl.tuple, TILING: tl.constexpr) -> tl.tensor:
    gradient = _load(tensors, constant(GRADIENT.diff_dst), at, TILING)
    if GRADIENT.workspace is not None:
        gradient = tl.where(_load(tensors, constant(GRADIENT.workspace), at, TILING) > 0, gradient, 0.0)
    return gradient


@triton.jit
def _scaled(x: tl.tensor, tensors: tl.tuple, PROGRAM: tl.constexpr, at: tl.tuple) -> tl.tensor:
    if PROGRAM.scale is not None:
        x = x * _load(tensors, constant(PROGRAM.scale), at, constant(PROGRAM.tiling))
    return x


@triton.jit
def _row_statistics(tensors: tl.tuple, PROGRAM: tl.constexpr, start: tl.tuple) -> tl.tuple:
    """The mean first and then the variance around it, which stays accurate however large the mean is."""
    TILING: tl.constexpr = PROGRAM.tiling
    NORMAL: tl.constexpr = PROGRAM.normal

    mean = tl.full((1, 1), 0, tl.float32)
    if not PROGRAM.rms:
        sums = tl.full((TILING.height, TILING.width), 0, tl.float32)
        for chunk in range(PROGRAM.chunks):
            sums += _load(tensors, constant(NORMAL.source), along_row(start, chunk * TILING.width), TILING)
        mean = tl.sum(sums, 1, keep_dims=True) * (1 / NORMAL.count)
    squares = tl.full((TILING.height, TILING.width), 0, tl.float32)
    for chunk in range(PROGRAM.chunks):
        at = along_row(start, chunk * TILING.width)
        deviation = _or_zero(_centered(tensors, NORMAL, at, TILING, mean), NORMAL, at, TILING)
        squares += deviation * deviation
    return mean, tl.sum(squares, 1, keep_dims=True) * (1 / NORMAL.count)


@triton.jit
def normalize(tensors: tl.tuple, PROGRAM: tl.constexpr) -> None:
    TILING: tl.constexpr = PROGRAM.tiling
    NORMAL: tl.constexpr = PROGRAM.normal

    start = place(TILING, tl.program_id(0))
    if NORMAL.variance is None:
        mean, variance = _row_statistics(tensors, PROGRAM, start)
        factor = tl.rsqrt(variance + NORMAL.epsilon)
    else:
        mean, factor = statistics(tensors, NORMAL, start, TILING)
    for chunk in range(PROGRAM.chunks):
        at = along_row(start, chunk * TILING.width)
        y = _scaled(_centered(tensors, NORMAL, at, TILING, mean) * factor, tensors, PROGRAM, at)
        if PROGRAM.shift is not None:
            y += _load(tensors, constant(PROGRAM.shift), at, TILING)
        if PROGRAM.workspace is not None:
            write((y > 0).to(tl.int32), tensors, constant(PROGRAM.workspace), at, False)
        write(tl.where(y < 0, 0.0, y) if PROGRAM.relu else y, tensors, constant(PROGRAM.epilogue), at, False)
    if PROGRAM.mean is not None:
        write(mean, tensors, constant(PROGRAM.mean), start, False)
    if PROGRAM.variance is not None:
        write(variance, tensors, constant(PROGRAM.variance), start, False)


@triton.jit
def _row_sums(
    tensors: tl.tuple, PROGRAM: tl.constexpr, start: tl.tuple, mean: tl.tensor, factor: tl.tensor
) -> tl.tuple:
    TILING: tl.constexpr = PROGRAM.tiling

    plain = tl.full((TILING.height, TILING.width), 0, tl.float32)
    weighted = plain
    for chunk in range(PROGRAM.chunks):
        at = along_row(start, chunk * TILING.width)
        gradient = _scaled(gradient_of(tensors, constant(PROGRAM.gradient), at, TILING), tensors, PROGRAM, at)
        plain += gradient
        weighted += gradient * normalized(tensors, constant(PROGRAM.normal), at, TILING, mean, factor)
    return tl.sum(plain, 1, keep_dims=True), tl.sum(weighted, 1, keep_dims=True)


@triton.jit
def normalize_gradient(tensors: tl.tuple, PROGRAM: tl.constexpr) -> None:
    TILING: tl.constexpr = PROGRAM.tiling
    NORMAL: tl.constexpr = PROGRAM.normal

    start = place(TILING, tl.program_id(0))
    mean, factor = statistics(tensors, NORMAL, start, TILING)
    if PROGRAM.sums == "row":
        plain, weighted = _row_sums(tensors, PROGRAM, start, mean, factor)
    elif PROGRAM.sums == "columns":
        plain = _scaled(_load(tensors, constant(PROGRAM.column_sums[0]), start, TILING), tensors, PROGRAM, start)
        weighted = _scaled(_load(tensors, constant(PROGRAM.column_sums[1]), start, TILING), tensors, PROGRAM, start)
    for chunk in range(PROGRAM.chunks):
        at = along_row(start, chunk * TILING.width)
        gradient = _scaled(gradient_of(tensors, constant(PROGRAM.gradient), at, TILING), tensors, PROGRAM, at)
        if PROGRAM.sums != "none":
            if not PROGRAM.rms:
                gradient -= plain * (1 / NORMAL.count)
            gradient -= normalized(tensors, NORMAL, at, TILING, mean, factor) * (weighted * (1 / NORMAL.count))
        write(gradient * factor, tensors, constant(PROGRAM.epilogue), at, False)
