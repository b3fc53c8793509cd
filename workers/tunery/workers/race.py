"""Times contenders in turns, so that whatever slows the machine for a while slows them all alike."""

import math
import statistics
from collections.abc import Iterable

from tunery.workers.child import Entrant
from tunery.workers.timing import Burst
from tunery.workers.trials import Trials

TURN_SECONDS = 0.001
LEAST_GAIN = 0.03  # the same kernel differs by this much between two processes, however long each is timed
_UNSURE_GAIN = 0.1  # what a race without enough undisturbed rounds can still tell
_ENOUGH_ROUNDS = 3
_MAX_ROUNDS = 45
_MAX_SPREAD = 0.15


class Race:
    def __init__(self, trials: Trials, entrants: Iterable[Entrant]) -> None:
        self._trials = trials
        self._turns: dict[Entrant, list[Burst]] = {entrant: [] for entrant in entrants}
        self._rounds = 0

    def run(self, seconds: float, overtime: float = 0.0) -> None:
        """At least one round, and more while they fit. `overtime` is for getting enough undisturbed rounds."""
        start, first = self._trials.elapsed, self._rounds
        while self._turns:
            self._round()
            spent, rounds = self._trials.elapsed - start, self._rounds - first
            clean = min((sum(not turn.disturbed for turn in turns) for turns in self._turns.values()), default=0)
            allowed = seconds if clean >= max(_ENOUGH_ROUNDS, self._rounds / 3) else seconds + overtime
            if clean >= _MAX_ROUNDS or rounds >= 4 * _MAX_ROUNDS or spent + spent / rounds / 2 > allowed:
                return

    def keep(self, entrants: Iterable[Entrant]) -> None:
        self._turns = {entrant: self._turns[entrant] for entrant in entrants}

    def standings(self) -> list[Entrant]:
        """Fastest first, by the typical ratio to each of the others within a round. Those that failed are gone."""
        return sorted(
            self._turns, key=lambda one: sum(statistics.median(self._leads(other, one)) for other in self._turns)
        )

    def beats(self, challenger: Entrant, holder: Entrant, least_gain: float = LEAST_GAIN) -> bool:
        """Whether the challenger is faster by more than noise."""
        leads = self._leads(challenger, holder)
        lead = statistics.median(leads)
        standard_error = 1.86 * statistics.median(abs(each - lead) for each in leads) / math.sqrt(len(leads))
        unsure = len(leads) < _ENOUGH_ROUNDS or self.result(challenger).disturbed or self.result(holder).disturbed
        return lead > (_UNSURE_GAIN if unsure else least_gain) + standard_error

    def result(self, entrant: Entrant) -> Burst:
        """One sample for each turn, of the undisturbed ones if there are enough."""
        turns = self._turns[entrant]
        clean = [turn for turn in turns if not turn.disturbed]
        enough = len(clean) >= min(_ENOUGH_ROUNDS, len(turns))
        samples = tuple(turn.microseconds for turn in (clean if enough else turns))
        return Burst(samples, not enough or (spread(samples) or 0) > _MAX_SPREAD)

    def _round(self) -> None:
        order = list(self._turns)
        shift, self._rounds = self._rounds % len(order), self._rounds + 1
        for entrant in order[shift:] + order[:shift]:
            if burst := self._trials.time(entrant, TURN_SECONDS, keep=order):
                self._turns[entrant].append(burst)
            else:
                del self._turns[entrant]

    def _leads(self, first: Entrant, second: Entrant) -> list[float]:
        """By how much `first` was faster in each round, as a log ratio, in undisturbed rounds if there are any."""
        pairs = list(zip(self._turns[first], self._turns[second], strict=True))
        clean = [(one, other) for one, other in pairs if not (one.disturbed or other.disturbed)]
        if clean:
            return [math.log(other.microseconds / one.microseconds) for one, other in clean]
        # Interference only adds time, so the least samples say most about an idle machine.
        one, other = (min(min(turn.samples) for turn in self._turns[entrant]) for entrant in (first, second))
        return [math.log(other / one)]


def spread(samples: tuple[float, ...]) -> float | None:
    """The interquartile range over the median."""
    if len(samples) < 2:
        return None
    lower, median, upper = statistics.quantiles(samples, method="inclusive")
    return (upper - lower) / median
