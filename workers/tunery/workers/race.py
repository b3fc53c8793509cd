"""Times contenders in turns, so that a machine that drifts slows them all alike.

Other work does not. A taken core stalls a team at its barrier for a whole time slice and spares a single thread, and
a busy hyperthread slows only the threads beside it. So a turn shows one of three things:

- A calm turn shows the entrant's time.
- A crowded one, in which the kernel never waited, compares only with a config on as many threads, and only roughly.
- A disturbed one shows that the entrant can be this fast, and never that it is slow.
"""

import math
import statistics
from collections.abc import Iterable
from dataclasses import replace

from tunery.primitives.results import Choice
from tunery.workers.child import Entrant
from tunery.workers.timing import Burst
from tunery.workers.trials import Trials

TURN_SECONDS = 0.001
LEAST_GAIN = 0.03  # the same kernel differs by this much between two processes, however long each is timed
_UNSURE_GAIN = 0.1  # what a race without enough calm rounds can still tell
_BEST_CASE_NOISE = 0.04  # of a least sample
_ENOUGH_ROUNDS = 3
_LEAST_SHARE = 0.25  # of the rounds; fewer than that may be accidents
_MAX_ROUNDS = 45
_MAX_SPREAD = 0.15
_MAX_SLOWDOWN = 2.0  # over the entrant's own best; beyond it something held a turn up, even if no count shows it
# Another guest beside one core slows a team by half, and a lone thread by three quarters or not at all.
_GAIN_FOR_FEWER, _GAIN_FOR_MORE = 0.3, 0.1  # threads


