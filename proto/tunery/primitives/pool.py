"""Max and average pooling."""

from dataclasses import dataclass

from tunery.primitives import checks, spelling
from tunery.primitives.dtypes import FLOAT_TYPES, INT8_TYPES
from tunery.primitives.errors import Unsupported
from tunery.primitives.layouts import PLAIN, channel_layout, given_layout
from tunery.primitives.likeness import Likeness, family, variant
from tunery.primitives.problem import BACKWARD_DATA, FORWARD, Problem, Tensors, TensorSpec
from tunery.primitives.window import Window

POOL_ALGORITHMS = ("max", "avg_exclude_padding", "avg_include_padding")


@dataclass(frozen=True, kw_only=True)
class Pool(Window, Problem):
    """`avg_include_padding` always divides by the kernel's size. `dst_type` defaults to `src_type`.

    Backward, `max` gives each window's gradient to its first largest element, which it finds in `src` again.
    """

    op = "pool"
    directions = (FORWARD, BACKWARD_DATA)

    batch: int
    channels: int
    algorithm: str = "max"
    src_type: str = "f32"
    dst_type: str = ""
    layout: str = PLAIN

    def _canonicalize(self) -> None:
        self._canonicalize_window()
        types = FLOAT_TYPES + INT8_TYPES if self.direction == FORWARD else FLOAT_TYPES
        checks.settle(
            self,
            batch=checks.integer("batch", self.batch),
            channels=checks.integer("channels", self.channels),
            algorithm=checks.choice("pooling algorithm", self.algorithm, POOL_ALGORITHMS),
            src_type=checks.choice("pool src type", self.src_type, types),
            dst_type=checks.choice("pool dst type", self.dst_type or self.src_type, types),
        )
        for (size, span, _, begin, end), step in zip(self._axes(), self.dilation, strict=True):
            if max(begin, end) >= span or step > size:
                raise Unsupported("a pooling window that could lie wholly in the padding is not supported")
        if self.algorithm == "avg_include_padding" and max(self.padding + self.padding_end) <= 0:
            checks.settle(self, algorithm="avg_exclude_padding")
        # Judged on whichever of src and dst has more positions, since both take this layout.
        extents = (self.batch, self.channels, *map(max, self.input, self.output))
        checks.settle(self, layout=channel_layout("src", given_layout(self.op, self.layout), extents))

    def _specs(self) -> tuple[TensorSpec, TensorSpec]:
        src = TensorSpec((self.batch, self.channels, *self.input), self.src_type, self.layout)
        return src, TensorSpec((self.batch, self.channels, *self.output), self.dst_type, self.layout)

    def _inputs(self) -> Tensors:
        src, dst = self._specs()
        if self.direction == FORWARD:
            return {"src": src}
        return {"src": src, "diff_dst": dst} if self.algorithm == "max" else {"diff_dst": dst}

    def _outputs(self) -> Tensors:
        src, dst = self._specs()
        return {"dst": dst} if self.direction == FORWARD else {"diff_src": src}

    @property
    def in_first_release(self) -> bool:
        return self.direction == FORWARD

    @property
    def likeness(self) -> Likeness:
        return Likeness(
            self._sizes(),
            family(src_type=self.src_type, kernel=self.kernel, stride=self.stride),
            variant(layout=self.layout, dst_type=self.dst_type, algorithm=self.algorithm, dilation=self.dilation),
        )

    def _words(self) -> list[str]:
        return [
            "--dir=FWD_I" if self.direction == FORWARD else "--engine=gpu --dir=BWD_D",
            *spelling.type_and_tag(spelling.alike(self.src_type, self.dst_type), self.layout, 2 + len(self.input)),
            f"--alg={spelling.POOL_ALGORITHM_NAMES[self.algorithm]}",
            f"mb{self.batch}ic{self.channels}_{spelling.window(self)}",
        ]
