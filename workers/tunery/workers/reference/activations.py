"""Activations and their derivatives, for finite arguments."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tunery.workers.reference.arithmetic import Operand, Reals, single

_Function = Callable[[Reals, float, float], Any]
_TANH_SCALE, _TANH_CUBIC = math.sqrt(2 / math.pi), 0.044715


def _logistic(x: Reals) -> Any:
    return 1 / (1 + np.exp(-x))


def _normal_cdf(x: Reals) -> Any:
    arguments = np.ravel(x / -math.sqrt(2)).tolist()
    return np.fromiter(map(math.erfc, arguments), np.float64, len(arguments)).reshape(np.shape(x)) / 2


def _tanh_argument(x: Reals) -> Any:
    """Twice gelu_tanh's, since (1 + tanh(z)) / 2 is logistic(2z), which does not cancel."""
    return 2 * _TANH_SCALE * x * (1 + _TANH_CUBIC * x * x)


def _gated_slope(x: Reals, argument: Reals, argument_slope: Any) -> Any:
    """The derivative of x * logistic(argument)."""
    return _logistic(argument) * (1 + x * argument_slope * _logistic(-argument))


def _hardswish_slope(x: Reals, alpha: float, beta: float) -> Any:
    gate = alpha * x + beta
    return np.where(gate <= 0, 0, np.where(gate >= 1, 1, gate + alpha * x))


_VALUES: dict[str, _Function] = {
    "relu": lambda x, alpha, beta: np.where(x > 0, x, alpha * x) if alpha else np.maximum(x, 0),
    "logistic": lambda x, alpha, beta: _logistic(x),
    "gelu_erf": lambda x, alpha, beta: x * _normal_cdf(x),
    "gelu_tanh": lambda x, alpha, beta: x * _logistic(_tanh_argument(x)),
    "tanh": lambda x, alpha, beta: np.tanh(x),
    "swish": lambda x, alpha, beta: x * _logistic(alpha * x),
    "elu": lambda x, alpha, beta: np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0))),
    "hardswish": lambda x, alpha, beta: x * np.clip(alpha * x + beta, 0, 1),
    "clip": lambda x, alpha, beta: np.clip(x, alpha, beta),
    "linear": lambda x, alpha, beta: alpha * x + beta,
    "exp": lambda x, alpha, beta: np.exp(x),
}
_SLOPES: dict[str, _Function] = {
    "relu": lambda x, alpha, beta: np.where(x > 0, 1, alpha),
    "logistic": lambda x, alpha, beta: _logistic(x) * _logistic(-x),
    "gelu_erf": lambda x, alpha, beta: _normal_cdf(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi),
    "gelu_tanh": lambda x, alpha, beta: _gated_slope(
        x, _tanh_argument(x), 2 * _TANH_SCALE * (1 + 3 * _TANH_CUBIC * x * x)
    ),
    "tanh": lambda x, alpha, beta: np.cosh(x) ** -2,
    "swish": lambda x, alpha, beta: _gated_slope(x, alpha * x, alpha),
    "elu": lambda x, alpha, beta: np.where(x > 0, 1, alpha * np.exp(np.minimum(x, 0))),
    "hardswish": _hardswish_slope,
    "clip": lambda x, alpha, beta: (alpha < x) & (x <= beta),
    "clip_v2": lambda x, alpha, beta: (alpha < x) & (x < beta),
    "linear": lambda x, alpha, beta: np.full_like(x, alpha),
    "exp": lambda x, alpha, beta: np.exp(x),
}
_SLOPES_FROM_DST: dict[str, _Function] = {
    "relu": _SLOPES["relu"],
    "logistic": lambda y, alpha, beta: y * (1 - y),
    "tanh": lambda y, alpha, beta: 1 - y * y,
    "elu": lambda y, alpha, beta: np.where(y > 0, 1, y + alpha),
    "clip_v2": _SLOPES["clip_v2"],
    "exp": lambda y, alpha, beta: y,
}


@functools.singledispatch
def activate(x: Operand, algorithm: str, alpha: float, beta: float) -> Operand:
    return _VALUES[algorithm.removesuffix("_v2")](x, single(alpha), single(beta))


@functools.singledispatch
def slope(x: Operand, algorithm: str, alpha: float, beta: float, from_dst: bool = False) -> Operand:
    """The derivative at x or, `from_dst`, where the activation's value is x."""
    slopes = _SLOPES_FROM_DST if from_dst else _SLOPES
    return np.asarray(slopes[algorithm](x, single(alpha), single(beta)), np.float64)
