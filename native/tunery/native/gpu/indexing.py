"""Index arithmetic, done once on the host.

A computation is a nest of named loops, and each coordinate of each tensor is a linear function of them. Loops are then
gathered into the axes of a matrix product, whose indices count through them as digits. Padding, strides, groups,
broadcasting and layouts all become terms of an offset, and a coordinate that can leave its axis becomes a mask.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tunery.native.gpu.programs import Bound, Formula, Term
from tunery.primitives.layouts import parse_layout
from tunery.primitives.problem import TensorSpec

Loops = Mapping[str, int]  # trip counts, outermost first


@dataclass(frozen=True)
class Linear:
    coefficients: Mapping[str, int] = field(default_factory=dict)
    constant: int = 0

    def ends(self, loops: Loops) -> tuple[int, int]:
        """Its least and its greatest value."""
        reaches = [self.coefficients.get(loop, 0) * max(size - 1, 0) for loop, size in loops.items()]
        return self.constant + sum(min(r, 0) for r in reaches), self.constant + sum(max(r, 0) for r in reaches)

    def at(self, indices: Loops) -> "Linear":
        """With these loops' indices fixed."""
        free = {loop: step for loop, step in self.coefficients.items() if loop not in indices}
        return Linear(free, self.constant + sum(self.coefficients.get(loop, 0) * at for loop, at in indices.items()))

    def divided(self, loop: str, size: int, inner: str) -> "Linear":
        """With `loop` counting blocks of `size`, and the new loop `inner` counting within one."""
        assert inner not in self.coefficients
        step = self.coefficients.get(loop)
        return Linear({**self.coefficients, loop: step * size, inner: step}, self.constant) if step else self

    def formula(self, matrix: Loops, down: Loops, across: Loops) -> Formula:
        return Formula(self.constant, self._terms(matrix), self._terms(down), self._terms(across))

    def _terms(self, loops: Loops) -> tuple[Term, ...]:
        """Neighbouring loops that are laid out as one share a term, so a dense tensor needs no division."""
        terms: list[Term] = []
        divisor, total = 1, math.prod(loops.values())
        for loop, size in reversed(list(loops.items()) if total else []):
            if stride := self.coefficients.get(loop, 0):
                term = Term(divisor, size, stride)
                if terms and (divisor, stride) == _next_digit(terms[-1]):
                    inner = terms.pop()
                    term = Term(inner.divisor, inner.modulus * size, inner.stride)
                terms.append(term if divisor * size < total else Term(term.divisor, 0, term.stride))
            divisor *= size
        return tuple(terms)


def _next_digit(term: Term) -> tuple[int, int]:
    return term.divisor * term.modulus, term.stride * term.modulus


@dataclass(frozen=True)
class View:
    """The tensor `name`, indexed by loops. Each axis has a coordinate, a size and a stride."""

    name: str
    axes: tuple[tuple[Linear, int, int], ...]

    @cached_property
    def offset(self) -> Linear:
        strides: Counter[str] = Counter()
        for coordinate, _, stride in self.axes:
            strides.update({loop: step * stride for loop, step in coordinate.coefficients.items()})
        return Linear(strides, sum(coordinate.constant * stride for coordinate, _, stride in self.axes))

    def uses(self, loop: str) -> bool:
        return any(coordinate.coefficients.get(loop) for coordinate, _, _ in self.axes)

    def at(self, indices: Loops) -> "View":
        return View(self.name, tuple((coordinate.at(indices), n, stride) for coordinate, n, stride in self.axes))

    def divided(self, loop: str, size: int, inner: str) -> "View":
        return View(self.name, tuple((each.divided(loop, size, inner), n, stride) for each, n, stride in self.axes))

    def bounds(self, matrix: Loops, down: Loops, across: Loops) -> tuple[Bound, ...]:
        bounds = []
        for coordinate, size, _ in self.axes:
            least, most = coordinate.ends({**matrix, **down, **across})
            if least < 0 or most >= size:
                bounds.append(Bound(coordinate.formula(matrix, down, across), size, least < 0))
        return tuple(bounds)


def view(name: str, spec: TensorSpec, coordinates: Sequence[Linear]) -> View:
    strides = parse_layout(spec.layout, len(spec.shape)).strides(spec.shape) if spec.shape else ()
    return View(name, tuple(zip(coordinates, spec.shape, strides, strict=True)))


def broadcast_view(name: str, spec: TensorSpec, coordinates: Sequence[Linear]) -> View:
    """Axes of size one ignore their coordinate."""
    return view(name, spec, [c if size > 1 else Linear() for c, size in zip(coordinates, spec.shape, strict=True)])


def dense_view(name: str, loops: Loops) -> View:
    """A tensor with an axis for each loop, in their order."""
    sizes = list(loops.values())
    strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    return View(name, tuple(zip((Linear({loop: 1}) for loop in loops), sizes, strides, strict=True)))


def in_memory_order(loops: Loops, views: Sequence[View]) -> Loops:
    """Ordered as in the first view that is contiguous along one of them, so that its loads are vectors."""
    strides = [{loop: abs(each.offset.coefficients.get(loop, 0)) for loop in loops} for each in views]
    guide = next((each for each in strides if 1 in each.values()), strides[0])
    return {loop: loops[loop] for loop in sorted(loops, key=lambda loop: -(guide[loop] or math.inf))}
