"""Decodes each distinct call of an input once, so that its repeats cost a dictionary lookup."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.problem import Problem
from tunery.readers.collector import Collector, Place, Tally

MAX_CALL = 2**12
MAX_DISTINCT_CALLS = 20_000


class Decoded(NamedTuple):
    problem: Problem
    assumed: tuple[str, ...] = ()


class Decodings:
    def __init__(self, source_name: str, collector: Collector, in_log: bool) -> None:
        self._source_name, self._collector, self._in_log = source_name, collector, in_log
        self._known: dict[tuple[str, Hashable], list[tuple[Tally, float]]] = {}  # each with its share of a call's time

    def count(
        self,
        line: int,
        text: str,
        decode: Callable[[str], Sequence[Decoded]],
        *,
        runs: int = 1,
        milliseconds: float = 0.0,
        context: Hashable = None,
    ) -> None:
        """Counts the problems of a call, or its entry in `skipped`. `context` is what else `decode` depends on."""
        key = text[: MAX_CALL + 1], context
        for tally, share in self._known.get(key) or self._decode(Place(self._source_name, line), key, decode):
            tally.count += runs
            tally.milliseconds += milliseconds * share

    def _decode(
        self, place: Place, key: tuple[str, Hashable], decode: Callable[[str], Sequence[Decoded]]
    ) -> list[tuple[Tally, float]]:
        text = key[0]
        if len(self._known) >= MAX_DISTINCT_CALLS:
            raise place.error(f"more than the limit of {MAX_DISTINCT_CALLS:,} distinct commands or calls")
        try:
            if len(text) > MAX_CALL:
                raise InvalidProblem(f"the call is longer than the limit of {MAX_CALL:,} characters")
            found = decode(text)
        except InvalidProblem as error:
            if isinstance(error, Unsupported) and not self._collector.lists_skips:
                return [(self._collector.skip_unlisted(*place), 0.0)]  # not remembered, so there can be any number
            tallies = [(self._collector.reject(place, text, error, self._in_log), 0.0)]
        else:
            flops = sum(problem.flops for problem, _ in found)
            tallies = [
                (self._collector.tally(problem, place.line, assumed=assumed), problem.flops / flops)
                for problem, assumed in found
            ]
        self._known[key] = tallies
        return tallies
