"""Activations and their derivatives in f32. They use no vendor's library, so the interpreter runs the same code."""

import triton
import triton.language as tl


@triton.jit
def _clip(x: tl.tensor, LOW: tl.constexpr, HIGH: tl.constexpr) -> tl.tensor:
    """A NaN stays one."""
    return tl.where(x < LOW, LOW, tl.where(x > HIGH, HIGH, x))


@triton.jit
def precise_exp(x: tl.tensor) -> tl.tensor:
    """`tl.exp` rounds x / ln 2 first, so its relative error grows with x."""
    x = _clip(x, -104.0, 89.0)
    power = tl.floor(x * 1.4426950408889634)
    return tl.exp2(power) * tl.exp(x - power * 0.693359375 + power * 2.1219444005469057e-4)


@triton.jit
def _expm1(x: tl.tensor) -> tl.tensor:
    series = x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    return tl.where(tl.abs(x) < 0.25, series, tl.exp(x) - 1)


@triton.jit
def _logistic(x: tl.tensor) -> tl.tensor:
    return 1 / (1 + tl.exp(-x))


@triton.jit
def _logistic_slope(x: tl.tensor) -> tl.tensor:
    small = tl.exp(-tl.abs(x))
    return small / ((1 + small) * (1 + small))


@triton.jit
def _normal_cdf(x: tl.tensor) -> tl.tensor:
    return 0.5 + 0.5 * tl.erf(x * 0.7071067811865476)


@triton.jit
def _gelu_gate(x: tl.tensor) -> tl.tensor:
    """Twice the argument of gelu_tanh's tanh, since (1 + tanh(z)) / 2 is logistic(2z)."""
    return x * (1.5957691216057308 + 0.07135481627260025 * x * x)


@triton.jit
def activate(x: tl.tensor, NAME: tl.constexpr, ALPHA: tl.constexpr, BETA: tl.constexpr) -> tl.tensor:
    if NAME == "relu" and ALPHA == 0:
        y = tl.where(x < 0, 0.0, x)
    elif NAME == "relu":
        y = tl.where(x < 0, x * ALPHA, x)
    elif NAME == "logistic":
        y = _logistic(x)
    elif NAME == "gelu_erf":
        y = x * _normal_cdf(x)
    elif NAME == "gelu_tanh":
        y = x * _logistic(_gelu_gate(x))
    elif NAME == "tanh":
        less = _expm1(-2 * tl.abs(x))
        y = tl.where(x < 0, less, -less) / (less + 2)
    elif NAME == "swish":
        y = x * _logistic(x * ALPHA)
    elif NAME == "elu":
        y = tl.where(x < 0, _expm1(x) * ALPHA, x)
    elif NAME == "hardswish":
        y = x * _clip(x * ALPHA + BETA, 0.0, 1.0)
    elif NAME == "clip":
        y = _clip(x, ALPHA, BETA)
    elif NAME == "linear":
        y = x * ALPHA + BETA
    else:
        tl.static_assert(NAME == "exp")
        y = precise_exp(x)
    return y


@triton.jit
def slope(x: tl.tensor, NAME: tl.constexpr, ALPHA: tl.constexpr, BETA: tl.constexpr) -> tl.tensor:
    if NAME == "relu":
        y = tl.where(x > 0, 1.0, ALPHA)
    elif NAME == "logistic":
        y = _logistic_slope(x)
    elif NAME == "gelu_erf":
        y = _normal_cdf(x) + x * 0.3989422804014327 * tl.exp(-0.5 * x * x)
    elif NAME == "gelu_tanh":
        x = _clip(x, -16.0, 16.0)  # the slope is 0 or 1 beyond, and a cube could overflow
        gate = _gelu_gate(x)
        y = _logistic(gate) + x * (1.5957691216057308 + 0.21406444881780073 * x * x) * _logistic_slope(gate)
    elif NAME == "tanh":
        y = 4 * _logistic_slope(2 * x)
    elif NAME == "swish":
        y = _logistic(x * ALPHA) + x * ALPHA * _logistic_slope(x * ALPHA)
    elif NAME == "elu":
        y = tl.where(x > 0, 1.0, tl.exp(x) * ALPHA)
    elif NAME == "hardswish":
        gate = x * ALPHA + BETA
        y = tl.where(gate <= 0, 0.0, tl.where(gate >= 1, 1.0, gate + x * ALPHA))
    elif NAME == "clip":
        y = tl.where((x > ALPHA) & (x <= BETA), 1.0, 0.0)
    elif NAME == "clip_v2":
        y = tl.where((x > ALPHA) & (x < BETA), 1.0, 0.0)
    elif NAME == "linear":
        y = tl.full(x.shape, ALPHA, tl.float32)
    else:
        tl.static_assert(NAME == "exp")
        y = precise_exp(x)
    return y


@triton.jit
def slope_from_dst(dst: tl.tensor, NAME: tl.constexpr, ALPHA: tl.constexpr, BETA: tl.constexpr) -> tl.tensor:
    if NAME == "logistic":
        y = dst * (1 - dst)
    elif NAME == "tanh":
        y = (1 - dst) * (1 + dst)
    elif NAME == "elu":
        y = tl.where(dst > 0, 1.0, dst + ALPHA)
    elif NAME == "exp":
        y = dst
    else:
        y = slope(dst, NAME, ALPHA, BETA)
    return y
