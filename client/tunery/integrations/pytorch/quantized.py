"""Models that PyTorch's own tools have quantized.

Each tool hides its integers in its own way, and spells a layer out in its own operators. So before tracing, every such
layer becomes `linear(x, dequantize(values, scales, zero_points))`, which tunery's graph has a word for.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import fx

from tunery.graph.rules.compressed import GROUP
from tunery.primitives.errors import Unsupported

_INT4_SLAB = 64  # PyTorch packs 4-bit weights in runs of this many outputs, or of a divisor


def _dequantize(values: Any, scales: Any, zero_points: Any, bits: int, src_group: int) -> Any:
    def spread(operand: Any) -> Any:
        for axis in (0, 1):
            operand = operand.repeat_interleave(values.shape[axis] // operand.shape[axis], axis)
        return operand.float()

    return ((values.float() - (0 if zero_points is None else spread(zero_points))) * spread(scales)).to(scales.dtype)


def _unpack_int4(packed: Any) -> Any:
    values = torch.empty((len(packed), 2 * packed.shape[1]), dtype=torch.uint8)
    for slab, unpacked in zip(packed.split(_INT4_SLAB), values.split(_INT4_SLAB), strict=True):
        unpacked.view(-1)[_int4_order(*unpacked.shape)] = _nibbles(slab)
    if not torch.equal(torch._convert_weight_to_int4pack_for_cpu(values.int(), 1), packed):
        raise Unsupported("this version of PyTorch packs 4-bit weights in an order that tunery cannot read")
    return values


def _nibbles(packed: Any) -> Any:
    return torch.stack([packed & 15, packed >> 4], -1).flatten()


@functools.lru_cache(maxsize=16)
def _int4_order(outputs: int, depth: int) -> Any:
    """Which weight each nibble holds. That depends on the processor, so PyTorch packs the weights' own numbers."""
    numbers = torch.arange(outputs * depth, dtype=torch.int32).view(outputs, depth)
    return sum(
        _nibbles(torch._convert_weight_to_int4pack_for_cpu(numbers >> shift & 15, 1)).long() << shift
        for shift in range(0, numbers.numel().bit_length(), 4)
    )


_LIBRARY = torch.library.Library("tunery", "FRAGMENT")
_LIBRARY.define("dequantize(Tensor values, Tensor scales, Tensor? zero_points, int bits, int src_group) -> Tensor")
_LIBRARY.define("unpack_int4(Tensor packed) -> Tensor")
_LIBRARY.impl("dequantize", _dequantize, "CompositeExplicitAutograd")
_LIBRARY.impl("unpack_int4", _unpack_int4, "CPU")
_LIBRARY.impl("unpack_int4", lambda packed: packed.new_empty(len(packed), 2 * packed.shape[1]), "Meta")
dequantize = torch.ops.tunery.dequantize


def _src_group(depth: int) -> int:
    """Groups cost the kernels no more than one scale for each token does, and an outlier spoils less."""
    return depth if depth % GROUP else GROUP


def _unpacked_linear(x: Any, weight: Any, bias: Any = None) -> Any:
    bits = 4 if getattr(weight, "target_dtype", None) in (torch.int1, torch.int2, torch.int3, torch.int4) else 8
    dynamic = any(getattr(weight, name, None) is not None for name in ("act_quant_kwargs", "activation_quantization"))
    (outputs, depth), (per_output, per_depth) = weight.shape, weight.block_size
    groups = outputs // per_output, depth // per_depth
    zero_points = None if weight.zero_point is None else weight.zero_point.reshape(groups)
    src_group = _src_group(depth) if dynamic else 0
    return _linear(
        x, weight, dequantize(weight.qdata, weight.scale.reshape(groups), zero_points, bits, src_group), bias
    )


def _packed_linear(x: Any, weight: Any, bias: Any = None) -> Any:
    """Its weights are (value - 8) * scale + offset."""
    scales, offsets = (weight.scale_and_zero[..., index].t() for index in (0, 1))
    values, zero_points = torch.ops.tunery.unpack_int4(weight.qdata), 8 - offsets.float() / scales.float()
    return _linear(x, weight, dequantize(values, scales, zero_points, 4, 0), bias)


def _linear(x: Any, weight: Any, matrix: Any, bias: Any) -> Any:
    smoothing = getattr(weight, "act_pre_scale", None)
    return F.linear(x if smoothing is None else x * smoothing, matrix, bias)


def _replacement(x: Any, weight: Any) -> Callable[..., Any] | None:
    """torchao's classes are known by name, as it need not be installed."""
    kind = type(weight).__name__ if type(weight).__module__.startswith("torchao.") else ""
    if not kind or weight.dim() != 2 or weight.device.type != "cpu":
        return None
    if kind == "Int8Tensor" and weight.act_quant_scale is None and weight.scale.dtype == x.dtype:
        return _unpacked_linear
    if kind == "IntxUnpackedToInt8Tensor" and weight.scale.dtype == x.dtype:
        return _unpacked_linear
    if kind == "Int4OpaqueTensor" and weight.act_mapping_type is None and weight.scale_and_zero.dtype == x.dtype:
        return _packed_linear if weight.qdata.shape[0] == weight.shape[0] else None
    return None


def open_torchao_layers(module: fx.GraphModule) -> None:
    """Rewrites what Dynamo captured. A layer of another scheme stays torchao's."""
    for node in module.graph.find_nodes(op="call_function", target=F.linear):
        examples = [getattr(operand, "meta", {}).get("example_value") for operand in node.args[:2]]
        if len(examples) == 2 and (replacement := _replacement(*examples)):
            node.target = replacement
    module.recompile()


class _DynamicLinear(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, layer: Any) -> None:
        super().__init__()
        weight = layer.weight()
        self.out_features, self.in_features = weight.shape
        per_tensor = weight.qscheme() in (torch.per_tensor_affine, torch.per_tensor_symmetric)
        scales = torch.tensor(weight.q_scale()) if per_tensor else weight.q_per_channel_scales()
        zero_points = torch.tensor(weight.q_zero_point()) if per_tensor else weight.q_per_channel_zero_points()
        self.register_buffer("values", weight.int_repr())
        self.register_buffer("scales", scales.float().view(-1, 1))
        self.register_buffer("zero_points", zero_points.to(torch.int8).view(-1, 1) if zero_points.any() else None)
        self.register_buffer("bias", None if layer.bias() is None else layer.bias().detach())

    def forward(self, x: Any) -> Any:
        matrix = torch.ops.tunery.dequantize(
            self.values, self.scales, self.zero_points, 8, _src_group(self.in_features)
        )
        return F.linear(x, matrix, self.bias)


def open_dynamic_layers(model: Any) -> Any:
    """Dynamo does not trace the layers of `quantize_dynamic`, so no backend ever meets them."""
    if type(model) is torch.ao.nn.quantized.dynamic.Linear and model.weight().dtype == torch.qint8:
        return _DynamicLinear(model).train(model.training)
    for name, child in model.named_children():
        setattr(model, name, open_dynamic_layers(child))
    return model
