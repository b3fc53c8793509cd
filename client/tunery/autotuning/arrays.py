"""A call's NumPy arrays and PyTorch tensors: finding them, putting back what they held, and comparing them."""

import dataclasses
import functools
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Block = tuple[int, Any]  # of memory: its bytes, and PyTorch's device or None for NumPy's

_LEAST_TOLERANCE_IN_STEPS, _MOST_TOLERANCE = 4, 0.25
_MOST_SPOILT, _SPOILT_BYTES = 16, 64 << 20  # blocks of one size, and their bytes together


def is_tensor(value: object) -> bool:
    return (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.Tensor)


def leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """What is inside tuples, lists, dicts and dataclasses, under names such as `pair[0]`."""
    if isinstance(value, tuple | list | dict):
        for index, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(f"{name}[{index}]", each)
    elif not is_tensor(value) and is_tensor(getattr(value, "base", None)):  # Triton's descriptors and wrappers
        yield name, value.base
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        yield from leaves(name, {field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    else:
        yield name, value


def host_copy(value: Any) -> Array:
    if not is_tensor(value):
        return np.array(value)
    dtype = np.dtype(np.sctypeDict.get(str(value.dtype).removeprefix("torch."), f"u{value.element_size()}"))
    flat = value.new_empty(value.shape, device="cpu").copy_(value.detach()).view(-1)
    copy: Array = flat.view(sys.modules["torch"].uint8).numpy().view(dtype).reshape(value.shape)
    return copy


class Saved:
    """A NumPy argument, with what it held when tuning began."""

    def __init__(self, array: Any) -> None:
        self._live, self._first = array, array.copy(order="K")

    @functools.cached_property
    def original(self) -> Array:
        return host_copy(self._first)

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        return host_copy(self._first.reshape(-1)[:1]).dtype

    def current(self) -> Array:
        return host_copy(self._live)

    def has_changed(self) -> bool:
        return bool(self._live.tobytes() != self._first.tobytes())

    def restore(self) -> None:
        self._live[...] = self._first

    def shift(self) -> None:
        """Gives each element its neighbour's value."""
        self._live[...] = np.roll(self._first, 1)


class SavedTensor(Saved):
    """A kernel gets a pointer, so this covers the memory from the tensor's first element to its last.

    It writes through a tensor of its own, which autograd knows nothing of.
    """

    def __init__(self, tensor: Any) -> None:
        self._torch = sys.modules["torch"]
        span = 1 + sum((extent - 1) * stride for extent, stride in zip(tensor.shape, tensor.stride(), strict=True))
        self._live = self._torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        self._live.set_(tensor.untyped_storage(), tensor.storage_offset(), (span,), (1,))
        self._first = self._live.clone()

    def has_changed(self) -> bool:
        return not self._torch.equal(self._live.view(self._torch.uint8), self._first.view(self._torch.uint8))

    def shift(self) -> None:
        self._live[0], self._live[1:] = self._first[-1], self._first[:-1]


def save(arguments: Mapping[str, Any]) -> dict[str, Saved]:
    """Those that a kernel could write to."""
    saved: dict[str, Saved] = {}
    for name, value in (leaf for argument in arguments.items() for leaf in leaves(*argument)):
        if is_tensor(value) and value.numel() and value.layout == sys.modules["torch"].strided:
            saved[name] = SavedTensor(value)
        elif isinstance(value, np.ndarray) and value.size and value.flags.writeable:
            saved[name] = Saved(value)
    return saved


def restore(saved: Iterable[Saved]) -> None:
    for each in saved:
        if each.has_changed():
            each.restore()


def blocks_of(values: Iterable[Any]) -> set[Block]:
    """What was allocated for the arrays among them."""
    blocks: set[Block] = set()
    for value in values:
        if is_tensor(value) and value.layout == sys.modules["torch"].strided:
            blocks.add((value.untyped_storage().nbytes(), value.device))
        elif isinstance(value, np.ndarray):
            blocks.add(((value.base if isinstance(value.base, np.ndarray) else value).nbytes, None))
    return blocks


def spoil_free_memory(blocks: Iterable[Block]) -> None:
    """Fills what the allocators will hand out next with bytes that read as NaN, or as -1."""
    held = []
    for size, device in blocks:
        for _ in range(min(1 + _SPOILT_BYTES // max(size, 1), _MOST_SPOILT)):
            if device is None:
                held.append(np.full(size, 255, np.uint8))
            else:
                held.append(sys.modules["torch"].full((size,), 255, dtype=sys.modules["torch"].uint8, device=device))


def usual_tolerance(dtype: np.dtype[Any]) -> float:
    """Half the digits of a type of 32 bits or more, and a few steps of a shorter one. 0 unless it is a float."""
    try:
        numbers = ml_dtypes.finfo(dtype)
    except ValueError:
        return 0.0
    step = float(numbers.eps)
    return math.sqrt(step) if numbers.bits >= 32 else min(_LEAST_TOLERANCE_IN_STEPS * step, _MOST_TOLERANCE)


def difference(actual: Array, expected: Array, before: Array | None) -> float:
    """The largest error, relative to its element plus a typical one. Integers are equal or infinitely wrong.

    What the array held `before` and still holds may be any garbage, so it does not count towards the typical.
    """
    if actual.shape != expected.shape:
        return math.inf
    if np.array_equal(actual, expected):
        return 0.0
    if not usual_tolerance(actual.dtype):
        return math.inf
    wide = np.complex128 if "c" in (actual.dtype.kind, expected.dtype.kind) else np.float64
    with np.errstate(all="ignore"):
        got, wanted = actual.astype(wide).ravel(), expected.astype(wide).ravel()
        sizes, counted = np.abs(wanted), np.isfinite(wanted)
        if before is not None and (written := counted & (expected != before).ravel()).any():
            counted = written
        typical = sizes[counted].mean() if counted.any() else 0.0
        errors = np.abs(got - wanted) / (sizes + typical)
        errors[(got == wanted) | (np.isnan(got) & np.isnan(wanted))] = 0
    return float(np.where(np.isnan(errors), math.inf, errors).max())
