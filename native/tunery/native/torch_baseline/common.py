"""What the baselines of several primitives share: activations, post-ops and windows."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from tunery.primitives.attributes import Activation, Binary, PostOp, Sum
from tunery.primitives.contraction import Contraction
from tunery.primitives.window import Window

Tensors = Mapping[str, Any]
Call = Callable[[], Any]  # returns the outputs in order, alone or as a tuple, less what training saves for gradients
Way = Callable[[Tensors], Call]
Ways = dict[str, Callable[[Any, Tensors], Call]]  # by name; each still takes the problem

aten = torch.ops.aten
_IN_PLACE = {"add": "add_", "sub": "sub_", "mul": "mul_", "div": "div_", "min": "clamp_max_", "max": "clamp_min_"}
_FUSABLE: dict[PostOp, tuple[str, list[float], str]] = {
    Activation("relu"): ("relu", [], ""),
    Activation("gelu_erf"): ("gelu", [], "none"),
    Activation("gelu_tanh"): ("gelu", [], "tanh"),
    Activation("logistic"): ("sigmoid", [], ""),
    Activation("tanh"): ("tanh", [], ""),
    Activation("swish", 1.0): ("swish", [], ""),
    Activation("clip", 0.0, 6.0): ("hardtanh", [0.0, 6.0], ""),
}


def activation_call(algorithm: str, alpha: float, beta: float, in_place: bool) -> Callable[[Any], Any]:
    def op(name: str, *arguments: float, **options: str) -> Callable[[Any], Any]:
        function = getattr(aten, name + "_" * in_place).default
        return lambda x: function(x, *arguments, **options)

    match algorithm:
        case "relu":
            return op("leaky_relu", alpha) if alpha else op("relu")
        case "gelu_erf" | "gelu_tanh":
            return op("gelu", approximate="tanh" if algorithm == "gelu_tanh" else "none")
        case "swish":
            return op("silu") if alpha == 1 else lambda x: (x * alpha).sigmoid_().mul_(x)
        case "hardswish":
            usual = np.allclose((alpha, beta), (1 / 6, 0.5))
            return op("hardswish") if usual else lambda x: (x * alpha).add_(beta).clamp_(0, 1).mul_(x)
        case "elu":
            return op("elu", alpha)
        case "clip":
            return op("clamp", alpha, beta)
        case "linear":
            return lambda x: (x * alpha).add_(beta)
    return op("sigmoid" if algorithm == "logistic" else algorithm)


def then(first: Call, post_ops: tuple[PostOp, ...], t: Tensors) -> Call:
    """Each post-op works in place on the result, as a careful model's would."""
    steps: list[Callable[[Any], Any]] = []
    operands = (t[name] for name in t if name.startswith("post_"))
    for post_op in post_ops:
        if isinstance(post_op, Sum):
            steps.append(functools.partial(torch.Tensor.add_, other=t["dst"], alpha=post_op.scale))
            if post_op.zero_point:
                steps.append(functools.partial(torch.Tensor.sub_, other=post_op.scale * post_op.zero_point))
        elif isinstance(post_op, Binary):
            steps.append(_with(getattr(torch.Tensor, _IN_PLACE[post_op.algorithm]), next(operands)))
        else:
            steps.append(activation_call(post_op.algorithm, post_op.alpha, post_op.beta, in_place=True))
            if post_op.scale != 1:
                steps.append(_with(torch.Tensor.mul_, post_op.scale))

    def run() -> Any:
        result = first()
        for step in steps:
            result = step(result)
        return result

    return run if steps else first


def _with(method: Callable[[Any, Any], Any], operand: Any) -> Callable[[Any], Any]:
    return lambda result: method(result, operand)


def fused(post_ops: tuple[PostOp, ...]) -> tuple[tuple[str, list[float], str], tuple[PostOp, ...]]:
    """oneDNN's arguments for a leading activation, and the post-ops that are left."""
    return (
        (_FUSABLE[post_ops[0]], post_ops[1:]) if post_ops and post_ops[0] in _FUSABLE else (("none", [], ""), post_ops)
    )


def bias_of(t: Tensors) -> Any:
    return t["bias"].to(t["src"].dtype) if "bias" in t else None


def pads_evenly(p: Window) -> bool:
    """Whether PyTorch's one padding for both ends, with its rounding or its `output_padding`, gives these outputs."""
    if p.transposed:
        return all(
            0 <= end <= begin < end + s for begin, end, s in zip(p.padding, p.padding_end, p.stride, strict=True)
        )
    axes = zip(p.input, p.span, p.stride, p.padding, p.output, strict=True)
    return all(pad >= 0 and (size + 2 * pad - span) // stride + 1 == out for size, span, stride, pad, out in axes)


def has_one_type(p: Contraction) -> bool:
    return p.src_type == p.weights_type == p.dst_type
