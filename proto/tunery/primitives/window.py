"""The sliding window that convolution and pooling share."""

import numbers
from dataclasses import dataclass
from typing import Any, ClassVar

from tunery.primitives import checks
from tunery.primitives.errors import InvalidProblem


@dataclass(frozen=True, kw_only=True)
class Window:
    """One entry per spatial axis; a single integer stands for all of them. Dilation 1 is dense.

    `padding` leads and `padding_end` trails, the same by default. The canonical `padding_end` is exactly what the
    last output reads, so it is negative where the end of the input goes unread.
    """

    transposed: ClassVar[bool] = False

    input: tuple[int, ...]
    kernel: tuple[int, ...]
    stride: tuple[int, ...] = ()
    dilation: tuple[int, ...] = ()
    padding: tuple[int, ...] = ()
    padding_end: tuple[int, ...] = ()

    @property
    def span(self) -> tuple[int, ...]:
        """The dilated kernel's extent."""
        return tuple((size - 1) * step + 1 for size, step in zip(self.kernel, self.dilation, strict=True))

    @property
    def output(self) -> tuple[int, ...]:
        return tuple((size + begin + end - span) // stride + 1 for size, span, stride, begin, end in self._axes())

    def _axes(self) -> list[tuple[int, int, int, int, int]]:
        return list(zip(self.input, self.span, self.stride, self.padding, self.padding_end, strict=True))

    def _canonicalize_window(self) -> None:
        checks.settle(self, input=checks.shape("input", self.input, 1, 3))
        ones, zeros = (1,) * len(self.input), (0,) * len(self.input)
        kernel = self._per_axis("kernel", (), 1)
        dilation = self._per_axis("dilation", ones, 1)
        padding = self._per_axis("padding", zeros, -checks.MAX_EXTENT)
        checks.settle(
            self,
            kernel=kernel,
            stride=self._per_axis("stride", ones, 1),
            dilation=tuple(step if size > 1 else 1 for size, step in zip(kernel, dilation, strict=True)),
            padding=padding,
            padding_end=self._per_axis("padding_end", padding, -checks.MAX_EXTENT),
        )
        output = self.output
        if min(output) < 1:
            raise InvalidProblem(
                f"a kernel that spans {self.span} with padding {self.padding} leaves no output for input {self.input}"
            )
        checks.integers("the output size", output)
        if not self.transposed:
            axes = zip(output, self._axes(), strict=True)
            ends = ((out - 1) * stride + span - size - begin for out, (size, span, stride, begin, _) in axes)
            checks.settle(self, padding_end=tuple(ends))
        # A window that never moves has no stride.
        moves = self.input if self.transposed else output
        checks.settle(self, stride=tuple(s if n > 1 else 1 for s, n in zip(self.stride, moves, strict=True)))

    def _per_axis(self, name: str, default: tuple[int, ...], least: int) -> tuple[int, ...]:
        given: Any = getattr(self, name)
        rank = len(self.input)
        values = checks.integers(name, (given,) * rank if isinstance(given, numbers.Integral) else given, least)
        if len(values or default) != rank:
            raise InvalidProblem(f"{name} needs one value for each of the {rank} spatial axes, not {given!r}")
        return values or default
