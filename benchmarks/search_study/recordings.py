"""Spaces whose every config has been timed, so that a search can be replayed on them without running a kernel."""

import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from tunery.primitives.results import Value

FOLDER = Path(__file__).with_name("recorded")
CLOSE = 1.05


@dataclass(eq=False)
class Recording:
    name: str
    hardware: str
    space: Mapping[str, Sequence[Value]]
    microseconds: Sequence[float | None]  # in the order of `itertools.product`; None where a config is not allowed

    @classmethod
    def load(cls, name: str) -> "Recording":
        return cls(name, **json.loads((FOLDER / f"{name}.json").read_text()))

    def save(self) -> None:
        rounded = [time and float(f"{time:.4g}") for time in self.microseconds]
        fields = {"hardware": self.hardware, "space": self.space, "microseconds": rounded}
        (FOLDER / f"{self.name}.json").write_text(json.dumps(fields, separators=(",", ":")) + "\n")

    @cached_property
    def times(self) -> dict[tuple[Value, ...], float]:
        """Of the allowed configs, by their values."""
        rows = itertools.product(*self.space.values())
        return {row: time for row, time in zip(rows, self.microseconds, strict=True) if time}

    @cached_property
    def goal(self) -> float:
        return CLOSE * min(self.times.values())

    @cached_property
    def close_configs(self) -> int:
        return sum(time <= self.goal for time in self.times.values())

    @property
    def random_trials(self) -> float:
        """The exact mean number that sampling without replacement needs to reach the goal."""
        return (len(self.times) + 1) / (self.close_configs + 1)

    def __str__(self) -> str:
        median = np.median(list(self.times.values())) * CLOSE / self.goal
        return (
            f"{self.name}: {len(self.times)} configs, {self.close_configs} within 5% of the best "
            f"({self.goal / CLOSE:.0f} us), the median {median:.2f} times as slow"
        )
