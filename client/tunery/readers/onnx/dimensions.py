"""The sizes of a model's inputs. An open dimension is a symbol: its name, or else its input and axis, as `input:0`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from tunery.graph.sizes import Shape, Size, Symbolic, Values, product, shape_at, symbol

_USUAL_LENGTH, _USUAL_IMAGE = 64, 224


@dataclass(frozen=True)
class Dimensions:
    """`shapes` lacks an input that is no tensor, or has no rank."""

    shapes: Mapping[str, Shape]

    @classmethod
    def of(cls, graph: Any, fixed: Mapping[str, int]) -> Self:
        stored = {tensor.name for tensor in graph.initializer}
        inputs = [each for each in graph.input if each.name not in stored and each.type.tensor_type.HasField("shape")]
        return cls({each.name: declared_shape(each, fixed) for each in inputs})

    @property
    def places(self) -> dict[str, tuple[str, int]]:
        """The first input and axis that has each symbol as its size."""
        places: dict[str, tuple[str, int]] = {}
        for tensor, shape in self.shapes.items():
            for axis, size in enumerate(shape):
                if isinstance(size, Symbolic) and size == symbol(repr(size)):
                    places.setdefault(repr(size), (tensor, axis))
        return places

    def usual(self) -> dict[str, int]:
        """Sizes at which most models run, with a batch of one."""
        return {
            name: 1 if axis == 0 else _USUAL_IMAGE if len(self.shapes[tensor]) == 4 else _USUAL_LENGTH
            for name, (tensor, axis) in self.places.items()
        }

    def values(self, shapes: Mapping[str, tuple[int, ...]]) -> Values | None:
        """None unless inputs of these shapes are what the symbols say."""
        if any(len(shapes[tensor]) != len(shape) for tensor, shape in self.shapes.items()):
            return None
        values = {name: shapes[tensor][axis] for name, (tensor, axis) in self.places.items()}
        return values if all(shape_at(own, values) == shapes[name] for name, own in self.shapes.items()) else None

    def replaced(self, name: str, size: Size) -> "Dimensions":
        def rewritten(old: Size) -> Size:
            if not isinstance(old, Symbolic):
                return old
            return sum(
                product(size if factor == name else symbol(str(factor)) for factor in factors) * coefficient
                for factors, coefficient in old.terms
            )

        return Dimensions({tensor: tuple(map(rewritten, shape)) for tensor, shape in self.shapes.items()})


def declared_shape(value: Any, fixed: Mapping[str, int]) -> Shape:
    shape: list[Size] = []
    for axis, dimension in enumerate(value.type.tensor_type.shape.dim):
        name = dimension.dim_param if dimension.dim_param not in ("", "?") else f"{value.name}:{axis}"
        if dimension.HasField("dim_value") and dimension.dim_value >= 0:
            shape.append(dimension.dim_value or fixed.get(name, 0))
        else:
            shape.append(fixed.get(name, symbol(name)))
    return tuple(shape)
