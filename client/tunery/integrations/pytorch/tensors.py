"""PyTorch's tensors as kernels and NumPy see them."""

from typing import Any

import numpy as np
import torch

from tunery.primitives.dtypes import NUMPY_TYPES

TYPES = {torch.float32: "f32", torch.bfloat16: "bf16", torch.int8: "s8", torch.uint8: "u8"}
DTYPES = {name: dtype for dtype, name in TYPES.items()}


def is_dense(value: Any) -> bool:
    """Whether it is a tensor whose elements can be read where its strides say."""
    if not isinstance(value, torch.Tensor) or value.device.type != "cpu" or value.layout != torch.strided:
        return False
    return not (value.is_nested or value.is_quantized or value.is_neg() or value.is_conj() or value._is_zerotensor())


def as_array(tensor: Any) -> Any:
    """The same memory as a NumPy array. Unlike `Tensor.numpy`, DLPack leaves the tensor's storage resizable."""
    if tensor.dtype == torch.bfloat16:
        return as_array(tensor.detach().view(torch.int16)).view(NUMPY_TYPES["bf16"])
    return np.from_dlpack(tensor.detach())


def as_tensor(array: Any) -> Any:
    """A copy."""
    if array.dtype == NUMPY_TYPES["bf16"]:
        return as_tensor(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(np.array(array, order="C"))


def restrided(tensor: Any, strides: tuple[int, ...]) -> Any:
    """The tensor with these dense strides. It is copied only if its elements lie elsewhere."""
    own = tensor.stride()
    if own == strides:
        return tensor
    if all(size == 1 or a == b for size, a, b in zip(tensor.shape, own, strides, strict=True)):
        return tensor.as_strided(tensor.shape, strides)
    return copied(tensor, strides)


def copied(tensor: Any, strides: tuple[int, ...]) -> Any:
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)
