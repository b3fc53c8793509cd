"""What nodes are lowered to."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from tunery.graph.constants import Constant
from tunery.graph.nodes import Node
from tunery.graph.sizes import Shape, Size, Symbolic, Values
from tunery.graph.views import Buffer
from tunery.primitives.problem import Problem


@dataclass(frozen=True)
class Form:
    """A problem whose sizes may be symbolic. Layers that do the same work have equal forms.

    Each entry of `lengths` gives numbers to the symbolic fields. The few problems that result are tuned, and stand for
    all other sizes. In a form `by_rows`, the only size that may be symbolic is the first axis of its activations.
    One with a `cache` reads that many earlier tokens, and none of its other sizes is the same expression.
    """

    kind: type[Problem]
    items: tuple[tuple[str, Any], ...]
    lengths: tuple[tuple[tuple[str, Any], ...], ...] = ()
    by_rows: bool = False
    cache: Symbolic | None = None

    @classmethod
    def of(cls, kind: type[Problem], **fields: Any) -> Self:
        return cls(kind, tuple(sorted(fields.items())))

    @cached_property
    def fields(self) -> Mapping[str, Any]:
        return dict(self.items)

    @cached_property
    def sizes(self) -> tuple[Symbolic, ...]:
        """Those that are symbolic."""
        return tuple(dict.fromkeys(_symbolic(self.items)))

    @property
    def is_static(self) -> bool:
        return not self.sizes

    @cached_property
    def _hash(self) -> int:
        return hash((self.kind, self.items))

    def __hash__(self) -> int:
        return self._hash

    def changed(self, **fields: Any) -> "Form":
        return replace(self, items=tuple(sorted({**self.fields, **fields}.items())))

    def over_cache(self, length: Size, others: Shape) -> "Form":
        """`others` are all its sizes that are not the cache's length."""
        return replace(self, cache=length) if isinstance(length, Symbolic) and length not in others else self

    def tuned_at(self, *lengths: Mapping[str, Any]) -> "Form":
        """An entry changes only the fields that are symbolic."""
        symbolic = [tuple(item for item in each.items() if any(_symbolic(self.fields[item[0]]))) for each in lengths]
        return replace(self, lengths=tuple(dict.fromkeys(symbolic)))

    def stand_ins(self, example: Values) -> list[Problem]:
        """The problems to tune, the smallest first. An op that only streams memory runs any size well untuned."""
        if self.lengths:
            return [self.changed(**dict(lengths)).at(example) for lengths in self.lengths]
        problem = self.at(example)
        return [problem] if self.is_static or problem.flops else []

    def at(self, values: Values) -> Problem:
        """Raises InvalidProblem for sizes that no kernel takes."""
        return self._with_numbers(lambda size: size.at(values))

    def at_rows(self, rows: int) -> Problem:
        return self._with_numbers(lambda _: rows)

    def _with_numbers(self, number: Callable[[Symbolic], int]) -> Problem:
        return self.kind(**{name: _substituted(value, number) for name, value in self.items})


@dataclass(eq=False)
class Layer:
    """One kernel's work. `node` is the one that it began as, before others were fused into it."""

    node: Node
    form: Form
    dst: Buffer
    inputs: dict[str, Buffer] = field(default_factory=dict)
    constants: dict[str, Constant] = field(default_factory=dict)

    @property
    def buffers(self) -> dict[str, Buffer]:
        return {**self.inputs, "dst": self.dst}


def _symbolic(value: Any) -> Iterator[Symbolic]:
    if isinstance(value, tuple):
        for item in value:
            yield from _symbolic(item)
    elif isinstance(value, Symbolic):
        yield value


def _substituted(value: Any, number: Callable[[Symbolic], int]) -> Any:
    if isinstance(value, tuple):
        return tuple([_substituted(item, number) for item in value])
    return number(value) if isinstance(value, Symbolic) else value
