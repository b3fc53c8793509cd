"""What follows a tile's sums: scales, bias and post-ops in f32, then one rounding."""

import triton
import triton.language as tl

from tunery.native.gpu.kernels.activations import activate, slope, slope_from_dst
from tunery.native.gpu.kernels.addressing import constant, locate, read


@triton.jit
def _combine(x: tl.tensor, other: tl.tensor, NAME: tl.constexpr) -> tl.tensor:
    if NAME == "add":
        y = x + other
    elif NAME == "sub":
        y = x - other
    elif NAME == "mul":
        y = x * other
    elif NAME == "div":
        y = tl.div_rn(x, other)  # `/` is approximate
    elif NAME == "min":
        y = tl.minimum(x, other, propagate_nan=tl.PropagateNan.ALL)
    else:
        tl.static_assert(NAME == "max")
        y = tl.maximum(x, other, propagate_nan=tl.PropagateNan.ALL)
    return y


@triton.jit
def _apply(x: tl.tensor, tensors: tl.tuple, STEP: tl.constexpr, at: tl.tuple) -> tl.tensor:
    if STEP.kind == "activation":
        y = activate(x, constant(STEP.algorithm), STEP.alpha, STEP.beta) * STEP.scale
    elif STEP.kind == "slope":
        y = slope(x, constant(STEP.algorithm), STEP.alpha, STEP.beta)
    elif STEP.kind == "slope_from_dst":
        y = slope_from_dst(x, constant(STEP.algorithm), STEP.alpha, STEP.beta)
    elif STEP.kind == "binary":
        y = _combine(
            x,
            read(tensors, constant(STEP.operand), at, x.shape[0], x.shape[1]).to(tl.float32),
            constant(STEP.algorithm),
        )
    else:
        old = read(tensors, constant(STEP.operand), at, x.shape[0], x.shape[1])
        if STEP.algorithm == "s8":
            old = old.to(tl.int8, bitcast=True)
        elif STEP.algorithm == "u8":
            old = old.to(tl.uint8, bitcast=True)
        y = x + (old.to(tl.float32) - STEP.alpha) * STEP.scale
    return y


@triton.jit
def _nearest_integer(x: tl.tensor) -> tl.tensor:
    """Ties go to even, and the result saturates. From 2^23 up, every f32 is whole."""
    size = tl.minimum(tl.abs(x), 2147483520.0)
    size = tl.where(size < 8388608.0, size + 8388608.0 - 8388608.0, size)
    whole = tl.where(x < 0, -size, size).to(tl.int32)
    return tl.where(x >= 2147483648.0, 2147483647, tl.where(x <= -2147483648.0, -2147483648, whole))


@triton.jit
def _converted(x: tl.tensor, TYPE: tl.constexpr) -> tl.tensor:
    if TYPE.is_floating():
        x = x.to(tl.float32)
    elif x.dtype.is_floating():
        x = _nearest_integer(x)
    if TYPE.is_int8():
        x = tl.minimum(tl.maximum(x, -128), 127)
    elif TYPE.is_uint8():
        x = tl.minimum(tl.maximum(x, 0), 255)
    return x.to(TYPE)


@triton.jit
def write(x: tl.tensor, tensors: tl.tuple, EPILOGUE: tl.constexpr, at: tl.tuple, ATOMIC: tl.constexpr) -> None:
    for index in tl.static_range(len(EPILOGUE.steps)):
        x = _apply(x.to(tl.float32), tensors, constant(EPILOGUE.steps[index]), at)
    pointers, mask = locate(tensors, constant(EPILOGUE.result), at, x.shape[0], x.shape[1])
    if ATOMIC:
        tl.atomic_add(pointers, x, mask, sem="relaxed")
    else:
        tl.store(pointers, _converted(x, pointers.dtype.element_ty), mask)
