"""Picks the winner. The search's times are single readings of a drifting machine, so they only choose the entrants."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from tunery.primitives.results import Choice
from tunery.workers.child import Entrant
from tunery.workers.race import TURN_SECONDS, Race
from tunery.workers.timing import Burst, turn_seconds
from tunery.workers.trials import Trials

_MAX_ENTRANTS = 16
_FINALISTS = 3
_GAIN_TO_REPLACE = 0.06  # on a shared machine a smaller lead can last for seconds, and then turn round
_ENTRANT_BYTES = 1 << 30  # for the packed weights of all entrants
_PACKING_GROWTH = 4  # what Winograd's transform makes of 3x3 weights


@dataclass(frozen=True)
class Standard:
    """What a winner is measured against."""

    default: Choice
    incumbent: Choice | None
    layouts: Callable[[Choice], Mapping[str, str]]


@dataclass(frozen=True)
class Result:
    winner: Choice
    times: Mapping[Choice, Burst]  # of the last round
    baseline: str | None
    baseline_microseconds: float | None


def count_entrants(seconds: float, microseconds: float, weights_bytes: int) -> int:
    """As many as can each have several turns in that time and stay bound in memory."""
    turn = turn_seconds(microseconds, TURN_SECONDS)
    fitting = min(seconds / turn / 8, _ENTRANT_BYTES / (_PACKING_GROWTH * weights_bytes + 1))
    return max(2, min(int(fitting), _MAX_ENTRANTS))


def run_finals(
    trials: Trials, ranking: Sequence[Choice], standard: Standard, entrants: int, seconds: float
) -> Result | None:
    """The winner has passed its check. None if no config does."""
    while True:
        # Where a solver has been wrong before, its fastest configs are the likeliest to be wrong too.
        eligible = (
            c for c in ranking if c not in trials.failed and (c.solver not in trials.suspects or trials.check(c))
        )
        field = list(itertools.islice(eligible, entrants))
        if not any(_keeps_layouts(choice, standard) for choice in field):
            field += itertools.islice((c for c in eligible if _keeps_layouts(c, standard)), 1)
        seeded = [c for c in (standard.default, standard.incumbent) if c and c not in trials.failed]
        if not field + seeded:
            return None
        result = _final(trials, _heats(trials, field, standard, seconds / 2), seeded, standard, seconds)
        if result is not None:
            return result


def _heats(trials: Trials, field: list[Choice], standard: Standard, seconds: float) -> list[Choice]:
    """Halves the field until the finalists are left. The best in the default's layouts always goes on."""
    race = Race(trials, field)
    stages = ((len(field) - 1) // (_FINALISTS + 1)).bit_length()
    for stage in range(stages):
        race.run(seconds / stages, overtime=seconds / stages)
        standings = _choices(race.standings())
        places = _FINALISTS if stage == stages - 1 else len(standings) // 2
        plain = [choice for choice in standings if _keeps_layouts(choice, standard)]
        field = list(dict.fromkeys(standings[:places] + plain[:1]))
        race.keep(field)
    return field


def _final(
    trials: Trials, field: list[Choice], seeded: list[Choice], standard: Standard, seconds: float
) -> Result | None:
    """None if every finalist failed, or the winner did."""
    library, ways = (trials.baseline(seeded[0]) if seeded else None) or (None, [])
    with trials.off_the_clock():  # a library's first calls prepare its kernels
        trial_runs = {way: burst.microseconds for way in ways if (burst := trials.time(way, 4 * TURN_SECONDS))}
    race = Race(trials, [*field, *seeded, *sorted(trial_runs, key=trial_runs.__getitem__)[:1]])
    race.run(seconds / 2, overtime=seconds)
    standings = race.standings()
    finalists = _choices(standings)
    if not finalists:
        return None
    winner, incumbent = _pick(race, finalists, standard), standard.incumbent
    challenged = incumbent in finalists and incumbent != winner
    if incumbent and challenged and not _wins_again(trials, winner, incumbent, seconds / 2):
        winner = incumbent
    if not trials.check(winner):
        return None
    times = {choice: race.result(choice) for choice in finalists if choice not in trials.failed}
    for choice, burst in times.items():
        trials.record(choice, burst, finalist=True)
    baseline = next((race.result(way).microseconds for way in standings if isinstance(way, str)), None)
    return Result(winner, times, library if baseline else None, baseline)


def _pick(race: Race, finalists: list[Choice], standard: Standard) -> Choice:
    """Changing a stored answer or a tensor's layout has a price for callers, so it takes a gain beyond noise."""
    winner = finalists[0]
    if standard.default in finalists:  # a lead that the stored times would not show is none
        winner = min(winner, standard.default, key=lambda choice: race.result(choice).microseconds)
    plain = next((choice for choice in finalists if _keeps_layouts(choice, standard)), None)
    for holder in (plain, standard.incumbent):
        if holder is not None and holder in finalists and not race.beats(winner, holder):
            winner = holder
    return winner


def _wins_again(trials: Trials, challenger: Choice, incumbent: Choice, seconds: float) -> bool:
    """The best of many owes part of its lead to luck, also in where its memory lies, so both are bound afresh."""
    trials.time(incumbent, TURN_SECONDS, keep=())
    race = Race(trials, [challenger, incumbent])
    race.run(seconds, overtime=seconds)
    if incumbent in trials.failed:
        return True
    return challenger not in trials.failed and race.beats(challenger, incumbent, _GAIN_TO_REPLACE)


def _keeps_layouts(choice: Choice, standard: Standard) -> bool:
    return standard.layouts(choice) == standard.layouts(standard.default)


def _choices(entrants: Sequence[Entrant]) -> list[Choice]:
    return [entrant for entrant in entrants if isinstance(entrant, Choice)]
