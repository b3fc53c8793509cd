"""What tunery does for one model: latency before and after, agreement, and where the time goes."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tunery.primitives.problem import Problem

_ROWS_SHOWN = 20


@dataclass(frozen=True)
class LayerTime:
    """All calls of one problem, or of one operator that the framework runs. `name` is the first one's."""

    name: str
    op: str
    problem: Problem | None
    runner: str  # the framework, or the solver with the answer's match
    calls: int
    milliseconds: float


@dataclass(frozen=True)
class Report:
    """Times are medians. `error` is the largest relative L2 error of any output against the `baseline`'s."""

    eager_milliseconds: float
    milliseconds: float
    error: float
    layers: tuple[LayerTime, ...]  # the slowest first
    baseline: str = "eager PyTorch"

    @property
    def speedup(self) -> float:
        return self.eager_milliseconds / self.milliseconds

    def __str__(self) -> str:
        shown, rest = self.layers[:_ROWS_SHOWN], self.layers[_ROWS_SHOWN:]
        lines = [
            f"{self.baseline} {self.eager_milliseconds:.3g} ms, tunery {self.milliseconds:.3g} ms: "
            f"{self.speedup:.2f} times as fast",
            f"outputs agree to a relative L2 error of {self.error:.1e}",
            "",
            f"{'ms':>8} {'calls':>5} {'GFLOP/s':>7}  {'run by':<24} {'op':<10} first layer",
        ]
        for row in shown:
            flops = row.problem.flops * row.calls if row.problem else 0
            speed = f"{flops / row.milliseconds / 1e6:.0f}" if flops else ""
            lines.append(f"{row.milliseconds:8.3f} {row.calls:5} {speed:>7}  {row.runner:<24} {row.op:<10} {row.name}")
        if rest:
            lines.append(f"{sum(row.milliseconds for row in rest):8.3f} {sum(row.calls for row in rest):5}  in others")
        return "\n".join(lines)


class Profile:
    """Gathers the time of each step over several runs."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, Problem | None, str], str] = {}
        self._seconds: dict[tuple[str, Problem | None, str], list[float]] = defaultdict(list)

    def record(self, name: str, op: str, problem: Problem | None, runner: str, seconds: float) -> None:
        self._names.setdefault((op, problem, runner), name)
        self._seconds[op, problem, runner].append(seconds)

    def rows(self, runs: int) -> tuple[LayerTime, ...]:
        rows = []
        for key, seconds in self._seconds.items():
            calls = max(len(seconds) // runs, 1)
            total = statistics.median(sum(seconds[at : at + calls]) for at in range(0, len(seconds), calls))
            rows.append(LayerTime(self._names[key], *key, calls, total * 1e3))
        return tuple(sorted(rows, key=lambda row: -row.milliseconds))


def time_in_turns(before: Callable[[], Any], after: Callable[[], Any], runs: int) -> tuple[float, float]:
    """Each one's median, in milliseconds."""
    turns = [(_milliseconds(before), _milliseconds(after)) for _ in range(runs)]
    return statistics.median(turn[0] for turn in turns), statistics.median(turn[1] for turn in turns)


def _milliseconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1e3
