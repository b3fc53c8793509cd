"""Decides what got slower or faster, and says "inconclusive" where noise could explain the difference.

Samples from one moment agree far better than two moments do, since clocks, neighbours and the placement of pages
change in between. So the spread of a stored time never makes an interval alone. Either both sides were timed in turns,
in several pairs of processes whose disagreement gives the interval, or the interval allows for a stated drift.
"""

import dataclasses
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from tunery.primitives import wire
from tunery.primitives.results import Answer
from tunery.primitives.target import Toolchain
from tunery.proto.tuning_pb2 import ResultPair

SLOWER, FIXED, FASTER, INCONCLUSIVE = "slower", "retuning fixes it", "faster", "inconclusive"
DRIFT = 0.10  # between two stored times of one kernel, unless the user knows better

_FARTHEST_END = 5  # as a factor
_LEAST_NOISE = 0.03  # of kernels that are timed in turns
_FALSE_ALARMS = 0.05  # the chance that any interval of a measured comparison misses


@dataclass(frozen=True)
class Change:
    """The new time over the old, and the interval that the true ratio lies in."""

    ratio: float
    low: float
    high: float

    @classmethod
    def around(cls, ratio: float, log_margin: float) -> Self:
        factor = math.exp(min(log_margin, 10))
        return cls(ratio, ratio / factor, ratio * factor)

    @property
    def verdict(self) -> str:
        return SLOWER if self.low > 1 else FASTER if self.high < 1 else INCONCLUSIVE

    @property
    def interval(self) -> str:
        """An end that is too far off to tell anything, as a disturbed time can make it, is left open."""
        has_low = self.low > 1 or self.low >= (self.ratio if self.high < 1 else 1) / _FARTHEST_END
        has_high = self.high < 1 or self.high <= (self.ratio if self.low > 1 else 1) * _FARTHEST_END
        low, high = _spell(self.low), _spell(self.high)
        if has_low and has_high:
            return f"{low} to {high}"
        return f"at least {low}" if has_low else f"at most {high}" if has_high else "unknown"

    @property
    def record(self) -> dict[str, Any]:
        high = None if self.high == math.inf else self.high
        return {"ratio": self.ratio, "low": self.low, "high": high, "interval": self.interval}


@dataclass(frozen=True)
class Pair:
    """The stored winners of one problem. `carried` is the time of the old one's config on the new build."""

    old: Answer
    new: Answer
    calls: float = 1
    carried: float | None = None

    @classmethod
    def from_proto(cls, message: ResultPair) -> Self:
        old = wire.answer_from_result(message.old)
        new = wire.answer_from_proto(message.new.winner, old.problem, wire.target_from_proto(message.new.target))
        return cls(old, new, message.calls, statistics.median(message.carried.samples or [0]) or None)

    @property
    def keeps_config(self) -> bool:
        old, new = self.old, self.new
        return (old.target, old.solver, old.config) == (new.target, new.solver, new.config)


@dataclass(frozen=True)
class Times:
    """Microseconds: the old config on the old build, the old config on the new, and the new build's own winner."""

    old: float
    carried: float | None
    new: float


@dataclass(frozen=True)
class Row:
    pair: Pair
    times: Times
    change: Change
    carried_change: Change | None
    disturbed: tuple[bool, bool] = (False, False)  # the old time and the new

    @property
    def effect(self) -> float:
        """The microseconds that it adds to one run of the workload."""
        return self.pair.calls * (self.times.new - self.times.old)

    @property
    def verdict(self) -> str:
        carried = self.carried_change
        suffers = carried and carried.verdict == SLOWER and carried.ratio > self.change.ratio * (1 + _LEAST_NOISE)
        return FIXED if suffers and self.change.verdict != SLOWER else self.change.verdict


@dataclass(frozen=True)
class Comparison:
    """`rows` have the largest effect first. The totals may cover more problems than they do."""

    rows: Sequence[Row]
    old_microseconds: float
    new_microseconds: float
    change: Change


def build_name(toolchain: Toolchain) -> str:
    return wire.build_of(toolchain).strip().replace(" ", "-")


def compare_stored(
    pairs: Iterable[Pair], drift: float = DRIFT, totals: tuple[float, float] | None = None
) -> Comparison:
    """A machine can be slow for the whole of a job, so the total gets no narrower an interval than its problems."""
    rows = _ranked(_stored_row(pair, drift) for pair in pairs)
    old, new = totals or _totals(rows)
    # The shares of each side's time that remain if every problem is at the end of its interval.
    olds, news = ([row.pair.calls * getattr(row.times, side) for row in rows] for side in ("old", "new"))
    of_new = statistics.fmean((row.change.low / row.change.ratio for row in rows), news)
    of_old = statistics.fmean((row.change.ratio / row.change.high for row in rows), olds)
    ratio = new / old
    return Comparison(rows, old, new, Change(ratio, ratio * of_new, ratio / of_old if of_old else math.inf))


