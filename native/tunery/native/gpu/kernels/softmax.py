"""Softmax along a tile's rows, and its gradient. A row that fits one tile is loaded once: equal loads merge."""

import triton
import triton.language as tl

from tunery.native.gpu.kernels.activations import precise_exp
from tunery.native.gpu.kernels.addressing import along_row, constant, exists, place, read_f32
from tunery.native.gpu.kernels.epilogue import write


@triton.jit
def _logits(tensors: tl.tuple, PROGRAM: tl.constexpr, at: tl.tuple) -> tl.tensor:
    x = read_f32(tensors, constant(PROGRAM.source), at, PROGRAM.tiling.height, PROGRAM.tiling.width)
    return tl.where(exists(constant(PROGRAM.source), at, x.shape[0], x.shape[1]), x, float("-inf"))


@triton.jit
def _exp(x: tl.tensor, PRECISE: tl.constexpr) -> tl.tensor:
    return precise_exp(x) if PRECISE else tl.exp(x)


@triton.jit
def softmax(tensors: tl.tuple, PROGRAM: tl.constexpr) -> None:
    HEIGHT: tl.constexpr = PROGRAM.tiling.height
    WIDTH: tl.constexpr = PROGRAM.tiling.width

    start = place(constant(PROGRAM.tiling), tl.program_id(0))
    tops = tl.full((HEIGHT, WIDTH), float("-inf"), tl.float32)
    for chunk in range(PROGRAM.chunks):
        tops = tl.maximum(tops, _logits(tensors, PROGRAM, along_row(start, chunk * WIDTH)))
    top = tl.max(tops, 1, keep_dims=True)
    powers = tl.full((HEIGHT, WIDTH), 0, tl.float32)
    for chunk in range(PROGRAM.chunks):
        powers += _exp(_logits(tensors, PROGRAM, along_row(start, chunk * WIDTH)) - top, PROGRAM.precise)
    total = tl.sum(powers, 1, keep_dims=True)
    for chunk in range(PROGRAM.chunks):
        at = along_row(start, chunk * WIDTH)
        shifted = _logits(tensors, PROGRAM, at) - top
        result = shifted - tl.log(total) if PROGRAM.log else _exp(shifted, PROGRAM.precise) * (1 / total)
        write(result, tensors, constant(PROGRAM.epilogue), at, False)


@triton.jit
def _operands(tensors: tl.tuple, PROGRAM: tl.constexpr, at: tl.tuple) -> tl.tuple:
    dst = read_f32(tensors, constant(PROGRAM.dst), at, PROGRAM.tiling.height, PROGRAM.tiling.width)
    return dst, read_f32(tensors, constant(PROGRAM.diff_dst), at, PROGRAM.tiling.height, PROGRAM.tiling.width)


@triton.jit
def softmax_gradient(tensors: tl.tuple, PROGRAM: tl.constexpr) -> None:
    WIDTH: tl.constexpr = PROGRAM.tiling.width

    start = place(constant(PROGRAM.tiling), tl.program_id(0))
    terms = tl.full((PROGRAM.tiling.height, WIDTH), 0, tl.float32)
    for chunk in range(PROGRAM.chunks):
        dst, gradient = _operands(tensors, PROGRAM, along_row(start, chunk * WIDTH))
        terms += gradient if PROGRAM.log else gradient * dst
    total = tl.sum(terms, 1, keep_dims=True)
    for chunk in range(PROGRAM.chunks):
        at = along_row(start, chunk * WIDTH)
        dst, gradient = _operands(tensors, PROGRAM, at)
        result = gradient - precise_exp(dst) * total if PROGRAM.log else dst * (gradient - total)
        write(result, tensors, constant(PROGRAM.epilogue), at, False)
