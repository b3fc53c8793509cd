"""A search on a recording, which counts its trials until it meets a config within 5% of the best."""

import contextlib
import itertools
import math
import random

from search_study.recordings import Recording

from tunery.autotuning.spaces import Product
from tunery.workers.search.bayesian import BayesianSearch
from tunery.workers.search.space import Grid
from tunery.workers.search.strategy import Reading

_CALLS_A_TRIAL = 6


class Ended(BaseException):
    """Not an Exception, which a peer might take for a failed config."""


class Meter:
    """Asking about a config again is free, except for tunery, which does time it again."""

    def __init__(self, recording: Recording, most_trials: float = math.inf) -> None:
        self._recording, self._most_trials, self._seen, self.trials = recording, most_trials, set(), 0

    def microseconds(self, row: tuple, counts_again: bool = False) -> float:
        self.trials += counts_again or row not in self._seen
        self._seen.add(row)
        if (time := self._recording.times[row]) <= self._recording.goal or self.trials >= self._most_trials:
            raise Ended
        return time


def tunery_trials(recording: Recording, seed: int) -> int:
    """As `tunable` runs it, with its first nine configs."""
    space = Product(recording.space, lambda **config: tuple(config.values()) in recording.times)
    search, meter, clock = BayesianSearch([Grid(space, None, None)], seed), Meter(recording), 0.0
    starts = map(space.choice, space.panel(random.Random(seed)))
    with contextlib.suppress(Ended):
        for choice in itertools.chain(starts, iter(search.ask, None)):
            time = meter.microseconds(tuple(choice.config[name] for name in recording.space), counts_again=True)
            clock += _CALLS_A_TRIAL * time / 1e6
            search.tell(choice, Reading(time, clock))
    return meter.trials
