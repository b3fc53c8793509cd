"""The rotary position embedding, forward."""

from dataclasses import dataclass

from tunery.primitives import checks, spelling
from tunery.primitives.dtypes import FLOAT_TYPES
from tunery.primitives.errors import InvalidProblem
from tunery.primitives.heads import head_layout
from tunery.primitives.layouts import PLAIN
from tunery.primitives.problem import Problem, Tensors, TensorSpec


@dataclass(frozen=True, kw_only=True)
class Rotary(Problem):
    """dst = src * cos + concat(-second, first) * sin, where `first` and `second` are the halves of src's last axis.

    `shape` is (batch, heads, tokens, width), in any order of the axes that has the width innermost. `cos` and `sin`
    are plain, and (1, 1, tokens, width), or (batch, 1, tokens, width) with `batched_angles`.
    """

    op = "rotary"

    shape: tuple[int, ...]
    batched_angles: bool = False
    type: str = "f32"
    src_layout: str = PLAIN
    dst_layout: str = PLAIN

    @property
    def angles_shape(self) -> tuple[int, ...]:
        return self.shape[0] if self.batched_angles else 1, 1, *self.shape[2:]

    def _canonicalize(self) -> None:
        shape = checks.integers("shape", self.shape)
        if len(shape) != 4 or shape[3] % 2:
            raise InvalidProblem(f"rotary takes (batch, heads, tokens, width) with an even width, not {shape}")
        checks.settle(
            self,
            shape=shape,
            batched_angles=bool(self.batched_angles) and shape[0] > 1,
            type=checks.choice("rotary type", self.type, FLOAT_TYPES),
            src_layout=head_layout(self.op, "src", self.src_layout, shape),
            dst_layout=head_layout(self.op, "dst", self.dst_layout, shape),
        )

    def _inputs(self) -> Tensors:
        angles = TensorSpec(self.angles_shape, self.type)
        return {"src": TensorSpec(self.shape, self.type, self.src_layout), "cos": angles, "sin": angles}

    def _outputs(self) -> Tensors:
        return {"dst": TensorSpec(self.shape, self.type, self.dst_layout)}

    def may_overwrite(self, name: str) -> bool:
        return name == "src"

    def _words(self) -> list[str]:
        return [
            spelling.option("dt", self.type, "f32"),
            spelling.option("stag", self.src_layout, "abcd"),
            spelling.option("dtag", self.dst_layout, "abcd"),
            spelling.dims(self.shape, self.angles_shape),
        ]
