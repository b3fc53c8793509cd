"""Which positions a sliding window pairs up."""

import itertools
from collections.abc import Iterator

from tunery.primitives.window import Window

Region = tuple[slice | int, ...]
_LEADING = slice(None), slice(None)


def taps(window: Window, transposed: bool = False) -> Iterator[tuple[Region, Region, Region]]:
    """Each kernel position that touches the image, with the regions of src and dst that it joins one to one.

    All three index the axes after the first two.
    """
    strided, dense = (window.output, window.input) if transposed else (window.input, window.output)
    axes = zip(strided, dense, window.kernel, window.stride, window.dilation, window.padding, strict=True)
    for pairs in itertools.product(*(_axis_taps(*axis) for axis in axes)):
        tap, far, near = (_LEADING + spatial for spatial in zip(*pairs, strict=True))
        yield (tap, near, far) if transposed else (tap, far, near)


def _axis_taps(
    strided: int, dense: int, kernel: int, stride: int, dilation: int, padding: int
) -> Iterator[tuple[int, slice, slice]]:
    """Position i of the dense axis meets position i * stride + offset of the strided one."""
    for tap in range(kernel):
        offset = tap * dilation - padding
        first, last = max(0, -(offset // stride)), min(dense - 1, (strided - 1 - offset) // stride)
        if first <= last:
            yield tap, slice(first * stride + offset, last * stride + offset + 1, stride), slice(first, last + 1)
