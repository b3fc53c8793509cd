"""Primitives that move data: concat, split and reorder."""

from dataclasses import dataclass

from tunery.primitives import checks, spelling
from tunery.primitives.attributes import (
    Attributes,
    PostOp,
    Quantization,
    Sum,
    canonical_post_ops,
    canonical_quantization,
)
from tunery.primitives.dtypes import ALL_TYPES
from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.heads import has_whole_rows
from tunery.primitives.layouts import (
    ANY,
    CHANNEL_LAYOUTS,
    PLAIN,
    canonical_layout,
    channel_layout,
    given_layout,
    is_layout,
)
from tunery.primitives.likeness import Likeness, family, variant
from tunery.primitives.problem import Problem, Tensors, TensorSpec, quantization_tensors

MAX_PARTS = 1024


def _parts(op: str, count: int) -> None:
    if not 1 <= count <= MAX_PARTS:
        failure = Unsupported if count else InvalidProblem
        raise failure(f"{op} takes 1 to {MAX_PARTS} parts, not {count}")


def _resized(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _joined_layout(name: str, tag: str, shape: tuple[int, ...]) -> str:
    """Concat joins the heads of attention, as well as images."""
    if len(shape) == 4 and isinstance(tag, str) and has_whole_rows(tag, shape):
        return canonical_layout(tag, shape)
    return channel_layout(name, tag, shape)


@dataclass(frozen=True, kw_only=True)
class Concat(Problem):
    """Joins `src_0`, `src_1`, ... along `axis`, each times its scale. One layout may stand for all sources.

    `dst_layout="any"` follows the sources, and `dst_type` defaults to `src_type`.
    """

    op = "concat"

    shapes: tuple[tuple[int, ...], ...]
    axis: int = 1
    src_type: str = "f32"
    dst_type: str = ""
    src_layouts: tuple[str, ...] = (PLAIN,)
    dst_layout: str = ANY
    scales: tuple[Quantization, ...] = ()

    @property
    def dst_shape(self) -> tuple[int, ...]:
        return _resized(self.shapes[0], self.axis, sum(shape[self.axis] for shape in self.shapes))

    @property
    def _sources(self) -> dict[str, tuple[int, ...]]:
        return {f"src_{index}": shape for index, shape in enumerate(self.shapes)}

    def _canonicalize(self) -> None:
        shapes = tuple(checks.shape("a source", shape) for shape in checks.sequence("shapes", self.shapes, "shapes"))
        _parts(self.op, len(shapes))
        axis = checks.axis(self.axis, len(shapes[0]))
        if len({(len(shape), _resized(shape, axis, 0)) for shape in shapes}) > 1:
            raise InvalidProblem(f"the sources of concat may differ only along axis {axis}")
        checks.settle(self, shapes=shapes, axis=axis)
        checks.integers("the size of dst", self.dst_shape)
        given = (self.src_layouts,) if isinstance(self.src_layouts, str) else self.src_layouts
        tags = checks.sequence("src_layouts", given, "tags")
        tags *= len(shapes) if len(tags) == 1 else 1
        if len(tags) != len(shapes):
            raise InvalidProblem(f"concat has {len(shapes)} sources but {len(tags)} layouts")
        layouts = [_joined_layout("src", given_layout(self.op, t), s) for t, s in zip(tags, shapes, strict=True)]
        # A source with axes of size one fits several tags, so the one with the fewest speaks for dst.
        followed = min(zip(tags, shapes, strict=True), key=lambda source: source[1].count(1))[0]
        checks.settle(
            self,
            src_type=checks.choice("concat src type", self.src_type, ALL_TYPES),
            dst_type=checks.choice("concat dst type", self.dst_type or self.src_type, ALL_TYPES),
            src_layouts=tuple(layouts),
            dst_layout=_joined_layout("dst", followed if self.dst_layout == ANY else self.dst_layout, self.dst_shape),
            scales=canonical_quantization("scales", self.scales, self._sources, dict.fromkeys(self._sources, 0)),
        )

    def _inputs(self) -> Tensors:
        sources = zip(self._sources.items(), self.src_layouts, strict=True)
        return {
            **{name: TensorSpec(shape, self.src_type, layout) for (name, shape), layout in sources},
            **quantization_tensors("scales", self.scales, self._sources),
        }

    def _outputs(self) -> Tensors:
        return {"dst": TensorSpec(self.dst_shape, self.dst_type, self.dst_layout)}

    @property
    def in_first_release(self) -> bool:
        """It did not join heads."""
        joined = [spec for spec in self.tensors.values() if len(spec.shape) == 4]
        return all(any(is_layout(spec.layout, tag, spec.shape) for tag in CHANNEL_LAYOUTS) for spec in joined)

    @property
    def attributes(self) -> Attributes:
        return Attributes(scales=self.scales)

    @property
    def likeness(self) -> Likeness:
        return Likeness(
            self._sizes(), family(src_type=self.src_type), variant(dst_layout=self.dst_layout, dst_type=self.dst_type)
        )

    def _words(self) -> list[str]:
        rank = len(self.dst_shape)
        return [
            *spelling.sdt_and_ddt(self.src_type, self.dst_type),
            f"--stag={spelling.alike(*(spelling.tag(layout, rank) for layout in self.src_layouts))}",
            f"--dtag={spelling.tag(self.dst_layout, rank)}",
            f"--axis={self.axis}",
            spelling.quantization("scales", self.scales),
            spelling.dims(*self.shapes),
        ]


@dataclass(frozen=True, kw_only=True)
class Split(Problem):
    """Cuts src along `axis` into `dst_0`, `dst_1`, ... of these sizes, in the same layout."""

    op = "split"

    shape: tuple[int, ...]
    sizes: tuple[int, ...]
    axis: int = 1
    type: str = "f32"
    layout: str = PLAIN

    def _canonicalize(self) -> None:
        shape, sizes = checks.shape("shape", self.shape), checks.integers("sizes", self.sizes)
        _parts(self.op, len(sizes))
        axis = checks.axis(self.axis, len(shape))
        if sum(sizes) != shape[axis]:
            raise InvalidProblem(f"the sizes {sizes} do not add up to the {shape[axis]} of axis {axis}")
        checks.settle(
            self,
            shape=shape,
            sizes=sizes,
            axis=axis,
            type=checks.choice("split type", self.type, ALL_TYPES),
            layout=channel_layout("src", given_layout(self.op, self.layout), shape),
        )

    def _inputs(self) -> Tensors:
        return {"src": TensorSpec(self.shape, self.type, self.layout)}

    def _outputs(self) -> Tensors:
        return {
            f"dst_{index}": TensorSpec(_resized(self.shape, self.axis, size), self.type, self.layout)
            for index, size in enumerate(self.sizes)
        }

    @property
    def likeness(self) -> Likeness:
        return Likeness(self._sizes(), family(type=self.type), variant(layout=self.layout))

    def _words(self) -> list[str]:
        parts = spelling.dims(*(spec.shape for spec in self.outputs.values()))
        return [*spelling.type_and_tag(self.type, self.layout, len(self.shape)), f"--axis={self.axis}", parts]


@dataclass(frozen=True, kw_only=True)
class Reorder(Problem):
    """dst = (src_scale * (src - src_zero_point) + sum post-op) / dst_scale + dst_zero_point, between any layouts."""

    op = "reorder"

    shape: tuple[int, ...]
    src_type: str = "f32"
    dst_type: str = ""
    src_layout: str = PLAIN
    dst_layout: str = PLAIN
    post_ops: tuple[PostOp, ...] = ()
    scales: tuple[Quantization, ...] = ()
    zero_points: tuple[Quantization, ...] = ()

    def _canonicalize(self) -> None:
        shape = checks.shape("shape", self.shape)
        shapes, masks = {"src": shape, "dst": shape}, dict.fromkeys(("src", "dst"), 2 ** len(shape) - 1)
        dst_type = checks.choice("reorder dst type", self.dst_type or self.src_type, ALL_TYPES)
        checks.settle(
            self,
            shape=shape,
            src_type=checks.choice("reorder src type", self.src_type, ALL_TYPES),
            dst_type=dst_type,
            src_layout=canonical_layout(given_layout(self.op, self.src_layout), shape),
            dst_layout=canonical_layout(given_layout(self.op, self.dst_layout), shape),
            post_ops=canonical_post_ops(self.post_ops, shape, dst_type),
            scales=canonical_quantization("scales", self.scales, shapes, masks),
            zero_points=canonical_quantization("zero_points", self.zero_points, shapes, masks),
        )
        if len(self.post_ops) > 1 or not all(isinstance(post_op, Sum) for post_op in self.post_ops):
            raise Unsupported("reorder takes no post-op but one sum")

    def _inputs(self) -> Tensors:
        shapes = {"src": self.shape, "dst": self.shape}
        return {
            "src": TensorSpec(self.shape, self.src_type, self.src_layout),
            **quantization_tensors("scales", self.scales, shapes),
            **quantization_tensors("zero_points", self.zero_points, shapes),
        }

    def _outputs(self) -> Tensors:
        return {"dst": TensorSpec(self.shape, self.dst_type, self.dst_layout)}

    @property
    def attributes(self) -> Attributes:
        return Attributes(self.post_ops, self.scales, self.zero_points)

    @property
    def likeness(self) -> Likeness:
        return Likeness(
            self._sizes(),
            family(src_type=self.src_type),
            variant(src_layout=self.src_layout, dst_layout=self.dst_layout, dst_type=self.dst_type),
        )

    def gradients(self, *, data: bool, weights: bool) -> tuple[Problem, ...]:
        """A gradient passes through a change of layout or type as it is."""
        return super().gradients(data=data, weights=weights) if self.attributes else ()

    def _words(self) -> list[str]:
        return [
            *spelling.sdt_and_ddt(self.src_type, self.dst_type),
            f"--stag={spelling.tag(self.src_layout, len(self.shape))}",
            f"--dtag={spelling.tag(self.dst_layout, len(self.shape))}",
            spelling.quantization("scales", self.scales),
            spelling.quantization("zero-points", self.zero_points),
            spelling.post_ops(self.post_ops),
            spelling.dims(self.shape),
        ]
