"""An operation on two tensors, element by element."""

from dataclasses import dataclass, replace
from typing import Any

from tunery.primitives import checks, spelling
from tunery.primitives.attributes import (
    BINARY_ALGORITHMS,
    Attributes,
    PostOp,
    Quantization,
    canonical_post_ops,
    canonical_quantization,
)
from tunery.primitives.dtypes import ALL_TYPES
from tunery.primitives.errors import InvalidProblem
from tunery.primitives.layouts import ANY, PLAIN, canonical_layout, given_layout
from tunery.primitives.problem import Problem, Tensors, TensorSpec, post_op_tensors, quantization_tensors

COMPARISONS = ("ge", "gt", "le", "lt", "eq", "ne")
SOURCES = ("src_0", "src_1")
BENCHDNN_SOURCES = {"src_0": "src", "src_1": "src1"}


@dataclass(frozen=True, kw_only=True)
class BinaryOp(Problem):
    """dst = post_ops(algorithm(scale_0 * src_0, scale_1 * src_1)), in f32. A comparison gives 1 or 0.

    The shapes broadcast as in NumPy. One type or layout may stand for both sources. `dst_type` defaults to the first
    source's, and `dst_layout="any"` follows the source that broadcasts least.
    """

    op = "binary"

    shapes: tuple[tuple[int, ...], ...]
    algorithm: str = "add"
    src_types: tuple[str, ...] = ("f32",)
    dst_type: str = ""
    src_layouts: tuple[str, ...] = (PLAIN,)
    dst_layout: str = ANY
    post_ops: tuple[PostOp, ...] = ()
    scales: tuple[Quantization, ...] = ()

    @property
    def dst_shape(self) -> tuple[int, ...]:
        return tuple(map(max, *self.shapes))

    @property
    def attributes(self) -> Attributes:
        return Attributes(self.post_ops, self.scales)

    @property
    def _sources(self) -> dict[str, tuple[int, ...]]:
        return dict(zip(SOURCES, self.shapes, strict=True))

    def _canonicalize(self) -> None:
        self._canonicalize_shapes()
        types = tuple(checks.choice("binary src type", name, ALL_TYPES) for name in _pair("src_types", self.src_types))
        dst_type = checks.choice("binary dst type", self.dst_type or types[0], ALL_TYPES)
        tagged = list(zip(_pair("src_layouts", self.src_layouts), self.shapes, strict=True))
        layouts = tuple(canonical_layout(given_layout(self.op, tag), shape) for tag, shape in tagged)
        followed, _ = min(tagged, key=lambda source: source[1].count(1))
        checks.settle(
            self,
            algorithm=checks.choice("binary algorithm", self.algorithm, BINARY_ALGORITHMS + COMPARISONS),
            src_types=types,
            dst_type=dst_type,
            src_layouts=layouts,
            dst_layout=canonical_layout(followed if self.dst_layout == ANY else self.dst_layout, self.dst_shape),
            post_ops=canonical_post_ops(self.post_ops, self.dst_shape, dst_type),
            scales=canonical_quantization("scales", self.scales, self._sources, dict.fromkeys(SOURCES, 0)),
        )

    def _canonicalize_shapes(self) -> None:
        shapes = [checks.shape("a source", shape, 0) for shape in checks.sequence("shapes", self.shapes, "shapes")]
        if len(shapes) != len(SOURCES):
            raise InvalidProblem(f"binary takes two shapes, not {len(shapes)}")
        rank = max(1, *map(len, shapes))
        first, second = ((1,) * (rank - len(shape)) + shape for shape in shapes)
        if any(a != b and 1 not in (a, b) for a, b in zip(first, second, strict=True)):
            raise InvalidProblem(f"the shapes {first} and {second} do not broadcast")
        checks.settle(self, shapes=(first, second))

    def _inputs(self) -> Tensors:
        specs = map(TensorSpec, self.shapes, self.src_types, self.src_layouts)
        return {
            **dict(zip(SOURCES, specs, strict=True)),
            **quantization_tensors("scales", self.scales, self._sources),
            **post_op_tensors(self.post_ops, self.dst_shape, self.dst_layout),
        }

    def _outputs(self) -> Tensors:
        return {"dst": TensorSpec(self.dst_shape, self.dst_type, self.dst_layout)}

    def may_overwrite(self, name: str) -> bool:
        """Each element is read just before the same one is written."""
        return not name.endswith("_scales")

    def _words(self) -> list[str]:
        rank = len(self.dst_shape)
        scales = (replace(entry, tensor=BENCHDNN_SOURCES[entry.tensor]) for entry in self.scales)
        return [
            spelling.option("sdt", ":".join(self.src_types), "f32:f32"),
            spelling.option("ddt", self.dst_type, "f32"),
            f"--stag={':'.join(spelling.tag(layout, rank) for layout in self.src_layouts)}",
            f"--dtag={spelling.tag(self.dst_layout, rank)}",
            f"--alg={self.algorithm.upper()}",
            spelling.quantization("scales", scales),
            spelling.post_ops(self.post_ops),
            spelling.dims(*self.shapes),
        ]


def _pair(name: str, given: object) -> tuple[Any, ...]:
    values = checks.sequence(name, (given,) if isinstance(given, str) else given, "strings")
    if len(values) not in (1, 2):
        raise InvalidProblem(f"binary has two sources but {len(values)} {name}")
    return values * (2 // len(values))