def compare_measured(pairs: Sequence[Pair], sittings: Sequence[Sequence[Times]]) -> Comparison:
    """Each sitting has the times of every pair, taken in turns by processes of its own."""
    risk = _FALSE_ALARMS / (len(pairs) + 1)
    rows = []
    for pair, taken in zip(pairs, zip(*sittings, strict=True), strict=True):
        old = statistics.median(times.old for times in taken)
        change = _estimate([times.new / times.old for times in taken], risk)
        ratios = [times.carried / times.old for times in taken if times.carried]
        carried = _estimate(ratios, risk) if len(ratios) == len(taken) else None
        rows.append(
            Row(pair, Times(old, old * carried.ratio if carried else None, old * change.ratio), change, carried)
        )
    old, new = _totals(rows)
    shares = [row.pair.calls * row.times.old / old for row in rows]
    whole = _estimate([statistics.fmean((t.new / t.old for t in sitting), shares) for sitting in sittings], risk)
    return Comparison(_ranked(rows), old, new, Change.around(new / old, math.log(whole.high / whole.ratio)))


def comparison_record(comparison: Comparison) -> dict[str, Any]:
    """Fit for `json.dumps`."""
    return {
        "old_microseconds": comparison.old_microseconds,
        "new_microseconds": comparison.new_microseconds,
        "change": comparison.change.record,
        "verdict": comparison.change.verdict,
        "problems": [_row_record(row) for row in comparison.rows],
    }


def _row_record(row: Row) -> dict[str, Any]:
    old, new = row.pair.old, row.pair.new
    return {
        "problem": str(old.problem),
        "key": old.problem.key,
        "calls": round(row.pair.calls),
        "old_target": old.target.name,
        "new_target": new.target.name,
        "old_config": str(old.choice),
        "new_config": str(new.choice),
        **{f"{name}_microseconds": time for name, time in dataclasses.asdict(row.times).items()},
        "old_disturbed": row.disturbed[0],
        "new_disturbed": row.disturbed[1],
        "effect_microseconds": row.effect,
        "change": row.change.record,
        "carried_change": row.carried_change and row.carried_change.record,
        "verdict": row.verdict,
    }


def _stored_row(pair: Pair, drift: float) -> Row:
    old, new = pair.old, pair.new
    assert old.microseconds and new.microseconds
    margin = math.hypot(math.log1p(drift), old.spread or 0, new.spread or 0)
    # The baseline library ran beside each winner. What it lost or gained as well may be the machine's doing.
    machine = 1.0
    if (old.target, old.baseline) == (new.target, new.baseline) and old.baseline_microseconds:
        machine = (new.baseline_microseconds or old.baseline_microseconds) / old.baseline_microseconds

    def change(ratio: float) -> Change:
        plain, corrected = Change.around(ratio, margin), Change.around(ratio / machine, _LEAST_NOISE)
        # Interference only adds time, but any amount of it, so a disturbed time is just an upper bound.
        low = 0.0 if new.disturbed else min(plain.low, corrected.low)
        return Change(ratio, low, math.inf if old.disturbed else max(plain.high, corrected.high))

    times = Times(old.microseconds, new.microseconds if pair.keeps_config else pair.carried, new.microseconds)
    carried = change(times.carried / times.old) if times.carried else None
    return Row(pair, times, change(times.new / times.old), carried, (old.disturbed, new.disturbed))


def _spell(ratio: float) -> str:
    """Percentages round a large gain to -100%, and run to six digits for a large loss."""
    if 0 < ratio < 0.1:
        return f"1/{1 / ratio:,.0f}"
    return f"{ratio - 1:+.0%}" if ratio < 10 else f"{ratio:,.0f}x"


def _estimate(ratios: Sequence[float], risk: float) -> Change:
    """Tukey and McLaughlin's interval for the mean of the logarithms without their two extremes."""
    kept = sorted(map(math.log, ratios))[1:-1]
    standard_error = statistics.stdev([kept[0], *kept, kept[-1]]) * math.sqrt(len(ratios)) / len(kept)
    margin = math.hypot(_student(1 - risk / 2, len(kept) - 1) * standard_error, _LEAST_NOISE)
    return Change.around(math.exp(statistics.fmean(kept)), margin)


def _student(probability: float, freedom: int) -> float:
    """A quantile of Student's t, by inverting Wallace's normal approximation."""
    z = statistics.NormalDist().inv_cdf(probability) * (8 * freedom + 3) / (8 * freedom + 1)
    return math.sqrt(freedom * math.expm1(z * z / freedom))


def _ranked(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: -abs(row.effect))


def _totals(rows: Sequence[Row]) -> tuple[float, float]:
    return sum(row.pair.calls * row.times.old for row in rows), sum(row.pair.calls * row.times.new for row in rows)
