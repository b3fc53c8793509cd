"""Picks the winner. The search's times are single readings of a drifting machine, so they only choose the entrants."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from tunery.primitives.results import Choice
from tunery.workers.child import Entrant
from tunery.workers.race import TURN_SECONDS, Race, threads_of
from tunery.workers.timing import Burst, turn_seconds
from tunery.workers.trials import Trials

_MAX_ENTRANTS = 16
_FINALISTS = 3
_GAIN_OVER_DEFAULT = 0.01
_LEAST_OVERTIME = 0.05  # seconds; even the smallest budget gives short kernels several rounds
_GAIN_TO_REPLACE = 0.06  # on a shared machine a smaller lead can last for seconds, and then turn round
_ENTRANT_BYTES = 1 << 30  # for the packed weights of all entrants
_PACKING_GROWTH = 4  # what Winograd's transform makes of 3x3 weights


@dataclass(frozen=True)
class Standard:
    """What a winner is measured against."""

    default: Choice
    incumbent: Choice | None
    layouts: Callable[[Choice], Mapping[str, str]]
    favours_default: bool = True  # not one that is merely the first of its space


@dataclass(frozen=True)
class Result:
    winner: Choice
    times: Mapping[Choice, Burst]  # of the last round
    baseline: str | None
    baseline_microseconds: float | None
    conclusive: bool  # False if a time is in doubt, or on a calmer machine another finalist might have won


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
        if not any(_is_like_default(choice, standard) for choice in field):
            field += itertools.islice((c for c in eligible if _is_like_default(c, standard)), 1)
        seeded = [c for c in (standard.default, standard.incumbent) if c and c not in trials.failed]
        if not field + seeded:
            return None
        result = _final(trials, _heats(trials, field, standard, seconds / 2), seeded, standard, seconds)
        if result is not None:
            return result


def _heats(trials: Trials, field: list[Choice], standard: Standard, seconds: float) -> list[Choice]:
    """Halves the field until the finalists are left. The best of those like the default always goes on."""
    race = Race(trials, field)
    stages = ((len(field) - 1) // (_FINALISTS + 1)).bit_length()
    for stage in range(stages):
        race.run(seconds / stages, overtime=seconds / stages)
        standings = _choices(race.standings())
        places = _FINALISTS if stage == stages - 1 else len(standings) // 2
        alike = [choice for choice in standings if _is_like_default(choice, standard)]
        field = list(dict.fromkeys(standings[:places] + alike[:1]))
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
    race.run(seconds / 2, overtime=max(seconds, _LEAST_OVERTIME))
    standings = race.standings()
    finalists = _choices(standings)
    if not finalists:
        return None
    winner, incumbent = _pick(race, finalists, standard), standard.incumbent
    conclusive = all(race.is_settled(entrant) for entrant in standings)
    if incumbent and incumbent in finalists and incumbent != winner:
        if race.beats(winner, incumbent):
            winner, settled = _rematch(trials, winner, incumbent, seconds / 2)
            conclusive &= settled
        else:
            winner = incumbent
    conclusive &= not race.is_contradictory(finalists[0], winner)
    if not trials.check(winner):
        return None
    times = {choice: race.result(choice) for choice in finalists if choice not in trials.failed}
    for choice, burst in times.items():
        trials.record(choice, burst, finalist=True)
    baseline = next((race.result(way).microseconds for way in standings if isinstance(way, str)), None)
    return Result(winner, times, library if baseline else None, baseline, conclusive)


def _pick(race: Race, finalists: list[Choice], standard: Standard) -> Choice:
    """The default stands until a config is proved faster. Another layout has a price for callers, and takes more."""
    if standard.favours_default and standard.default in finalists:
        finalists = [c for c in finalists if c == standard.default or _improves_on(race, c, standard.default)]
    winner = finalists[0]
    plain = next((choice for choice in finalists if _keeps_layouts(choice, standard)), winner)
    return winner if race.beats(winner, plain) else plain


def _improves_on(race: Race, choice: Choice, default: Choice) -> bool:
    shows = race.result(choice).microseconds < race.result(default).microseconds  # in the times that are stored
    return shows and race.beats(choice, default, _GAIN_OVER_DEFAULT)


def _rematch(trials: Trials, challenger: Choice, incumbent: Choice, seconds: float) -> tuple[Choice, bool]:
    """The winner, and whether the machine was calm enough to tell.

    The best of many owes part of its lead to luck, also in where its memory lies, so both are bound afresh.
    """
    trials.time(incumbent, TURN_SECONDS, keep=())
    race = Race(trials, [challenger, incumbent])
    race.run(seconds, overtime=max(seconds, _LEAST_OVERTIME))
    if challenger in trials.failed or incumbent in trials.failed:
        return challenger if incumbent in trials.failed else incumbent, True
    winner = challenger if race.beats(challenger, incumbent, _GAIN_TO_REPLACE) else incumbent
    return winner, race.is_settled(challenger) and race.is_settled(incumbent)


def _is_like_default(choice: Choice, standard: Standard) -> bool:
    """Such a config needs the least gain to win. The default itself is a finalist anyway."""
    same_threads = threads_of(choice) == threads_of(standard.default)
    return choice != standard.default and same_threads and _keeps_layouts(choice, standard)


def _keeps_layouts(choice: Choice, standard: Standard) -> bool:
    return standard.layouts(choice) == standard.layouts(standard.default)


def _choices(entrants: Sequence[Entrant]) -> list[Choice]:
    return [entrant for entrant in entrants if isinstance(entrant, Choice)]
