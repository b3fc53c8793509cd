"""The ATen operators that tunery's graph has a word for.

Tracing runs none of the checks that an operator makes on real tensors. So each rule accepts only arguments that
PyTorch is known to accept, and raises Unsupported for all else: PyTorch then runs the operator, and raises if it must.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tunery.graph import ops
from tunery.graph.nodes import Node, number
from tunery.graph.patterns.matching import Rewrite
from tunery.graph.sizes import Shape, product
from tunery.graph.translating import activation, require
from tunery.integrations.pytorch.aten import SPLITS, aten
from tunery.integrations.pytorch.quantized import dequantize
from tunery.primitives.attributes import Activation
from tunery.primitives.dtypes import TYPE_BYTES


@dataclass(frozen=True)
class Call:
    """`given` has the arguments by name, with nodes for tensors and for numbers that are known only at run time."""

    target: Any
    given: dict[str, Any]
    result: Node
    position: int  # of the result, if the operator has several

    def __getitem__(self, name: str) -> Any:
        """An argument that is known now."""
        value = self.given[name]
        require(not any(isinstance(each, Node) for each in (value if isinstance(value, list | tuple) else [value])))
        return value

    def tensor(self, name: str = "self") -> Node:
        node: Node = self.given[name]
        require(isinstance(node, Node) and bool(node.type))
        return node

    def optional(self, name: str, shape: Shape, *types: str) -> Node | None:
        if self.given[name] is None:
            return None
        require(self.tensor(name).shape == shape and self.tensor(name).type in types)
        return self.tensor(name)

    def per_axis(self, name: str, rank: int, least: int) -> tuple[int, ...]:
        values = tuple(self[name]) * (rank if len(self[name]) == 1 else 1)
        require(len(values) == rank and min(values) >= least)
        return values


def _reshape(call: Call) -> Rewrite:
    """Where these operators keep the type and the number of elements, they keep their order too."""
    src = call.tensor(next(iter(call.given)))
    require(src.type == call.result.type and product(src.shape) == product(call.result.shape), "it takes a part")
    return ops.Reshape(), (src,)


def _expand(call: Call) -> Rewrite:
    src = call.tensor("self")
    return _reshape(call) if product(src.shape) == product(call.result.shape) else (ops.Broadcast(), (src,))


def _slice(call: Call) -> Rewrite:
    src = call.tensor("self")
    if src.shape == call.result.shape:
        return _reshape(call)
    axis, start = call["dim"] % len(src.shape), call["start"] or 0
    require(call["step"] == 1 and start >= 0, "it takes a part")
    return ops.Slice(axis, start), (src,)


def _split(call: Call) -> Rewrite:
    src = call.tensor("self")
    sizes = call["split_sizes"] if "split_sizes" in call.given else [call["split_size"]] * call.position
    return ops.Slice(call["dim"] % len(src.shape), sum(sizes[: call.position])), (src,)


def _cast(call: Call) -> Rewrite:
    src = call.tensor("self")
    return ops.Reshape() if src.type == call.result.type else ops.Cast(), (src,)


def _dequantize(call: Call) -> Rewrite:
    operands = call.tensor("values"), call.tensor("scales"), call.given["zero_points"]
    require(operands[0].type in ("s8", "u8") and all(each.type in TYPE_BYTES for each in operands if each))
    return ops.Dequantize(call["bits"], call["src_group"]), operands


def _permute(call: Call) -> Rewrite:
    src = call.tensor("self")
    axes = list(range(len(src.shape)))
    if "dims" in call.given:
        axes = [axes[axis] for axis in call["dims"]]
    elif len(axes) > 1:
        a, b = (call["dim0"], call["dim1"]) if "dim0" in call.given else (0, 1)
        axes[a], axes[b] = axes[b], axes[a]
    return ops.Permute(tuple(axes)), (src,)


def _pad(call: Call) -> Rewrite:
    src = call.tensor("self")
    require(min(call["pad"], default=0) >= 0 and call["value"] == 0, ops.Opaque.reason)
    pads = [*call["pad"], *[0] * 2 * len(src.shape)][: 2 * len(src.shape)]
    return ops.Pad(tuple(pads[-2::-2]), tuple(pads[::-2])), (src,)


def _concat(call: Call) -> Rewrite:
    require(call.target == aten.cat.default and call.result.shape)
    # A cache starts as an empty vector, which `cat` ignores whatever the other shapes.
    parts = tuple(part for part in call.given["tensors"] if part.shape != (0,) or part.type != call.result.type)
    require(parts)
    return ops.Concat(call["dim"] % len(call.result.shape)), parts


def _convolution(call: Call) -> Rewrite:
    src, weights, groups, transposed = call.tensor("input"), call.tensor("weight"), call["groups"], call["transposed"]
    rank = len(src.shape) - 2
    require(1 <= rank <= 3 and len(weights.shape) == rank + 2 and groups >= 1)
    require(src.shape[1] == (weights.shape[0] if transposed else weights.shape[1] * groups))
    stride, dilation = call.per_axis("stride", rank, 1), call.per_axis("dilation", rank, 1)
    begin, extra = call.per_axis("padding", rank, 0), call.per_axis("output_padding", rank, 0)
    require(all(more < (step if transposed else 1) for more, step in zip(extra, stride, strict=True)))
    end = tuple(pad - more for pad, more in zip(begin, extra, strict=True))
    op = ops.Conv(ops.Window(weights.shape[2:], stride, dilation, begin, end), groups, transposed)
    return op, (src, weights, call.optional("bias", call.result.shape[1:2], src.type))


def _product(call: Call) -> Rewrite:
    require(call.target in (aten.mm.default, aten.bmm.default, aten.addmm.default))
    if call.target != aten.addmm.default:
        return ops.MatMul(), (call.tensor("self"), call.tensor("mat2"), None)
    bias, columns = call.tensor("self"), call.result.shape[-1]
    is_bias = bias.shape in ((columns,), (1, columns)) and bias.type == call.result.type
    require(is_bias and call["alpha"] == call["beta"] == 1, "it adds more than a bias")
    return ops.MatMul(), (call.tensor("mat1"), call.tensor("mat2"), bias)


def _attention(call: Call) -> Rewrite:
    query, key, value = map(call.tensor, ("query", "key", "value"))
    require(not call["dropout_p"], "attention with dropout is not supported")
    require(len(query.shape) == len(key.shape) == len(value.shape) == 4 and key.shape == value.shape)
    require(query.shape[::3] == key.shape[::3] and isinstance(width := query.shape[3], int) and width)
    mask = None if call.given["attn_mask"] is None else call.tensor("attn_mask")
    require(not mask or (len(mask.shape) in (2, 4) and mask.type in (query.type, "f32")))
    scale = width**-0.5 if call["scale"] is None else call["scale"]  # type: ignore[operator]
    require(0 < scale < math.inf)
    return ops.Attention(scale, call["is_causal"], empty_is_zero=True), (query, key, value, mask)


def _pool(call: Call) -> Rewrite:
    src = call.tensor("self")
    rank = 3 if call.target.overloadpacket in (aten.max_pool3d_with_indices, aten.avg_pool3d) else 2
    require(len(src.shape) == rank + 2, "it has no batch axis")
    algorithm, dilation = "max", (1,) * rank
    if "count_include_pad" in call.given:
        algorithm = "avg_include_padding" if call["count_include_pad"] else "avg_exclude_padding"
        is_usual = not call["ceil_mode"] and call["divisor_override"] is None
        require(is_usual, "averages with ceil_mode or divisor_override are not supported")
    else:
        dilation = call.per_axis("dilation", rank, 1)
    kernel, begin = call.per_axis("kernel_size", rank, 1), call.per_axis("padding", rank, 0)
    stride = call.per_axis("stride", rank, 1) if call["stride"] else kernel
    require(all(pad <= size // 2 for pad, size in zip(begin, kernel, strict=True)))
    axes = zip(call.result.shape[2:], src.shape[2:], kernel, stride, begin, dilation, strict=True)
    end = tuple((out - 1) * s + (k - 1) * d + 1 - size - pad for out, size, k, s, pad, d in axes)
    return ops.Pool(algorithm, ops.Window(kernel, stride, dilation, begin, end)), (src,)


def _reduction(algorithm: str) -> Callable[[Call], Rewrite]:
    def rule(call: Call) -> Rewrite:
        src = call.tensor("self")
        require(src.shape and src.type == call.result.type)
        axes = (call["dim"] if "dim" in call.given else None) or range(len(src.shape))
        return ops.Reduce(algorithm, tuple(sorted(axis % len(src.shape) for axis in axes))), (src,)

    return rule


def _parameters(call: Call, shape: Shape, *names: str) -> list[Node | None]:
    """Beside a bf16 input they may be f32, but then all of them."""
    nodes = [call.optional(name, shape, call.result.type, "f32") for name in names]
    require(len({node.type for node in nodes if node}) <= 1)
    return nodes


def _batch_norm(call: Call) -> Rewrite:
    src = call.tensor("input")
    require(len(src.shape) >= 2 and call["eps"] > 0)
    parameters = _parameters(call, src.shape[1:2], "weight", "bias", "running_mean", "running_var")
    return ops.BatchNorm(call["eps"], call.given.get("training", False)), (src, *parameters)


def _layer_norm(call: Call) -> Rewrite:
    src, axes = call.tensor("input"), len(call.given["normalized_shape"])
    return ops.LayerNorm(call["eps"], axes), (src, *_parameters(call, src.shape[-axes:], "weight", "bias"))


def _group_norm(call: Call) -> Rewrite:
    src = call.tensor("input")
    return ops.GroupNorm(call["group"], call["eps"]), (src, *_parameters(call, src.shape[1:2], "weight", "bias"))


def _softmax(call: Call) -> Rewrite:
    src = call.tensor("self")
    require(src.shape and not call["half_to_float"])
    return ops.Softmax(call["dim"] % len(src.shape), call.target == aten._log_softmax.default), (src,)


def _gelu(call: Call) -> Activation:
    require(call["approximate"] in ("none", "tanh"))
    return Activation("gelu_tanh" if call["approximate"] == "tanh" else "gelu_erf")


def _operand(call: Call, name: str) -> Node:
    value = call.given[name]
    if isinstance(value, Node):
        require(value.type == call.result.type, "its operands differ in type")
        return value
    require(type(value) in (int, float))
    return number(float(value))


def _arithmetic(algorithm: str, second: str = "other") -> Callable[[Call], Rewrite]:
    def rule(call: Call) -> Rewrite:
        is_plain = call.given.get("alpha", 1) == 1 and call.given.get("rounding_mode") is None
        require(is_plain, "it scales an operand or rounds")
        return ops.Arithmetic(algorithm), (_operand(call, "self"), _operand(call, second))

    return rule


def _function(name: str) -> Callable[[Call], Rewrite]:
    return lambda call: (ops.Function(name), (_operand(call, "self"),))


OPERATORS: dict[Any, Callable[[Call], Rewrite]] = {
    **dict.fromkeys((aten.view, aten._unsafe_view, aten.squeeze, aten.unsqueeze), _reshape),
    **dict.fromkeys((aten.select, aten.alias, aten.detach, aten.clone), _reshape),
    aten.expand: _expand,
    aten.slice: _slice,
    **dict.fromkeys(SPLITS, _split),
    aten._to_copy: _cast,
    **dict.fromkeys((aten.t, aten.transpose, aten.permute), _permute),
    aten.constant_pad_nd: _pad,
    aten.cat: _concat,
    aten.convolution: _convolution,
    dequantize: _dequantize,
    **dict.fromkeys((aten.mm, aten.addmm, aten.bmm), _product),
    aten._scaled_dot_product_flash_attention_for_cpu: _attention,
    **dict.fromkeys((aten.max_pool2d_with_indices, aten.avg_pool2d), _pool),
    **dict.fromkeys((aten.max_pool3d_with_indices, aten.avg_pool3d), _pool),
    aten.mean: _reduction("mean"),
    aten.sum: _reduction("sum"),
    aten.amax: _reduction("max"),
    **dict.fromkeys((aten._native_batch_norm_legit_no_training, aten._native_batch_norm_legit_functional), _batch_norm),
    aten.native_layer_norm: _layer_norm,
    aten.native_group_norm: _group_norm,
    **dict.fromkeys((aten._softmax, aten._log_softmax), _softmax),
    aten.relu: activation(lambda _: Activation("relu")),
    aten.leaky_relu: activation(lambda call: Activation("relu", call["negative_slope"])),
    aten.hardtanh: activation(lambda call: Activation("clip", call["min_val"], call["max_val"])),
    aten.clamp: activation(lambda call: Activation("clip", call["min"], call["max"])),
    aten.gelu: activation(_gelu),
    aten.sigmoid: activation(lambda _: Activation("logistic")),
    aten.tanh: activation(lambda _: Activation("tanh")),
    aten.silu: activation(lambda _: Activation("swish", 1.0)),
    aten.hardswish: activation(lambda _: Activation("hardswish", 1 / 6, 0.5)),
    **{getattr(aten, name): _arithmetic(name) for name in ("add", "sub", "mul", "div")},
    aten.neg: lambda call: (ops.Arithmetic("mul"), (_operand(call, "self"), number(-1.0))),
    aten.pow: _arithmetic("pow", "exponent"),
    **{getattr(aten, name): _function(name) for name in ("erf", "sqrt", "rsqrt", "reciprocal")},
}
