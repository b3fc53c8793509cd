"""Answers lookups. They only read: misses are gathered in memory, and a background thread stores them."""

import threading

from tunery.primitives import wire
from tunery.primitives.builds import Build
from tunery.primitives.problem import Problem
from tunery.primitives.target import Target
from tunery.proto.tuning_pb2 import MATCH_EXACT, MATCH_NEAREST, MATCH_STALE, LookupRequest, LookupResponse
from tunery.server import requests
from tunery.server.context import Context, log
from tunery.server.settings import MAX_PROBLEMS_PER_REQUEST
from tunery.store import misses, winners
from tunery.store.misses import Missed

_CANDIDATES = 3
_NEAREST_WITHIN = 8.0  # doublings of a size; from farther away, the default is the better guess
_NEAREST_PER_REQUEST = 1000
_MAX_KEY = 64
_MAX_PENDING_MISSES = 10_000
# Misses may fill this share of a token's quota, which leaves room for what its user asks for.
_SHARE_FOR_MISSES = 0.5


class Lookups:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._lock = threading.Lock()
        self._pending: dict[tuple[str, str], Missed] = {}
        self._flushing = threading.Lock()
        self.counts = dict.fromkeys(("exact", "stale", "nearest", "default"), 0)

    def answer(self, request: LookupRequest, tune_for: str | None) -> LookupResponse:
        """`tune_for` is the owner of the tasks that misses queue, if they may."""
        requests.at_most("problems", request.queries, MAX_PROBLEMS_PER_REQUEST)
        target = wire.target_from_proto(request.target)
        build = wire.build_from_proto(request.toolchain)
        keys = [_key(query) for query in request.queries]
        found = winners.find(self._context.database, keys, target)
        response = LookupResponse()
        counts = dict.fromkeys(self.counts, 0)
        missed: list[Problem] = []
        for query, key in zip(request.queries, keys, strict=True):
            candidates = response.answers.add().candidates
            stored = found.get(key)
            if stored is None:
                missed.append(problem := _missing_problem(query, key))
                if len(missed) <= _NEAREST_PER_REQUEST:
                    database = self._context.database
                    for winner in winners.nearest(database, problem, target, build, _CANDIDATES, _NEAREST_WITHIN):
                        candidates.add(match=MATCH_NEAREST).winner.choice.CopyFrom(winner.choice)
                counts["nearest" if candidates else "default"] += 1
            elif current := _first_current(stored, build):
                candidates.add(match=MATCH_EXACT).winner.ParseFromString(current.message)
                counts["exact"] += 1
            else:
                for each in stored[:_CANDIDATES]:
                    candidates.add(match=MATCH_STALE).winner.ParseFromString(each.message)
                counts["stale"] += 1
        self._note(counts, missed, target, None if tune_for is None else (tune_for, build))
        return response

    def _note(
        self, counts: dict[str, int], missed: list[Problem], target: Target, tune_for: tuple[str, Build] | None
    ) -> None:
        with self._lock:
            for match, count in counts.items():
                self.counts[match] += count
            for problem in missed:
                place = problem.key, target.name
                if place in self._pending or len(self._pending) < _MAX_PENDING_MISSES:
                    pending = self._pending.setdefault(place, Missed(problem, target))
                    pending.lookups += 1
                    if tune_for and requests.is_tunable(problem):
                        pending.tune_for = tune_for

    def flush(self) -> None:
        """If the database refuses them, these misses go uncounted; the next lookup of each brings it up again."""
        settings = self._context.settings
        with self._flushing:
            with self._lock:
                pending, self._pending = list(self._pending.values()), {}
            quota = int(settings.max_queued_tasks * _SHARE_FOR_MISSES)
            if pending and (queued := misses.record(self._context.database, pending, settings.miss_seconds, quota)):
                log.info("misses queued %d background tasks", queued, extra={"tasks": queued})
                self._context.work.send()


def _first_current(stored: list[winners.Stored], build: Build) -> winners.Stored | None:
    for winner in stored:
        if build.accepts(winner.build, winner.edition):
            return winner
    return None


def _key(query: LookupRequest.Query) -> str:
    key = query.key
    return key if 0 < len(key) <= _MAX_KEY and key.isprintable() else wire.problem_from_proto(query.problem).key


def _missing_problem(query: LookupRequest.Query, key: str) -> Problem:
    problem = wire.problem_from_proto(query.problem)
    if problem.key != key:
        raise wire.InvalidMessage(f"the key {key} is not its problem's, {problem.key}; leave it out")
    return problem
