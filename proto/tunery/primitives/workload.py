"""The distinct problems of an input, with how often each occurs and what was left out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import overload

from tunery.primitives.problem import Problem


@dataclass(frozen=True)
class Skipped:
    """Something in the input that tunery cannot run. `line` counts from 1, and is 0 where the input has no lines."""

    source: str
    line: int
    text: str
    reason: str
    count: int = 1  # how often it occurs; `line` is the first


@dataclass(frozen=True)
class Workload(Sequence[Problem]):
    """A sequence of distinct problems, in order of first appearance."""

    counts: Mapping[Problem, int]
    skipped: tuple[Skipped, ...] = ()
    names: Mapping[Problem, str] = field(default_factory=dict)
    logged_milliseconds: Mapping[Problem, float] = field(default_factory=dict)  # over all calls
    assumed: Mapping[Problem, tuple[str, ...]] = field(default_factory=dict)  # values that the input left out

    @cached_property
    def _problems(self) -> tuple[Problem, ...]:
        return tuple(self.counts)

    def __len__(self) -> int:
        return len(self.counts)

    def __iter__(self) -> Iterator[Problem]:
        return iter(self.counts)

    def __contains__(self, problem: object) -> bool:
        return isinstance(problem, Problem) and problem in self.counts

    @overload
    def __getitem__(self, index: int) -> Problem: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[Problem]: ...

    def __getitem__(self, index: int | slice) -> Problem | Sequence[Problem]:
        return self._problems[index]
