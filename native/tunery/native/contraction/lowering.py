"""Rewrites each contraction, in each direction, as a Form.

A convolution's data gradient and a transposed convolution are the same sum: dst and src swap, the weights are mirrored,
and the stride becomes a divisor. An inner product is a convolution whose kernel covers its input.
"""

import functools
import math
from collections.abc import Mapping
from dataclasses import replace

from tunery.native.contraction.form import DST, SRC, WEIGHTS, Axis, Form, Operand, four_axes
from tunery.native.contraction.layouts import resolve_layouts
from tunery.primitives.contraction import Contraction
from tunery.primitives.conv import Conv
from tunery.primitives.layouts import parse_layout
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.problem import BACKWARD_DATA, BACKWARD_WEIGHTS, FORWARD, TensorSpec

_ROLES = {
    FORWARD: {SRC: "src", WEIGHTS: "weights", DST: "dst"},
    BACKWARD_DATA: {SRC: "diff_dst", WEIGHTS: "weights", DST: "diff_src"},
    BACKWARD_WEIGHTS: {SRC: "src", WEIGHTS: "diff_weights", DST: "diff_dst"},
}


class _Tensors:
    """The problem's tensors by role, in their resolved layouts."""

    def __init__(self, problem: Contraction, layout: str, roles: Mapping[str, str]) -> None:
        extra = [name for name in problem.inputs if name.startswith("post_")]
        self.names = {**roles, **{name: name for name in extra + ["bias"] * has_tensor_bias(problem)}}
        layouts = resolve_layouts(problem, layout)
        self.specs = {role: replace(problem.tensors[name], layout=layouts[name]) for role, name in self.names.items()}

    def strides(self, axis: int) -> dict[str, int]:
        return {role: _stride(spec, axis) for role, spec in self.specs.items()}

    def operands(self, channel_axis: int, weights_out_axis: int) -> dict[str, Operand]:
        operands = {}
        for role, spec in self.specs.items():
            axis = weights_out_axis if role == WEIGHTS else channel_axis
            block = parse_layout(spec.layout, len(spec.shape)).block(axis)
            # Along an axis of size one, a post-op's operand broadcasts and any other is trivially adjacent.
            stride = _stride(spec, axis) or int(role in (SRC, WEIGHTS, DST))
            operands[role] = Operand(self.names[role], spec.type, stride, block if block > 1 else 0)
        return operands


def _stride(spec: TensorSpec, axis: int) -> int:
    if axis >= len(spec.shape) or spec.shape[axis] == 1:
        return 0
    return parse_layout(spec.layout, len(spec.shape)).strides(spec.shape)[axis]


def has_tensor_bias(problem: Contraction) -> bool:
    """A matmul's bias that varies along more than N is applied as a binary post-op."""
    return isinstance(problem, Matmul) and "bias" in problem.inputs and math.prod(problem.shapes["bias"][:-1]) > 1


@functools.lru_cache(maxsize=256)
def lower(problem: Contraction, layout: str) -> Form:
    if isinstance(problem, Matmul):
        return _lower_matmul(problem, _Tensors(problem, layout, _ROLES[FORWARD]))
    if isinstance(problem, InnerProduct):
        return _lower_inner_product(problem, _Tensors(problem, layout, _ROLES[problem.direction]))
    assert isinstance(problem, Conv)
    roles = _ROLES[problem.direction]
    if problem.transposed and problem.direction == BACKWARD_WEIGHTS:
        roles = {**roles, SRC: roles[DST], DST: roles[SRC]}
    tensors = _Tensors(problem, layout, roles)
    mirrored = problem.direction == (FORWARD if problem.transposed else BACKWARD_DATA)
    windows = list(zip(problem.kernel, problem.stride, problem.dilation, problem.padding, strict=True))
    return _lower_windows(tensors, windows, problem.groups, mirrored, swapped=roles[SRC] == "diff_dst")


def _lower_windows(
    tensors: _Tensors, windows: list[tuple[int, int, int, int]], groups: int, mirrored: bool, swapped: bool
) -> Form:
    """`swapped` says that the weights' first axis is the one summed over."""
    src, weights, dst = (tensors.specs[role] for role in (SRC, WEIGHTS, DST))
    spatial, first_tap = [], 0
    for index, (kernel, stride, dilation, padding) in enumerate(windows, 2):
        strides = tensors.strides(index)
        sizes = [spec.shape[index] if index < len(spec.shape) else 1 for spec in (src, dst)]
        axis = Axis(sizes[0], sizes[1], strides, kernel, stride, 1, dilation, padding)
        if mirrored:
            first_tap += (kernel - 1) * strides[WEIGHTS]
            strides = {**strides, WEIGHTS: -strides[WEIGHTS]}
            axis = replace(axis, strides=strides, stride=1, divisor=stride, padding=(kernel - 1) * dilation - padding)
        spatial.append(axis)
    plain_strides = parse_layout(weights.layout, len(weights.shape)).strides(weights.shape)
    return Form(
        operands=tensors.operands(1, weights_out_axis=int(swapped)),
        axes=four_axes(Axis(src.shape[0], src.shape[0], {**tensors.strides(0), WEIGHTS: 0}), spatial),
        groups=groups,
        in_channels=src.shape[1] // groups,
        out_channels=dst.shape[1] // groups,
        weights_in_stride=plain_strides[int(not swapped)],
        weights_group_stride=weights.shape[0] // groups * plain_strides[0],
        first_tap=first_tap,
    )


def _lower_inner_product(problem: InnerProduct, tensors: _Tensors) -> Form:
    backward = problem.direction == BACKWARD_DATA
    wide = DST if backward else SRC
    rank = 2 + len(problem.input)
    features = math.prod(problem.shapes["src"][1:])
    # Where src and the weights hold their features densely and in the same order, those are one long channel axis.
    strides = [tensors.strides(axis) for axis in range(rank)]
    dense = all(strides[0][role] in (0, features) for role in (wide, WEIGHTS))
    same_order = all(along[wide] == along[WEIGHTS] for along in strides[1:])
    per_channel = any(entry.mask and entry.tensor == "src" for entry in problem.zero_points)
    if problem.input and dense and same_order and not per_channel and tensors.specs[wide].layout.islower():
        for role in (wide, WEIGHTS):
            spec = tensors.specs[role]
            tensors.specs[role] = TensorSpec((spec.shape[0], features), spec.type)
        return _lower_windows(tensors, [], 1, mirrored=backward, swapped=backward)
    return _lower_windows(tensors, [(size, 1, 1, 0) for size in problem.input], 1, mirrored=backward, swapped=backward)


def _lower_matmul(problem: Matmul, tensors: _Tensors) -> Form:
    *batch_shape, rows, columns = problem.dst_shape
    last = len(batch_shape) + 1
    batch = [Axis(size, size, tensors.strides(index)) for index, size in enumerate(batch_shape) if size > 1]
    images = Axis(rows, rows, {**tensors.strides(last - 1), WEIGHTS: 0})
    # Batch entries that share their weights are just more rows.
    while batch and batch[-1].strides[WEIGHTS] == 0 and (merged := images.absorb(batch[-1])):
        images = merged
        batch.pop()
    return Form(
        operands=tensors.operands(last, weights_out_axis=last),
        axes=four_axes(images, []),
        in_channels=problem.reduction,
        out_channels=columns,
        weights_in_stride=tensors.strides(last - 1)[WEIGHTS],
        batch=tuple(batch),
    )