class Race:
    def __init__(self, trials: Trials, entrants: Iterable[Entrant]) -> None:
        self._trials = trials
        self._turns: dict[Entrant, list[Burst]] = {entrant: [] for entrant in entrants}
        self._rounds = 0

    def run(self, seconds: float, overtime: float = 0.0) -> None:
        """At least one round, and more while they fit. `overtime` is for getting enough calm rounds."""
        start, first = self._trials.elapsed, self._rounds
        while self._turns:
            self._round()
            spent, rounds = self._trials.elapsed - start, self._rounds - first
            calm = min((len(self._calm_turns(entrant)) for entrant in self._turns), default=0)
            allowed = seconds if calm >= max(_ENOUGH_ROUNDS, self._rounds / 3) else seconds + overtime
            if calm >= _MAX_ROUNDS or rounds >= 4 * _MAX_ROUNDS or spent + spent / rounds / 2 > allowed:
                return

    def keep(self, entrants: Iterable[Entrant]) -> None:
        self._turns = {entrant: self._turns[entrant] for entrant in entrants}

    def standings(self) -> list[Entrant]:
        """The likeliest to be fastest first, which proves nothing. Those that failed are gone."""
        if not all(self.is_settled(entrant) for entrant in self._turns):
            return sorted(self._turns, key=self._least)
        return sorted(self._turns, key=lambda one: sum(self._likely_lead(other, one) for other in self._turns))

    def beats(self, challenger: Entrant, holder: Entrant, least_gain: float = LEAST_GAIN) -> bool:
        """Whether the race proves the challenger faster on an idle machine, by more than noise."""
        threads, held_threads = threads_of(challenger), threads_of(holder)
        if threads and held_threads and threads != held_threads:
            if threads < held_threads and self._outrun_on(held_threads, challenger):
                return False
            if self._trials.device.hides_neighbours:
                least_gain = max(least_gain, _GAIN_FOR_FEWER if threads < held_threads else _GAIN_FOR_MORE)
        leads, lead_at_best = self._leads(challenger, holder), self._lead_at_best(challenger, holder)
        enough = max(_ENOUGH_ROUNDS, _LEAST_SHARE * self._rounds)
        if len(leads) >= enough:
            return _sure_part(leads) > least_gain and lead_at_best > least_gain - _BEST_CASE_NOISE
        if not (leads and self.is_settled(challenger) and self.is_settled(holder)):
            leads = self._leads(challenger, holder, crowded_too=True)
            if len(leads) < enough or threads != held_threads:
                return False
        return min(_sure_part(leads), lead_at_best) > max(least_gain, _UNSURE_GAIN)

    def is_contradictory(self, challenger: Entrant, holder: Entrant) -> bool:
        """Whether the holder, who won, seems held up unseen: it trails by far, or usually but not at its best."""
        lead = self._likely_lead(challenger, holder)
        return lead > math.log(_MAX_SLOWDOWN) or min(lead, self._lead_at_best(holder, challenger)) > _BEST_CASE_NOISE

    def is_settled(self, entrant: Entrant) -> bool:
        """Whether enough of its turns were calm to know its time."""
        return len(self._calm_turns(entrant)) >= max(min(_ENOUGH_ROUNDS, self._rounds / 2), _LEAST_SHARE * self._rounds)

    def result(self, entrant: Entrant) -> Burst:
        """One sample for each calm turn or, without enough of those, the least of each of the three best turns."""
        if not self.is_settled(entrant):
            least = sorted(min(turn.samples) for turn in self._turns[entrant])
            return Burst(tuple(least[: min(_ENOUGH_ROUNDS, math.ceil(len(least) / 2))]), disturbed=True)
        samples = tuple(turn.microseconds for turn in self._calm_turns(entrant))
        return Burst(samples, (spread(samples) or 0) > _MAX_SPREAD)

    def _round(self) -> None:
        order = list(self._turns)
        shift, self._rounds = self._rounds % len(order), self._rounds + 1
        for entrant in order[shift:] + order[:shift]:
            if burst := self._trials.time(entrant, TURN_SECONDS, keep=order):
                self._turns[entrant].append(burst)
            else:
                del self._turns[entrant]

    def _outrun_on(self, threads: int, entrant: Entrant) -> bool:
        """Whether any config on so many threads was ever faster in this task. Then all may be stalled unseen now."""
        fastest, failed = self._trials.fastest, self._trials.failed
        times = (time for other, time in fastest.items() if threads_of(other) == threads and other not in failed)
        return math.log(fastest[entrant] / min(times)) > _BEST_CASE_NOISE

    def _calm_turns(self, entrant: Entrant) -> list[Burst]:
        return [turn for turn in self._judged(entrant) if turn.calm]

    def _judged(self, entrant: Entrant) -> list[Burst]:
        """Its turns, of which the very slow are disturbed. If many such looked calm, then looks mean nothing."""
        if not isinstance(entrant, Choice):  # a library allocates, so its own time can jump
            return self._turns[entrant]
        turns, limit = self._turns[entrant], _MAX_SLOWDOWN * self._trials.fastest[entrant]
        if sum(turn.calm and turn.microseconds > limit for turn in turns) > max(1, _LEAST_SHARE * len(turns)):
            limit = 0
        return [replace(turn, disturbed=True) if turn.microseconds > limit else turn for turn in turns]

    def _leads(self, first: Entrant, second: Entrant, crowded_too: bool = False) -> list[float]:
        """By how much `first` was faster in each round that was calm for both, as a log ratio."""
        return [
            math.log(other.microseconds / one.microseconds)
            for one, other in zip(self._judged(first), self._judged(second), strict=True)
            if all(turn.calm or (crowded_too and not turn.disturbed) for turn in (one, other))
        ]

    def _likely_lead(self, first: Entrant, second: Entrant) -> float:
        return statistics.median(self._leads(first, second) or [self._lead_at_best(first, second)])

    def _lead_at_best(self, first: Entrant, second: Entrant) -> float:
        return math.log(self._least(second) / self._least(first))

    def _least(self, entrant: Entrant) -> float:
        """Interference only adds time, so every turn counts here."""
        return min(min(turn.samples) for turn in self._turns[entrant])


def spread(samples: tuple[float, ...]) -> float | None:
    """The interquartile range over the median."""
    if len(samples) < 2:
        return None
    lower, median, upper = statistics.quantiles(samples, method="inclusive")
    return (upper - lower) / median


def threads_of(entrant: Entrant) -> int | None:
    """None if its config does not say."""
    threads = entrant.config.get("threads") if isinstance(entrant, Choice) else None
    return threads if isinstance(threads, int) else None


def _sure_part(leads: list[float]) -> float:
    """The median less its standard error."""
    lead = statistics.median(leads)
    return lead - 1.86 * statistics.median(abs(each - lead) for each in leads) / math.sqrt(len(leads))
