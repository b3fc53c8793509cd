"""Convolution and transposed convolution, in one to three dimensions."""

import math
from dataclasses import dataclass

from tunery.primitives import checks, spelling
from tunery.primitives.contraction import Contraction
from tunery.primitives.errors import InvalidProblem
from tunery.primitives.layouts import ANY, PLAIN, Layout, channel_layout, parse_layout, unblocked_layout
from tunery.primitives.likeness import Likeness
from tunery.primitives.problem import BACKWARD_DATA, DIRECTIONS, FORWARD
from tunery.primitives.window import Window


@dataclass(frozen=True, kw_only=True)
class Conv(Window, Contraction):
    """Weights are (out_channels, in_channels / groups, *kernel). `algorithm="direct"` forbids Winograd."""

    op = "conv"
    directions = DIRECTIONS

    batch: int
    in_channels: int
    out_channels: int
    groups: int = 1
    algorithm: str = "auto"

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {
            "src": (self.batch, self.in_channels, *self.input),
            "weights": (self.out_channels, self.in_channels // self.groups, *self.kernel),
            "bias": (self.out_channels,),
            "dst": (self.batch, self.out_channels, *self.output),
        }

    @property
    def _positions(self) -> int:
        """How many times the kernel is laid down."""
        return self.batch * math.prod(self.input if self.transposed else self.output)

    @property
    def reduction(self) -> int:
        if self.direction not in (FORWARD, BACKWARD_DATA):
            return self._positions
        channels = self.in_channels if self.direction == FORWARD else self.out_channels
        return channels // self.groups * math.prod(self.kernel)

    @property
    def flops(self) -> int:
        return 2 * self._positions * math.prod(self.shapes["weights"])

    def _channel_masks(self) -> tuple[int, int, int, int]:
        return 2, 0, 1, 2

    def _canonicalize_shapes(self) -> None:
        for name in ("batch", "in_channels", "out_channels", "groups"):
            checks.settle(self, **{name: checks.integer(name, getattr(self, name))})
        if self.in_channels % self.groups or self.out_channels % self.groups:
            raise InvalidProblem(
                f"{self.groups} groups do not divide {self.in_channels} input and {self.out_channels} output channels"
            )
        checks.choice("convolution algorithm", self.algorithm, ("auto", "direct"))
        self._canonicalize_window()
        shapes = self.shapes
        checks.settle(
            self,
            src_layout=channel_layout("src", self.src_layout, shapes["src"]),
            weights_layout=unblocked_layout("weights", self.weights_layout, shapes["weights"]),
            dst_layout=channel_layout("dst", self.dst_layout, shapes["dst"]),
        )

    @property
    def likeness(self) -> Likeness:
        grouping = "dense" if self.groups == 1 else "depthwise" if self.groups == self.in_channels else "grouped"
        return self._likeness(
            {"grouping": grouping, "kernel": self.kernel, "stride": self.stride},
            {"algorithm": self.algorithm, "dilation": self.dilation},
        )

    def _sizes(self) -> tuple[int, int, int, int]:
        return self.in_channels, self.out_channels, math.prod(self.input), self.batch

    def _words(self) -> list[str]:
        groups = f"g{self.groups}" if self.groups > 1 else ""
        return [
            self._direction_word(),
            spelling.option("alg", self.algorithm, "auto"),
            *self._product_words(self._grouped_weights_tag() if groups else ""),
            f"{groups}mb{self.batch}ic{self.in_channels}oc{self.out_channels}_{spelling.window(self)}",
        ]

    def _grouped_weights_tag(self) -> str:
        """benchdnn gives grouped weights a group axis, which lies just outside their output channels."""
        rank = len(self.shapes["weights"])
        if (usual := spelling.tag(self.weights_layout, rank)) in (ANY, PLAIN):
            return usual
        order = [axis + 1 for axis in parse_layout(self.weights_layout, rank).order]
        order.insert(order.index(1), 0)
        return Layout(tuple(order)).tag


@dataclass(frozen=True, kw_only=True)
class Deconv(Conv):
    """Transposed convolution: dst[n, o, i * stride + k * dilation - padding] += src[n, c, i] * weights[o, c, k].

    Padding crops the output, so PyTorch's `output_padding` is `padding - padding_end`.
    """

    op = "deconv"
    transposed = True

    @property
    def output(self) -> tuple[int, ...]:
        return tuple((size - 1) * stride + span - begin - end for size, span, stride, begin, end in self._axes())
