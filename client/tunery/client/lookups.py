"""A client's answers, remembered for a while so that asking again costs a dictionary access."""

from collections.abc import Sequence
from dataclasses import replace
from time import monotonic

from tunery.client.candidates import choose
from tunery.client.sources import CandidateSource
from tunery.primitives.builds import Build
from tunery.primitives.problem import Problem
from tunery.primitives.results import Answer
from tunery.primitives.target import Target

EXACT_SECONDS = 300  # until a better winner from someone else's tuning is noticed
MISS_SECONDS = 10  # until a first one is
_MOST_ANSWERS = 100_000


class Lookups:
    """Thread-safe without a lock: threads that miss together each ask, and the last answer stays."""

    def __init__(self, source: CandidateSource, target: Target, build: Build) -> None:
        self._source = source
        self._target = target
        self._build = build
        self._known: dict[str, tuple[Answer, float]] = {}

    def remembered(self, problem: Problem) -> Answer | None:
        answer, expiry = self._known.get(problem.key, (None, 0.0))
        return _for(problem, answer) if answer and monotonic() < expiry else None

    def answers(self, problems: Sequence[Problem]) -> list[Answer]:
        found = {problem.key: answer for problem in problems if (answer := self.remembered(problem))}
        if missing := {problem.key: problem for problem in problems if problem.key not in found}:
            found |= self._fetch(list(missing.values()))
        return [_for(problem, found[problem.key]) for problem in problems]

    def forget(self, problem: Problem) -> None:
        if known := self._known.get(problem.key):
            self._known[problem.key] = known[0], 0.0

    def _fetch(self, problems: Sequence[Problem]) -> dict[str, Answer]:
        offers = self._source.offers(problems)
        if len(self._known) > _MOST_ANSWERS:
            self._known = {}
        fetched = {}
        for problem in problems:
            offer, known = offers.get(problem.key), self._known.get(problem.key)
            if offer is None and known:
                answer = known[0]
            else:
                answer = choose(problem, self._target, self._build, offer.candidates if offer else ())
            fetched[problem.key] = answer
            self._known[problem.key] = (
                answer,
                monotonic() + (EXACT_SECONDS if answer.match == "exact" else MISS_SECONDS),
            )
        return fetched


def _for(problem: Problem, answer: Answer) -> Answer:
    """Problems that differ only in values such as scales share a key, and each keeps its own values."""
    return answer if answer.problem is problem or answer.problem == problem else replace(answer, problem=problem)
