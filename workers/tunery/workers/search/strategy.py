"""What the tuner needs of a search, so that benchmarks can put another in its place."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from tunery.primitives.results import Choice
from tunery.workers.search.space import Grid


@dataclass(frozen=True)
class Reading:
    """One timing. `at` is seconds into this search, and negative for a trial of an earlier one."""

    microseconds: float
    at: float
    disturbed: bool = False


class Strategy(Protocol):
    def ask(self) -> Choice | None:
        """The next config to time, which may be one to time again, or None when all have been tried.

        It may be asked several times before it is told.
        """

    def tell(self, choice: Choice, reading: Reading | None) -> None:
        """None says that the config failed, also when it had a time before. It need not have been asked for."""

    def abandon(self, solver: str) -> None:
        """Proposes no more of this solver's configs."""

    def ranking(self) -> list[Choice]:
        """Configs that have a time and did not fail, the likeliest to be fastest first."""


StrategyFactory = Callable[[Sequence[Grid]], Strategy]
