"""Notices writes to a tensor that its framework does not count, by reading its memory."""

import ctypes
from collections.abc import Sequence

import numpy as np

Span = tuple[int, int]  # an address and a number of bytes

_SAMPLES = 4
_SAMPLE_BYTES = 64
_SEARCHED = 4096  # elements, for one that is not zero


def whole(address: int, shape: Sequence[int], strides: Sequence[int], itemsize: int) -> list[Span]:
    """From the first element to the end of the last. Strides count elements."""
    last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return [(address, (last + 1) * itemsize)] if all(shape) else []


def sampled(address: int, shape: Sequence[int], strides: Sequence[int], itemsize: int) -> list[Span]:
    """A cache line's worth from each quarter of the tensor, which any write throughout it changes.

    Each starts at an element that is not zero if one is near, since scaling a pruned tensor leaves its zeros alone.
    """
    spans = whole(address, shape, strides, itemsize)
    if not spans or (length := spans[0][1]) <= _SAMPLES * _SAMPLE_BYTES:
        return spans
    steps, sizes = zip(*sorted(zip(strides, shape, strict=True), reverse=True), strict=True)
    memory = memoryview((ctypes.c_char * length).from_address(address))
    elements = np.ndarray(sizes, f"u{min(itemsize, 8)}", memory, strides=[step * itemsize for step in steps])
    samples = []
    for quarter in range(_SAMPLES):
        start = elements.size * (2 * quarter + 1) // (2 * _SAMPLES)
        # Shifting drops the sign bit, so that a negative zero counts as zero.
        found = start + int(np.argmax(elements.flat[start : start + _SEARCHED] << 1 != 0))
        offset = int(np.dot(np.unravel_index(found, sizes), steps)) * itemsize
        samples.append((address + min(offset, length - _SAMPLE_BYTES), _SAMPLE_BYTES))
    return samples
