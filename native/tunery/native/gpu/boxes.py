"""Tiles that are boxes of their tensors.

A tile is a run of consecutive indices, so one of a convolution wraps around rows and images, and each of its elements
needs divisions at every step. If the loops are reordered so that a tile is a few places of a few rows of a few images,
every tile has the same shape. Only its corner is then left to compute, and a tensor descriptor can load it, padding
included.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from tunery.native.gpu.builder import WIDE_ELEMENTS, Axis, edges_of
from tunery.native.gpu.indexing import Linear, Loops, View
from tunery.native.gpu.lowering import Gemm
from tunery.native.gpu.programs import Box, Descriptor
from tunery.primitives.dtypes import TYPE_BYTES

_MOST_AXES = 5
_GRAIN = 16  # bytes: a descriptor's strides, and the start and length of a box's rows, are multiples of it


def in_boxes(gemm: Gemm, axis: str, tile: int, dense: bool) -> Gemm:
    """Reorders `axis`, unless its loops have too few factors of two for a tile. A `dense` box skips no element."""
    loops: Loops = getattr(gemm, axis)
    extents, rest = {}, tile
    for loop, size in reversed(list(loops.items())):
        if (extent := math.gcd(size, rest)) > 1 and (not dense or _steps_by_one(loop, gemm.factors)):
            extents[loop], rest = extent, rest // extent
    if rest > 1 or 0 in loops.values():
        return gemm
    for loop, extent in extents.items():
        gemm = gemm.divided(loop, extent, f"{loop} in box")
    between = {loop: size for loop, size in getattr(gemm, axis).items() if size > 1}
    within = {f"{loop} in box": extent for loop, extent in reversed(extents.items())}
    return replace(gemm, **{axis: between | within})  # type: ignore[arg-type]


def _steps_by_one(loop: str, views: Sequence[View]) -> bool:
    return all(coordinate.coefficients.get(loop, 1) == 1 for view in views for coordinate, _, _ in view.axes)


def box_of(
    tensor: View, type_name: str, matrices: Loops, down: Axis, across: Axis, number: int
) -> tuple[Box, Descriptor] | None:
    """How the descriptor `number` loads this tensor's tiles, if one can."""
    loops = {**matrices, **down.loops, **across.loops}
    axes = [axis for axis in tensor.axes if axis[1] > 1 or axis[0].ends(loops) != (0, 0)]
    axes.sort(key=lambda axis: -axis[2])
    rows, columns = _extents(down, tensor), _extents(across, tensor)
    if rows is None or columns is None or not 2 <= len(axes) <= _MOST_AXES or axes[-1][2] != 1:
        return None
    extents, coordinates = rows | columns, [coordinate for coordinate, _, _ in axes]
    spans = [[loop for loop in extents if coordinate.coefficients.get(loop)] for coordinate in coordinates]
    order = [loop for span in spans for loop in span]
    if order not in ([*rows, *columns], [*columns, *rows]) or max(map(len, spans)) > 1 or not spans[-1]:
        return None
    if not all(_steps_by_one(loop, [tensor]) for loop in order):
        return None
    block = tuple(extents[span[0]] if span else 1 for span in spans)
    shape, strides = tuple(size for _, size, _ in axes), tuple(stride for _, _, stride in axes)
    if max(shape) >= WIDE_ELEMENTS:  # coordinates have 32 bits
        return None
    last = coordinates[-1]
    moves = [step * extents.get(loop, 1) for loop, step in last.coefficients.items() if loop in loops]
    if any(count * TYPE_BYTES[type_name] % _GRAIN for count in (*strides[:-1], block[-1], last.constant, *moves)):
        return None
    corner = tuple(coordinate.formula(matrices, down.loops, across.loops) for coordinate in coordinates)
    box = Box(number, corner, edges_of(down, across), transposed=order != [*rows, *columns])
    return box, Descriptor(tensor.name, type_name, shape, strides, block)


def _extents(axis: Axis, tensor: View) -> dict[str, int] | None:
    """How far a tile reaches along each loop, the outermost first. None if tiles differ in that."""
    extents, rest = {}, axis.tile
    for loop, size in reversed(list(axis.loops.items())):
        if rest == 1:
            break
        # Only the end of a tensor's own axis may lie within a tile, since the descriptor knows no other.
        whole_axis = any(_is_just(loop, coordinate, axis) and n == size for coordinate, n, _ in tensor.axes)
        extents[loop] = rest if whole_axis and len(axis.loops) == 1 else math.gcd(size, rest)
        rest //= extents[loop]
        if rest > 1 and extents[loop] != size:
            return None
    return dict(reversed(extents.items())) if rest == 1 else None


def _is_just(loop: str, coordinate: Linear, axis: Axis) -> bool:
    return coordinate.coefficients.get(loop) == 1 and coordinate.ends(axis.loops) == (0, axis.size - 1)
