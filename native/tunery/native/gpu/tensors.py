"""PyTorch tensors in a given layout: allocating them, recognizing them and converting to them."""

from typing import Any

import torch

from tunery.native import tensors as host
from tunery.native.gpu.compiler import ALIGNMENT
from tunery.primitives.errors import InvalidTensor
from tunery.primitives.layouts import ANY, PLAIN, parse_layout
from tunery.primitives.problem import TensorSpec

TORCH_TYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "s32": torch.int32,
    "s8": torch.int8,
    "u8": torch.uint8,
}


def _strides(spec: TensorSpec) -> tuple[int, ...]:
    tag = PLAIN if spec.layout == ANY else spec.layout
    return parse_layout(tag, len(spec.shape)).strides(spec.shape) if spec.shape else ()


def allocate(spec: TensorSpec, device: Any) -> Any:
    return torch.empty_strided(spec.shape, _strides(spec), dtype=TORCH_TYPES[spec.type], device=device)


def checked(name: str, value: Any, spec: TensorSpec, device: Any) -> Any:
    """`value` as a tensor of the spec's shape and type on the device, in whatever layout it has."""
    if not isinstance(value, torch.Tensor):
        if spec.shape:
            raise InvalidTensor(f"{name} must be a torch.Tensor on {device}, not a {type(value).__name__}")
        return allocate(spec, device).fill_(host.storage(host.checked(name, value, spec)).item())
    if value.device != device:
        raise InvalidTensor(f"{name} must be on {device}, not on {value.device}")
    if value.dtype != TORCH_TYPES[spec.type]:
        raise InvalidTensor(f"{name} must have dtype {TORCH_TYPES[spec.type]}, not {value.dtype}")
    shape, rank = tuple(value.shape), max(value.dim(), len(spec.shape))
    if (1,) * (rank - len(shape)) + shape != (1,) * (rank - len(spec.shape)) + spec.shape:
        raise InvalidTensor(f"{name} must have shape {spec.shape}, not {shape}")
    return value.detach().view(spec.shape)


def has_layout(tensor: Any, spec: TensorSpec) -> bool:
    axes = zip(spec.shape, tensor.stride(), _strides(spec), strict=True)
    return is_aligned(tensor) and all(size == 1 or stride == wanted for size, stride, wanted in axes)


def is_aligned(tensor: Any) -> bool:
    return bool(tensor.data_ptr() % ALIGNMENT == 0)


def converted(tensor: Any, spec: TensorSpec) -> Any:
    """The tensor itself if it has the spec's layout, else a copy that does."""
    return tensor if has_layout(tensor, spec) else allocate(spec, tensor.device).copy_(tensor)


def overlap(one: Any, other: Any) -> bool:
    """Both are dense."""
    return bool(one.data_ptr() < other.data_ptr() + other.nbytes and other.data_ptr() < one.data_ptr() + one.nbytes)
