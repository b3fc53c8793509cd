"""Configs, their measurements, and what a lookup returns."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from tunery.primitives.problem import Problem
from tunery.primitives.target import Target, Toolchain

Value = int | str
Config = Mapping[str, Value]

# "unchecked" was timed and lost, so it was never compared with the reference. Only "correct" can win.
TRIAL_STATUSES = ("correct", "unchecked", "wrong", "crashed", "timed_out", "invalid", "failed_to_compile")
MATCHES = ("exact", "stale", "nearest", "default")


@dataclass(frozen=True)
class Choice:
    """A solver, at a revision, with one of its configs."""

    solver: str
    revision: int
    config: Config

    @property
    def config_text(self) -> str:
        return " ".join(f"{name}={value}" for name, value in sorted(self.config.items()))

    def __hash__(self) -> int:
        return hash((self.solver, self.revision, self.config_text))

    def __str__(self) -> str:
        return f"{self.solver} {self.config_text}".strip()


@dataclass(frozen=True)
class Trial:
    """One measured config. `error` is against float64, and `detail` says why a trial failed."""

    choice: Choice
    status: str
    samples: tuple[float, ...] = ()  # microseconds
    error: float | None = None
    detail: str = ""
    finalist: bool = False  # timed in turns with the other contenders
    disturbed: bool = False  # something else was using the device

    @property
    def microseconds(self) -> float | None:
        return statistics.median(self.samples) if self.samples else None


@dataclass(frozen=True)
class Answer:
    """How to run a problem on a target. Only measured answers (`exact` and `stale`) carry times and provenance."""

    problem: Problem
    target: Target
    match: str
    solver: str
    revision: int
    config: Config
    layouts: Mapping[str, str] = field(default_factory=dict)  # what each `any` became
    microseconds: float | None = None
    spread: float | None = None  # interquartile range over the median
    error: float | None = None
    default_microseconds: float | None = None
    baseline: str | None = None  # the library that was timed beside the winner
    baseline_microseconds: float | None = None
    peak_gflops: float | None = None  # the worker's measured peak for the problem's type
    scratch_bytes: int | None = None
    disturbed: bool = False
    seconds: float | None = None  # the budget spent on it so far
    toolchain: Toolchain | None = None
    worker: str | None = None
    measured_at: datetime | None = None
    solvers: Mapping[str, int] = field(default_factory=dict)  # revisions of those for its op, tried where they apply
    restricted: bool = False  # its request named the solvers to try

    @property
    def choice(self) -> Choice:
        return Choice(self.solver, self.revision, self.config)
