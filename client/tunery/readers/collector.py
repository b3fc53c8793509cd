"""Gathers a workload in bounded memory, and decides whether a bad descriptor is an error or is skipped."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.problem import Problem
from tunery.primitives.workload import Skipped, Workload

MAX_LISTED_SKIPS = 10_000
_MAX_QUOTED = 600


class Place(NamedTuple):
    """A line of an input."""

    source: str
    line: int

    def error(self, cause: object, kind: type[InvalidProblem] = InvalidProblem) -> InvalidProblem:
        return kind(one_line(f"{self.source}{', ' if self.source else ''}line {self.line}: {cause}"))


@dataclass(slots=True)
class Tally:
    """How often something occurs. Readers keep it and add to it, so that a repeated line costs no decoding."""

    count: int = 0
    milliseconds: float = 0.0
    first_line: int = 0
    name: str = ""
    assumed: tuple[str, ...] = ()


def one_line(text: str) -> str:
    """Text from an input, made safe to print: short, and without control characters."""
    if len(text) > _MAX_QUOTED:
        text = f"{text[: _MAX_QUOTED * 2 // 3]} ... {text[-_MAX_QUOTED // 4 :]}"
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)


class Collector:
    def __init__(self) -> None:
        self._problems: dict[Problem, Tally] = {}
        self._skips: dict[tuple[str, str, str], tuple[Skipped, Tally]] = {}
        self._unlisted: tuple[Skipped, Tally] | None = None

    @property
    def is_empty(self) -> bool:
        return not self._problems and not self._skips

    @property
    def lists_skips(self) -> bool:
        return len(self._skips) < MAX_LISTED_SKIPS

    def tally(self, problem: Problem, line: int, name: str = "", assumed: Iterable[str] = ()) -> Tally:
        """The problem's tally. One that is never counted occurs once."""
        tally = self._problems.setdefault(problem, Tally(first_line=line))
        tally.first_line = min(tally.first_line, line)
        tally.name = tally.name or one_line(name)
        tally.assumed = tuple(dict.fromkeys((*tally.assumed, *assumed)))
        return tally

    def skip(self, place: Place, text: str, reason: object) -> Tally:
        """The tally of an entry of `skipped`, which repeats of the same text share."""
        key = (place.source, one_line(text.strip()), one_line(str(reason)))
        if key not in self._skips:
            if not self.lists_skips:
                return self.skip_unlisted(*place)
            self._skips[key] = Skipped(place.source, place.line, *key[1:]), Tally()
        return self._skips[key][1]

    def skip_unlisted(self, source: str, line: int) -> Tally:
        """The one tally of all that is skipped once the list is full."""
        if self._unlisted is None:
            reason = f"more is skipped from here on; only the first {MAX_LISTED_SKIPS:,} kinds are listed"
            self._unlisted = Skipped(source, line, "", reason), Tally()
        return self._unlisted[1]

    def reject(self, place: Place, text: str, error: InvalidProblem, in_log: bool) -> Tally:
        """A person's mistake is an error. What a program logged, or tunery merely lacks, is skipped."""
        if not in_log and not isinstance(error, Unsupported):
            raise place.error(error) from None
        return self.skip(place, text, error)

    def workload(self, also_skipped: Iterable[Skipped] = ()) -> Workload:
        tallies = sorted(self._problems.items(), key=lambda item: item[1].first_line)
        skips = [*self._skips.values(), *([self._unlisted] if self._unlisted else [])]
        return Workload(
            counts={problem: max(tally.count, 1) for problem, tally in tallies},
            skipped=(*(replace(entry, count=max(tally.count, 1)) for entry, tally in skips), *also_skipped),
            names={problem: tally.name for problem, tally in tallies if tally.name},
            logged_milliseconds={problem: tally.milliseconds for problem, tally in tallies if tally.milliseconds},
            assumed={problem: tally.assumed for problem, tally in tallies if tally.assumed},
        )
