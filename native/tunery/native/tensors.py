"""Host arrays in a given layout: allocating them, recognizing them and converting to them."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tunery.primitives.errors import InvalidTensor
from tunery.primitives.layouts import ANY, PLAIN, parse_layout
from tunery.primitives.problem import TensorSpec

_CACHE_LINE = 64
LARGEST = {"f32": (2 - 2**-23) * 2.0**127, "bf16": (2 - 2**-7) * 2.0**127, "f16": 65504.0}


@dataclass(frozen=True, eq=False)
class Blocked:
    """A tensor in a blocked layout, which strides cannot express. `data` is its storage, with zeros as padding.

    `np.asarray(tensor)` copies it out in its logical shape, and `tensor[...] = values` copies values in.
    """

    data: NDArray[Any]
    shape: tuple[int, ...]
    layout: str

    @classmethod
    def from_array(cls, array: ArrayLike, layout: str) -> Self:
        values = np.asarray(array)
        parsed = parse_layout(layout, values.ndim)
        tensor = cls(aligned_zeros(parsed.storage_shape(values.shape), values.dtype), values.shape, parsed.tag)
        tensor[...] = values
        return tensor

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a blocked tensor cannot be viewed in its logical shape without a copy")
        return np.array(self._by_axis().reshape(self._padded_shape())[self._inside()], dtype)

    def __setitem__(self, index: Any, values: ArrayLike) -> None:
        by_axis = self._by_axis()
        padded = by_axis.reshape(self._padded_shape())
        padded[self._inside()][index] = values
        by_axis[...] = padded.reshape(by_axis.shape)

    def _by_axis(self) -> NDArray[Any]:
        """A view of the storage with each logical axis's outer and inner parts side by side."""
        layout = parse_layout(self.layout, len(self.shape))
        owners = [*layout.order, *(axis for axis, _ in layout.blocks)]
        return self.data.transpose(sorted(range(len(owners)), key=owners.__getitem__))

    def _padded_shape(self) -> tuple[int, ...]:
        layout = parse_layout(self.layout, len(self.shape))
        return tuple(size + -size % layout.block(axis) for axis, size in enumerate(self.shape))

    def _inside(self) -> tuple[slice, ...]:
        return tuple(slice(size) for size in self.shape)


Tensor = NDArray[Any] | Blocked


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    return _aligned(np.zeros, shape, dtype)


def _aligned(allocator: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    raw = allocator(math.prod(shape) * dtype.itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % _CACHE_LINE)


def allocate(spec: TensorSpec) -> Tensor:
    """An uninitialized, cache-line-aligned tensor. Layout `any` gives a plain one."""
    if not spec.shape:
        return np.empty((), spec.dtype)
    layout = parse_layout(PLAIN if spec.layout == ANY else spec.layout, len(spec.shape))
    if layout.blocks:
        return Blocked(aligned_zeros(layout.storage_shape(spec.shape), spec.dtype), spec.shape, layout.tag)
    return _aligned(np.empty, layout.storage_shape(spec.shape), spec.dtype).transpose(np.argsort(layout.order))


def storage(tensor: Tensor) -> NDArray[Any]:
    return tensor.data if isinstance(tensor, Blocked) else tensor


def checked(name: str, value: object, spec: TensorSpec) -> Tensor:
    """`value` as a tensor of the spec's shape and type, in whatever layout it has. It is never copied."""
    if not spec.shape and isinstance(value, int | float | np.generic):
        return _scalar(name, value, spec)
    if not isinstance(value, np.ndarray | Blocked):
        raise InvalidTensor(f"{name} must be a NumPy array, not a {type(value).__name__}")
    if isinstance(value, Blocked):
        _check_storage(name, value)
    if value.dtype != spec.dtype:
        raise InvalidTensor(f"{name} must have dtype {spec.dtype}, not {value.dtype}")
    if value.shape == spec.shape:
        return value
    if isinstance(value, Blocked) or _without_leading_ones(value.shape) != _without_leading_ones(spec.shape):
        raise InvalidTensor(f"{name} must have shape {spec.shape}, not {tuple(value.shape)}")
    return value.reshape(spec.shape)


def has_layout(tensor: Tensor, spec: TensorSpec) -> bool:
    if not storage(tensor).flags.aligned:
        return False
    if not spec.shape or spec.layout == ANY:
        return not isinstance(tensor, Blocked)
    layout = parse_layout(spec.layout, len(spec.shape))
    if isinstance(tensor, Blocked):
        return parse_layout(tensor.layout, len(spec.shape)) == layout
    return not layout.blocks and bool(tensor.transpose(layout.order).flags.c_contiguous)


def converted(tensor: Tensor, spec: TensorSpec) -> Tensor:
    """The tensor itself if it has the spec's layout, else a copy that does."""
    if has_layout(tensor, spec):
        return tensor
    copy = allocate(spec)
    copy[...] = np.asarray(tensor)
    return copy


def describe_layout(tensor: Tensor) -> str:
    if not storage(tensor).flags.aligned:
        return "misaligned"
    if isinstance(tensor, Blocked):
        return f"in layout {tensor.layout}"
    return f"laid out with strides {tuple(stride // tensor.itemsize for stride in tensor.strides)}"


def _scalar(name: str, value: Any, spec: TensorSpec) -> NDArray[Any]:
    if isinstance(value, np.generic):
        value = value.item()
    if spec.dtype.kind in "iu":
        limits = np.iinfo(spec.dtype)
        if not (isinstance(value, int | float) and limits.min <= value <= limits.max and value % 1 == 0):
            raise InvalidTensor(f"{name} must be an integer that fits {spec.dtype}, not {value!r}")
    elif not (isinstance(value, int | float) and abs(value) <= LARGEST[spec.type]):
        raise InvalidTensor(f"{name} must be a finite number that fits {spec.dtype}, not {value!r}")
    return np.array(value, spec.dtype)


def _check_storage(name: str, tensor: Blocked) -> None:
    expected = parse_layout(tensor.layout, len(tensor.shape)).storage_shape(tensor.shape)
    if not isinstance(tensor.data, np.ndarray) or tensor.data.shape != expected or not tensor.data.flags.c_contiguous:
        raise InvalidTensor(f"the data of {name} in layout {tensor.layout} must be a contiguous {expected} array")


def _without_leading_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape[next((axis for axis, size in enumerate(shape) if size != 1), len(shape)) :]
