"""How a workload stands on a target: the shares of its time, the gains, and what is worth tuning next.

Only a problem with a winner has a measured time. Leaving the others out would make any workload look fully tuned, so
each gets an estimate of its default's time: from another target that has one, or else from its size.
"""

import collections
import heapq
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tunery.proto.tuning_pb2 import Workload

# Beyond this, the other side was most likely disturbed, which not every stored result says.
MAX_CREDIBLE_GAIN = 100

_DONORS = 3  # other targets that estimates may come from
_SAMPLED_PER_OP = 30  # measured problems that tell how fast a target works
# A problem deserves a longer search if it has this much of the time, and this many times its share of the tuning.
_LARGE_SHARE, _NEGLECT = 0.1, 2
_LONG_SEARCH_SECONDS = 60
# A first or a clean measurement comes before a longer search, which may find nothing.
_URGENCY = {
    **dict.fromkeys((Workload.NEED_UNTUNED, Workload.NEED_STALE, Workload.NEED_DISTURBED), 0),
    Workload.NEED_LONGER_SEARCH: 1,
    Workload.NEED_UNSPECIFIED: 2,
}


class Item(NamedTuple):
    name: str
    op: str
    calls: float


class Measured(NamedTuple):
    """The winner that a lookup would get. A gain is 0 where it is unknown."""

    id: int
    is_current: bool
    disturbed: bool
    microseconds: float
    seconds: float
    gain_over_default: float
    gain_over_baseline: float

    @property
    def untuned_microseconds(self) -> float:
        gain = self.gain_over_default
        return self.microseconds * (gain if 0 < gain <= MAX_CREDIBLE_GAIN else 1)


Winners = Mapping[str, Measured]  # by key


@dataclass(frozen=True)
class Measurements:
    """A workload's problems by key, and their winners by target. `work` is a problem's size, or 0 if it tells none."""

    items: Mapping[str, Item]
    winners: Mapping[str, Winners]
    work: Callable[[str], float]

    def standing(self, target: str, part_count: int) -> tuple[Workload.Standing, dict[str, Workload.Part]]:
        """With that many parts by key, what is most worth tuning first. They lack their problems and winners."""
        own = self.winners.get(target, {})
        times = self._times(own) if own else {}
        totals = {key: self.items[key].calls * time for key, time in (times or self._relative_times()).items()}
        whole = math.fsum(totals.values())

        def share(which: Callable[[Measured], bool]) -> float:
            return math.fsum(totals[key] for key, winner in own.items() if which(winner)) / (whole or 1)

        tuned = sum(winner.is_current for winner in own.values())
        standing = Workload.Standing(
            tuned=tuned,
            stale=len(own) - tuned,
            untuned=len(self.items) - len(own),
            unestimated=len(self.items) - len(totals),
            tuned_share=share(lambda winner: winner.is_current),
            stale_share=share(lambda winner: not winner.is_current),
            disturbed_share=share(lambda winner: winner.disturbed),
            microseconds=whole if own else None,
            over_default=self._gain(own, lambda winner: winner.gain_over_default),
            over_baseline=self._gain(own, lambda winner: winner.gain_over_baseline),
        )
        searched = sum(winner.seconds for winner in own.values())
        shares = {key: total / whole for key, total in totals.items()}
        needs = {key: _need(own.get(key), shares.get(key, 0), searched) for key in self.items}
        parts = {}
        for key in heapq.nsmallest(part_count, needs, key=lambda key: (_URGENCY[needs[key]], -shares.get(key, 0))):
            name, _, calls = self.items[key]
            parts[key] = Workload.Part(
                name=name, calls=calls, share=shares.get(key), microseconds=times.get(key), need=needs[key]
            )
        return standing, parts

    def _times(self, own: Winners) -> dict[str, float]:
        """Microseconds a call, for each problem that has a time or an estimate."""
        times = {key: winner.microseconds for key, winner in own.items()}
        for other in sorted(self.winners.values(), key=len, reverse=True)[:_DONORS]:
            if (lacking := other.keys() - times.keys()) and (common := other.keys() & own.keys()):
                here, there = (math.fsum(side[key].untuned_microseconds for key in common) for side in (own, other))
                times |= {key: other[key].untuned_microseconds * here / there for key in lacking}
        if (lacking := self.items.keys() - times.keys()) and (paces := self._paces(own)):
            for key in filter(self.work, lacking):
                times[key] = self.work(key) * paces.get(self.items[key].op, paces[None])
        return times

    def _paces(self, own: Winners) -> dict[str | None, float]:
        """Untuned microseconds for a unit of work, for each op and under None for all."""
        samples: dict[str | None, list[str]] = collections.defaultdict(list)
        for key in sorted(own, key=lambda key: -own[key].microseconds):
            op = self.items[key].op
            if len(samples[op]) < _SAMPLED_PER_OP and self.work(key):
                samples[op].append(key)
                samples[None].append(key)
        return {
            op: sum(own[key].untuned_microseconds for key in keys) / sum(map(self.work, keys))
            for op, keys in samples.items()
            if keys
        }

    def _relative_times(self) -> dict[str, float]:
        """For a target where nothing is measured, and only the proportions can be told."""
        if fullest := max(self.winners.values(), key=len, default=None):
            return self._times(fullest)
        return {key: self.work(key) for key in self.items if self.work(key)}

    def _gain(self, own: Winners, gain_of: Callable[[Measured], float]) -> Workload.Gain:
        found = Workload.Gain()
        for key, winner in own.items():
            if 0 < (gain := gain_of(winner)) <= MAX_CREDIBLE_GAIN:
                time = self.items[key].calls * winner.microseconds
                found.microseconds += time
                found.other_microseconds += time * gain
                found.problems += 1
                found.doubtful |= winner.disturbed
        return found


def _need(winner: Measured | None, share: float, searched: float) -> Workload.Need.ValueType:
    if winner is None:
        return Workload.NEED_UNTUNED
    if not winner.is_current:
        return Workload.NEED_STALE
    if winner.disturbed:
        return Workload.NEED_DISTURBED
    is_neglected = share >= _LARGE_SHARE and share * searched > _NEGLECT * winner.seconds
    if is_neglected and winner.seconds < _LONG_SEARCH_SECONDS:
        return Workload.NEED_LONGER_SEARCH
    return Workload.NEED_UNSPECIFIED
