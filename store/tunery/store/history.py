"""What has been measured of a problem on a target, which decides whether to measure again and what to keep.

A winner is *sound* unless its round was disturbed. A run that was restricted to some solvers has a history of its own.
"""

import collections
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from tunery.primitives.builds import Build
from tunery.store.sql import NOW, is_one_of
from tunery.store.tables import results

# A machine that is always busy must not be measured again at every start of a program.
_PROMPT_ROUNDS = 3
_FIRST_REST_SECONDS = 60
_REST_GROWTH = 4
_MAX_REST_STEPS = 7  # eleven days


class Round(NamedTuple):
    """A stored result."""

    id: int
    build: str
    edition: str
    seconds: float
    disturbed: bool
    replaced: bool
    age: float
    message: bytes


_ROUNDS = (
    select(
        *results.c["key", "id", "build", "edition", "seconds", "disturbed"],
        results.c.superseded & (results.c.only_solvers == ""),
        NOW - results.c.measured_at,
        results.c.message,
    )
    .where(is_one_of(results.c.key, "keys"), results.c.target == bindparam("target"))
    .where(results.c.only_solvers == bindparam("only"))
    .order_by(results.c.measured_at.desc(), results.c.id.desc())
)


def rounds_of(connection: Connection, keys: Collection[str], target: str, only_solvers: str) -> dict[str, list[Round]]:
    """For each key, the latest first."""
    found = collections.defaultdict(list)
    for key, *columns in connection.execute(_ROUNDS, {"keys": list(keys), "target": target, "only": only_solvers}):
        found[key].append(Round(*columns))
    return found


def latest_sound(rounds: Iterable[Round]) -> Round | None:
    return next((each for each in rounds if not each.replaced and not each.disturbed), None)


def standing(rounds: Sequence[Round], build: Build) -> Round | None:
    """The winner that is current for the build: the latest sound one, else the latest."""
    current = [each for each in rounds if not each.replaced and build.accepts(each.build, each.edition)]
    return latest_sound(current) or next(iter(current), None)


def reusable(rounds: Sequence[Round], build: Build, seconds: float) -> Round | None:
    """The winner that answers a request for this budget with no measuring, if any does."""
    winner = standing(rounds, build)
    if winner is None or (not winner.disturbed and winner.seconds >= seconds):
        return winner
    in_vain = []
    for each in rounds:
        if build.accepts(each.build, each.edition):
            if not each.disturbed:
                break
            if each.seconds >= seconds:
                in_vain.append(each)
    if len(in_vain) < _PROMPT_ROUNDS:
        return None
    rest = _FIRST_REST_SECONDS * _REST_GROWTH ** min(len(in_vain) - _PROMPT_ROUNDS, _MAX_REST_STEPS)
    return winner if in_vain[0].age < rest else None
