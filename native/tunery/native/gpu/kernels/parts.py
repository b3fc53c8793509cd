"""Sums down long columns. Each program leaves a part for its run of rows, and a second kernel merges them in order."""

import triton
import triton.language as tl

from tunery.native.gpu.kernels.addressing import constant, exists, place, read_f32
from tunery.native.gpu.kernels.epilogue import write
from tunery.native.gpu.kernels.norm import gradient_of, normalized, statistics


@triton.jit
def _down(x: tl.tensor) -> tl.tensor:
    return tl.sum(x, 0, keep_dims=True)


@triton.jit
def _merged(counts: tl.tensor, means: tl.tensor, squares: tl.tensor) -> tl.tuple:
    """The mean of all rows and the sum of squares around it, from each row's own (Chan's formula)."""
    mean = tl.div_rn(_down(counts * means), _down(counts))
    return mean, _down(squares + counts * (means - mean) * (means - mean))


@triton.jit
def moments(tensors: tl.tuple, PROGRAM: tl.constexpr) -> None:
    """Each element of the tile keeps a running mean (Welford's method), so one pass is accurate whatever the mean."""
    HEIGHT: tl.constexpr = PROGRAM.tiling.height
    WIDTH: tl.constexpr = PROGRAM.tiling.width

    matrix, row, column = place(constant(PROGRAM.tiling), tl.program_id(0))
    means = tl.full((HEIGHT, WIDTH), 0, tl.float32)
    squares = means
    for step in range(PROGRAM.tiling.run):
        at = matrix, row + step * HEIGHT, column
        x = read_f32(tensors, constant(PROGRAM.source), at, HEIGHT, WIDTH)
        deviation = tl.where(exists(constant(PROGRAM.source), at, HEIGHT, WIDTH), x - means, 0.0)
        means += deviation * (1.0 / (step + 1))
        squares += deviation * (x - means)
    below = PROGRAM.count - row - tl.arange(0, HEIGHT)[:, None]
    counts = tl.minimum((tl.maximum(below, 0) + HEIGHT - 1) // HEIGHT, PROGRAM.tiling.run)
    mean, total = _merged(counts.to(tl.float32), means, squares)
    write(mean, tensors, constant(PROGRAM.means), (matrix, row, column), False)
    write(total, tensors, constant(PROGRAM.squares), (matrix, row, column), False)


@triton.jit
def merge_moments(tensors: tl.tuple, PROGRAM: tl.constexpr) -> None:
    HEIGHT: tl.constexpr = PROGRAM.tiling.height
    WIDTH: tl.constexpr = PROGRAM.tiling.width

    at = place(constant(PROGRAM.tiling), tl.program_id(0))
    below = PROGRAM.count - tl.arange(0, HEIGHT).to(tl.int64)[:, None] * PROGRAM.run
    counts = tl.minimum(tl.maximum(below, 0), PROGRAM.run).to(tl.float32)
    means = read_f32(tensors, constant(PROGRAM.means), at, HEIGHT, WIDTH)
    mean, total = _merged(counts, means, read_f32(tensors, constant(PROGRAM.squares), at, HEIGHT, WIDTH))
    write(mean, tensors, constant(PROGRAM.mean), at, False)
    write(total * (1 / PROGRAM.count), tensors, constant(PROGRAM.variance), at, False)


@triton.jit
def gradient_sums(tensors: tl.tuple, PROGRAM: tl.constexpr) -> None:
    TILING: tl.constexpr = PROGRAM.tiling

    matrix, row, column = place(TILING, tl.program_id(0))
    plain = tl.full((TILING.height, TILING.width), 0, tl.float32)
    weighted = plain
    for step in range(TILING.run):
        at = matrix, row + step * TILING.height, column
        mean, factor = statistics(tensors, constant(PROGRAM.normal), at, TILING)
        gradient = gradient_of(tensors, constant(PROGRAM.gradient), at, TILING)
        plain += gradient
        weighted += gradient * normalized(tensors, constant(PROGRAM.normal), at, TILING, mean, factor)
    write(_down(plain), tensors, constant(PROGRAM.plain), (matrix, row, column), False)
    write(_down(weighted), tensors, constant(PROGRAM.weighted), (matrix, row, column), False)


@triton.jit
def add_parts(tensors: tl.tuple, PROGRAM: tl.constexpr) -> None:
    at = place(constant(PROGRAM.tiling), tl.program_id(0))
    for index in tl.static_range(len(PROGRAM.sources)):
        parts = read_f32(tensors, constant(PROGRAM.sources[index]), at, PROGRAM.tiling.height, PROGRAM.tiling.width)
        write(_down(parts), tensors, constant(PROGRAM.results[index]), at, False)
