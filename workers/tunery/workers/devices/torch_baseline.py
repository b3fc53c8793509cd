"""PyTorch's ways to compute a problem, fused work included, for timing beside the finalists.

"eager" is the operator as a model calls it. "frozen" is what Inductor makes of a layer with constant weights: packed
once, and with the activation fused. Importing this module imports PyTorch.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from tunery.primitives.attributes import Activation, Binary, PostOp, Sum
from tunery.primitives.contraction import Contraction
from tunery.primitives.conv import Conv
from tunery.primitives.dtypes import FLOAT_TYPES
from tunery.primitives.eltwise import Eltwise, Softmax
from tunery.primitives.layouts import ANY
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.movement import Concat, Reorder
from tunery.primitives.norm import BatchNorm, LayerNorm
from tunery.primitives.pool import Pool
from tunery.primitives.problem import BACKWARD_DATA, FORWARD, Problem

Tensors = Mapping[str, Any]
Call = Callable[[], Any]  # returns the outputs in the problem's order, alone or as a tuple
Way = Callable[[Tensors], Call]

LIBRARY = f"PyTorch {torch.__version__.partition('+')[0]}"

_aten = torch.ops.aten
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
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


def as_tensor(array: np.ndarray[Any, Any]) -> Any:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def ways(problem: Problem) -> dict[str, Way]:
    """Empty where PyTorch has no operator of the same meaning. A way raises RuntimeError if this build lacks it."""
    quantized = getattr(problem, "scales", ()) or getattr(problem, "zero_points", ())
    if quantized or any(spec.type not in FLOAT_TYPES for spec in problem.tensors.values()):
        return {}
    found: dict[str, Callable[[Any, Tensors], Call]] = {}
    if isinstance(problem, Contraction) and len({problem.src_type, problem.weights_type, problem.dst_type}) == 1:
        if isinstance(problem, Conv) and _pads_evenly(problem):
            found = {"eager": _conv if problem.direction == FORWARD else _conv_gradient}
            if problem.direction == FORWARD and problem.weights_layout == ANY and not problem.transposed:
                found["frozen"] = _frozen_conv
        elif isinstance(problem, InnerProduct | Matmul):
            found = {"eager": _product if problem.direction == FORWARD else _product_gradient}
            if problem.direction == FORWARD and problem.weights_layout == ANY and _is_linear(problem):
                found |= {"eager linear": _linear, "frozen": _frozen_linear}
    elif (way := _STREAMING.get((type(problem), problem.direction))) and _is_ordinary(problem):
        found = {"eager": way}
    return {name: functools.partial(way, problem) for name, way in found.items()}


def _pads_evenly(p: Conv | Pool) -> bool:
    """Whether PyTorch's one padding for both ends, with its rounding or its `output_padding`, gives these outputs."""
    if isinstance(p, Conv) and p.transposed:
        return all(
            0 <= end <= begin < end + s for begin, end, s in zip(p.padding, p.padding_end, p.stride, strict=True)
        )
    axes = zip(p.input, p.span, p.stride, p.padding, p.output, strict=True)
    return all(pad >= 0 and (size + 2 * pad - span) // stride + 1 == out for size, span, stride, pad, out in axes)


def _is_linear(p: InnerProduct | Matmul) -> bool:
    *batch, _, columns = p.shapes["weights"]
    one_matrix = all(size == 1 for size in batch) and all(size == 1 for size in p.shapes["bias"][:-1])
    return isinstance(p, InnerProduct) or (one_matrix and (not p.bias_type or p.shapes["bias"][-1] == columns))


def _is_ordinary(p: Problem) -> bool:
    if isinstance(p, Pool):
        return _pads_evenly(p) and p.src_type == p.dst_type and (p.algorithm == "max" or max(p.dilation) == 1)
    if isinstance(p, Eltwise):
        return p.direction == FORWARD or (p.algorithm, p.alpha, p.from_dst) in _GRADIENTS
    if isinstance(p, BatchNorm):
        return not p.training
    if isinstance(p, LayerNorm):
        return not (p.training or p.global_stats or (p.rms and p.shift)) and p.src_type == p.dst_type
    if isinstance(p, Softmax):
        return p.src_type == p.dst_type
    return not p.reads_dst


def _activation(algorithm: str, alpha: float, beta: float, in_place: bool) -> Callable[[Any], Any]:
    def op(name: str, *arguments: float, **options: str) -> Callable[[Any], Any]:
        function = getattr(_aten, name + "_" * in_place).default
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


def _then(first: Call, post_ops: tuple[PostOp, ...], t: Tensors) -> Call:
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
            steps.append(_activation(post_op.algorithm, post_op.alpha, post_op.beta, in_place=True))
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


def _fused(post_ops: tuple[PostOp, ...]) -> tuple[tuple[str, list[float], str], tuple[PostOp, ...]]:
    """oneDNN's arguments for a leading activation, and the post-ops that are left."""
    return (
        (_FUSABLE[post_ops[0]], post_ops[1:]) if post_ops and post_ops[0] in _FUSABLE else (("none", [], ""), post_ops)
    )


def _bias(t: Tensors) -> Any:
    return t["bias"].to(t["src"].dtype) if "bias" in t else None


def _conv_arguments(p: Conv, weights: Any, activations: Any) -> tuple[Any, tuple[Any, ...]]:
    """The weights as PyTorch keeps them, and the geometry as `aten.convolution` takes it."""
    if p.transposed:
        weights = weights.unflatten(0, (p.groups, -1)).transpose(1, 2).flatten(0, 1).contiguous()
    if p.weights_layout == ANY and activations.stride(1) == 1 and weights.dim() in _CHANNELS_LAST:
        weights = weights.contiguous(memory_format=_CHANNELS_LAST[weights.dim()])
    extra = [begin - end if p.transposed else 0 for begin, end in zip(p.padding, p.padding_end, strict=True)]
    return weights, (p.stride, p.padding, p.dilation, p.transposed, extra, p.groups)


def _conv(p: Conv, t: Tensors) -> Call:
    weights, geometry = _conv_arguments(p, t["weights"], t["src"])
    return _then(functools.partial(torch.convolution, t["src"], weights, _bias(t), *geometry), p.post_ops, t)


def _frozen_conv(p: Conv, t: Tensors) -> Call:
    geometry = (p.padding, p.stride, p.dilation, p.groups)
    weights = torch.ops.mkldnn._reorder_convolution_weight(t["weights"].contiguous(), *geometry, p.shapes["src"])
    convolve, arguments = torch.ops.mkldnn._convolution_pointwise, (weights, _bias(t), *geometry)
    if p.post_ops[:1] == (Sum(),):
        relu = p.post_ops[1:2] == (Activation("relu"),)
        fusion: tuple[Any, ...] = ("add", None, "relu" if relu else None, [], None)
        return _then(
            functools.partial(convolve.binary, t["src"], t["dst"], *arguments, *fusion), p.post_ops[1 + relu :], t
        )
    activation, rest = _fused(p.post_ops)
    return _then(functools.partial(convolve.default, t["src"], *arguments, *activation), rest, t)


def _conv_gradient(p: Conv, t: Tensors) -> Call:
    data = p.direction == BACKWARD_DATA
    weights, geometry = _conv_arguments(p, t["weights" if data else "diff_weights"], t["diff_dst"])
    wanted = [data, not data, "diff_bias" in t]
    arguments = (t["diff_dst"], t["diff_src" if data else "src"], weights, [p.out_channels], *geometry, wanted)
    return lambda: tuple(each for each in _aten.convolution_backward.default(*arguments) if each is not None)


def _matrix(p: InnerProduct | Matmul, t: Tensors) -> Any:
    """A linear layer's weights, outputs by inputs."""
    return t["weights"].flatten(1) if isinstance(p, InnerProduct) else t["weights"].flatten(0, -2).T


def _rows(p: InnerProduct | Matmul, t: Tensors) -> Callable[[], Any]:
    """Flattening may copy, so it is part of each call."""
    src = t["src"]
    return functools.partial(src.flatten, 1) if isinstance(p, InnerProduct) and p.input else lambda: src


def _product(p: InnerProduct | Matmul, t: Tensors) -> Call:
    if _is_linear(p):
        return _linear(p, t, _matrix(p, t))
    product, bias = functools.partial(torch.matmul, t["src"], t["weights"]), _bias(t)
    return _then(product if bias is None else lambda: product().add_(bias), p.post_ops, t)


def _linear(p: InnerProduct | Matmul, t: Tensors, matrix: Any = None) -> Call:
    weights = _matrix(p, t).contiguous() if matrix is None else matrix
    rows, bias = _rows(p, t), _bias(t).flatten() if "bias" in t else None
    return _then(lambda: F.linear(rows(), weights, bias), p.post_ops, t)


def _frozen_linear(p: InnerProduct | Matmul, t: Tensors) -> Call:
    rows, bias, matrix = _rows(p, t), _bias(t).flatten() if "bias" in t else None, _matrix(p, t).contiguous()
    weights = torch.ops.mkldnn._reorder_linear_weight(matrix, t["src"].numel() // matrix.shape[1])
    activation, rest = _fused(p.post_ops)
    return _then(lambda: torch.ops.mkldnn._linear_pointwise.default(rows(), weights, bias, *activation), rest, t)


def _product_gradient(p: InnerProduct, t: Tensors) -> Call:
    gradient = t["diff_dst"]
    if p.direction == BACKWARD_DATA:
        return functools.partial(torch.mm, gradient, _matrix(p, t))
    rows = _rows(p, t)
    return lambda: (gradient.T @ rows(), gradient.sum(0)) if p.bias_type else gradient.T @ rows()


_GRADIENTS: dict[tuple[str, float, bool], Callable[[Any, Any], Any]] = {
    ("relu", 0, False): lambda gradient, src: _aten.threshold_backward.default(gradient, src, 0),
    ("relu", 0, True): lambda gradient, dst: _aten.threshold_backward.default(gradient, dst, 0),
    ("logistic", 0, False): lambda gradient, src: _aten.sigmoid_backward.default(gradient, src.sigmoid()),
    ("logistic", 0, True): _aten.sigmoid_backward.default,
    ("tanh", 0, False): lambda gradient, src: _aten.tanh_backward.default(gradient, src.tanh()),
    ("tanh", 0, True): _aten.tanh_backward.default,
    ("gelu_erf", 0, False): _aten.gelu_backward.default,
    ("gelu_tanh", 0, False): functools.partial(_aten.gelu_backward.default, approximate="tanh"),
    ("swish", 1, False): _aten.silu_backward.default,
}


def _eltwise(p: Eltwise, t: Tensors) -> Call:
    return _then(functools.partial(_activation(p.algorithm, p.alpha, p.beta, in_place=False), t["src"]), p.post_ops, t)


def _eltwise_gradient(p: Eltwise, t: Tensors) -> Call:
    gradient = _GRADIENTS[p.algorithm, p.alpha, p.from_dst]
    return functools.partial(gradient, t["diff_dst"], t["dst" if p.from_dst else "src"])


def _softmax(p: Softmax, t: Tensors) -> Call:
    return functools.partial(torch.log_softmax if p.log else torch.softmax, t["src"], p.axis)


def _pool(p: Pool, t: Tensors) -> Call:
    geometry = (t["src"], p.kernel, p.stride, p.padding)
    if p.algorithm == "max":
        return functools.partial(getattr(F, f"max_pool{len(p.input)}d"), *geometry, p.dilation)
    return functools.partial(getattr(F, f"avg_pool{len(p.input)}d"), *geometry, False, "include" in p.algorithm)


def _batch_norm(p: BatchNorm, t: Tensors) -> Call:
    operands = (t.get(name) for name in ("src", "mean", "variance", "scale", "shift"))
    normalize = functools.partial(F.batch_norm, *operands, not p.global_stats, eps=p.epsilon)
    return _then(normalize, (Activation("relu"),) * p.relu, t)


def _layer_norm(p: LayerNorm, t: Tensors) -> Call:
    scale, shift = (t[name].to(t["src"].dtype) if name in t else None for name in ("scale", "shift"))
    if p.rms:
        return functools.partial(F.rms_norm, t["src"], p.shape[-1:], scale, p.epsilon)
    return functools.partial(F.layer_norm, t["src"], p.shape[-1:], scale, shift, p.epsilon)


def _concat(p: Concat, t: Tensors) -> Call:
    return functools.partial(torch.cat, [t[name] for name in p.inputs], p.axis, out=t["dst"])


def _reorder(p: Reorder, t: Tensors) -> Call:
    return functools.partial(t["dst"].copy_, t["src"])


_STREAMING: dict[tuple[type[Problem], str], Callable[[Any, Tensors], Call]] = {
    (Eltwise, FORWARD): _eltwise,
    (Eltwise, BACKWARD_DATA): _eltwise_gradient,
    (Softmax, FORWARD): _softmax,
    (Pool, FORWARD): _pool,
    (BatchNorm, FORWARD): _batch_norm,
    (LayerNorm, FORWARD): _layer_norm,
    (Concat, FORWARD): _concat,
    (Reorder, FORWARD): _reorder,
}
