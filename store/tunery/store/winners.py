"""Finds and replaces the winner of a key, target and build. Lookups are the hot path, so their SQL is built once."""

import bisect
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, select, union_all, update

from tunery.primitives import builds, wire
from tunery.primitives.builds import Build
from tunery.primitives.problem import Problem
from tunery.primitives.target import Target
from tunery.proto.results_pb2 import Winner
from tunery.store.database import Database
from tunery.store.similarity import Place, distance, place_of
from tunery.store.sql import is_one_of
from tunery.store.tables import IS_WINNER, misses, results, targets

_SCANNED_PER_SIDE = 24
# Distances, in doublings of a size.
_OTHER_BUILD = 1.0
_OTHER_CACHE_STATE = 0.5


class Stored(NamedTuple):
    key: str
    build: str
    edition: str
    disturbed: bool
    measured_at: float
    message: bytes  # a `Winner`


_OF_TARGET = select(*results.c[Stored._fields]).where(IS_WINNER, results.c.target == bindparam("target"))
_OF_KEY = _OF_TARGET.where(results.c.key == bindparam("key"))
_OF_KEYS = _OF_TARGET.where(is_one_of(results.c.key, "keys"))

_OF_FAMILY = (
    select(*results.c["key", "target", "build", "edition", "sizes", "variant", "message"])
    .where(IS_WINNER, results.c.hardware == bindparam("hardware"), results.c.family == bindparam("family"))
    .limit(_SCANNED_PER_SIDE)
)
_SIDES = union_all(
    _OF_FAMILY.where(results.c.position >= bindparam("position")).order_by(results.c.position).subquery().select(),
    _OF_FAMILY.where(results.c.position < bindparam("position"))
    .order_by(results.c.position.desc())
    .subquery()
    .select(),
).subquery()
_AROUND = select(_SIDES, targets.c.threads, targets.c.cold_weights).join(targets, targets.c.name == _SIDES.c.target)

_SUPERSEDE = (
    update(results)
    .where(IS_WINNER, *(results.c[name] == bindparam(f"of_{name}") for name in ("key", "target", "build")))
    .values(superseded=True)
)
_FORGET_MISS = delete(misses).where(misses.c.key == bindparam("of_key"), misses.c.target == bindparam("of_target"))


def find(database: Database, keys: Sequence[str], target: Target) -> dict[str, list[Stored]]:
    """For each key that has winners, that of each build: the undisturbed first, and then the latest."""
    with database.read() as connection:
        if len(keys) == 1:
            rows = connection.execute(_OF_KEY, {"target": target.name, "key": keys[0]}).all()
        else:
            rows = connection.execute(_OF_KEYS, {"target": target.name, "keys": keys}).all()
    found: dict[str, list[Stored]] = {}
    for winner in map(Stored._make, rows):
        if rivals := found.get(winner.key):
            bisect.insort(rivals, winner, key=lambda each: (each.disturbed, -each.measured_at))
        else:
            found[winner.key] = [winner]
    return found


def nearest(
    database: Database, problem: Problem, target: Target, build: Build, count: int, within: float = math.inf
) -> list[Winner]:
    """Winners with distinct choices for other problems or targets of this hardware class, the nearest first."""
    place = place_of(problem)
    where = {"hardware": target.hardware.name, "family": place.family, "position": place.position}
    with database.read() as connection:
        rows = connection.execute(_AROUND, where).all()
    itself = problem.key, target.name
    ranked = []
    for key, target_name, its_build, edition, sizes, variant, message, threads, cold_weights in rows:
        apart = distance(place, sizes, variant) + abs(math.log2(threads / target.threads))
        apart += (not build.accepts(its_build, edition)) * _OTHER_BUILD
        apart += (cold_weights != target.cold_weights) * _OTHER_CACHE_STATE
        if apart <= within and (key, target_name) != itself:
            ranked.append((apart, key != problem.key, message))
    found: list[Winner] = []
    for *_, message in sorted(ranked):
        winner = Winner.FromString(message)
        if all(winner.choice != other.choice for other in found):
            found.append(winner)
        if len(found) == count:
            break
    return found


def result_row(problem: Mapping[Any, Any], target: str, hardware: str, winner: Winner) -> dict[str, Any]:
    """`problem` is its row in the catalog."""
    toolchain = wire.toolchain_from_proto(winner.toolchain)
    lineup = dict(winner.solvers) or builds.implied_lineup(toolchain.solver_set, problem["op"])
    return {
        "key": problem["key"],
        "target": target,
        "hardware": hardware,
        "build": builds.build_of(toolchain),
        "edition": builds.edition_of(toolchain, problem["op"], lineup),
        "disturbed": winner.disturbed,
        "solver": winner.choice.solver,
        "config": wire.choice_from_proto(winner.choice).config_text,
        "seconds": winner.seconds,
        "microseconds": winner.microseconds,
        "gflops": problem["flops"] / winner.microseconds / 1e3,
        "gain_over_default": winner.default_microseconds / winner.microseconds,
        "gain_over_baseline": winner.baseline_microseconds / winner.microseconds,
        "measured_at": winner.measured_at.ToMicroseconds() / 1e6,
        **{name: problem[name] for name in Place._fields},
        "message": winner.SerializeToString(),
    }


def make_way(connection: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    """Supersedes the winners, and forgets the misses, that each `result_row` is about to replace."""
    places = [{f"of_{name}": row[name] for name in ("key", "target", "build")} for row in rows]
    connection.execute(_SUPERSEDE, places)
    connection.execute(_FORGET_MISS, places)
