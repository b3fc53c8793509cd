"""The one form that all contractions take before they reach a kernel. geometry/convolution.h is its C++ half."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from tunery.native.params.convolution import AxisParams, ConvolutionParams, ViewParams, WeightsParams
from tunery.native.params.dtype import DType

SRC, WEIGHTS, DST = "src", "weights", "dst"
AXES = 4


@dataclass(frozen=True)
class Axis:
    """Output o and tap k meet at input (o * stride - padding + k * dilation) / divisor.

    `strides` has each operand's elements per position; for the weights, per tap.
    """

    input: int
    output: int
    strides: Mapping[str, int]
    kernel: int = 1
    stride: int = 1
    divisor: int = 1
    dilation: int = 1
    padding: int = 0

    @property
    def is_pointwise(self) -> bool:
        return (self.kernel, self.stride, self.divisor, self.padding, self.input) == (1, 1, 1, 0, self.output)

    @property
    def padded_fraction(self) -> float:
        """About what part of the taps falls on padding."""
        overhang = max(self.padding, 0) / self.dilation
        return min(overhang * (overhang + 1) * self.dilation / (self.kernel * self.input * self.divisor), 0.9)

    def reach(self, outputs: int) -> int:
        """How many inputs at most, padding included, that many neighbouring outputs read."""
        return ((outputs - 1) * self.stride + (self.kernel - 1) * self.dilation) // self.divisor + 1

    def params(self) -> AxisParams:
        return AxisParams(
            input=self.input,
            output=self.output,
            kernel=self.kernel,
            stride=self.stride,
            divisor=self.divisor,
            dilation=self.dilation,
            padding=self.padding,
        )

    def simplified(self) -> "Axis":
        """Without its stride, where skipping inputs is all that the axis does."""
        if (self.kernel, self.divisor, self.padding) != (1, 1, 0) or self.reach(self.output) > self.input:
            return self
        return Axis(self.output, self.output, {**self.strides, SRC: self.strides[SRC] * self.stride})

    def absorb(self, outer: "Axis") -> "Axis | None":
        """One axis for this one and the next outer one, if every operand lays them out as one."""
        nested = all(
            outer.strides[name] == self.output * stride for name, stride in self.strides.items() if name != WEIGHTS
        )
        if not (self.is_pointwise and outer.is_pointwise):
            return None
        if self.output == 1 or outer.output == 1:
            return outer if self.output == 1 else self
        return replace(self, input=self.input * outer.input, output=self.output * outer.output) if nested else None


@dataclass(frozen=True)
class Operand:
    """A tensor in one of the roles src, weights and dst, or a post-op's, which is indexed like dst."""

    name: str
    type: str
    channel_stride: int  # between blocks, if there are any; for the weights, between out channels
    block: int = 0


@dataclass(frozen=True)
class Form:
    """dst = sum of src * weights, over `batch` independent problems. For a weights gradient the weights are the sum."""

    operands: Mapping[str, Operand]
    axes: tuple[Axis, ...]
    in_channels: int  # per group
    out_channels: int
    weights_in_stride: int
    groups: int = 1
    weights_group_stride: int = 0
    first_tap: int = 0
    batch: tuple[Axis, ...] = ()
    depthwise: bool = False

    @property
    def taps(self) -> int:
        return math.prod(axis.kernel for axis in self.axes)

    @property
    def outputs(self) -> tuple[int, ...]:
        return tuple(axis.output for axis in self.axes)

    @property
    def matrices(self) -> int:
        return self.groups * math.prod(axis.output for axis in self.batch)

    @property
    def products(self) -> int:
        rows = self.matrices * math.prod(self.outputs) * self.taps // math.prod(axis.divisor for axis in self.axes)
        return rows * self.in_channels * self.out_channels

    def channels_adjacent(self, role: str) -> bool:
        return self.operands[role].channel_stride == 1 and not self.operands[role].block

    def as_depthwise(self) -> "Form":
        """Puts all groups' out channels side by side in the lanes, each with in channels of its own.

        Groups of more than one channel then need their source spread: copied to every lane that reads it.
        """
        weights = replace(self.operands[WEIGHTS], channel_stride=self.weights_group_stride // self.out_channels)
        operands = {**self.operands, WEIGHTS: weights}
        return replace(self, operands=operands, groups=1, out_channels=self.groups * self.out_channels, depthwise=True)

    def can_spread(self, lanes: int) -> bool:
        """Whether groups are so small that a vector holds several, and their weights follow one another evenly."""
        even = self.weights_group_stride == self.out_channels * self.operands[WEIGHTS].channel_stride
        small = self.in_channels <= self.out_channels < lanes and lanes % self.out_channels == 0
        return self.groups > 1 and self.out_channels > 1 and small and even

    def can_unfold(self) -> bool:
        """Whether a window along the width is one run of memory, in src and in the weights."""
        width = self.axes[-1]
        if width.kernel == 1 or self.depthwise or not width.dilation == width.divisor == self.groups == 1:
            return False
        in_src = self.channels_adjacent(SRC) and width.strides[SRC] == self.in_channels
        one_channel = self.in_channels == 1 and width.strides[WEIGHTS] > 0
        return in_src and (one_channel or width.strides[WEIGHTS] == self.in_channels * self.weights_in_stride)

    def unfolded(self) -> "Form":
        """Takes each window along the width as the channels of one position, so that few channels fill whole words."""
        width = self.axes[-1]
        positions = Axis(width.output, width.output, {**width.strides, SRC: width.strides[SRC] * width.stride})
        return replace(
            self,
            axes=(*self.axes[:-1], positions),
            in_channels=self.in_channels * width.kernel,
            weights_in_stride=width.strides[WEIGHTS] // self.in_channels,
        )

    def view(self, role: str, slots: Mapping[str, int]) -> ViewParams:
        operand = self.operands[role]
        return ViewParams(
            slot=slots[operand.name],
            type=DType[operand.type],
            batch_strides=[axis.strides[role] if axis.output > 1 else 0 for axis in self.batch],
            strides=[axis.strides.get(role, 0) for axis in self.axes],
            channel_stride=operand.channel_stride,
            block=operand.block,
        )

    def params(self, slots: Mapping[str, int]) -> ConvolutionParams:
        weights = self.view(WEIGHTS, slots)
        return ConvolutionParams(
            axes=[axis.params() for axis in self.axes],
            batch=[axis.output for axis in self.batch],
            groups=self.groups,
            in_channels=self.in_channels,
            out_channels=self.out_channels,
            depthwise=self.depthwise,
            src=self.view(SRC, slots),
            dst=self.view(DST, slots),
            weights=WeightsParams(
                slot=weights.slot,
                type=weights.type,
                batch_strides=weights.batch_strides,
                tap_strides=weights.strides,
                first_tap=self.first_tap,
                group_stride=self.weights_group_stride,
                in_stride=self.weights_in_stride,
                out_stride=weights.channel_stride,
            ),
        )


def four_axes(images: Axis, spatial: list[Axis]) -> tuple[Axis, ...]:
    """Merges neighbours that every operand lays out as one, so that a 1x1 convolution becomes a matmul."""
    merged = [images]
    for axis in (axis.simplified() for axis in spatial):
        both = axis.absorb(merged[-1])
        merged[-1:] = [merged[-1], axis] if both is None else [both]
    return (merged[0], *[Axis(1, 1, {})] * (AXES - len(merged)), *merged[1:])
