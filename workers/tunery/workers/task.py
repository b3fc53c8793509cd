"""What a worker is asked to do, and what comes of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from tunery.primitives.problem import Problem
from tunery.primitives.results import Choice, Trial
from tunery.primitives.target import Target


@dataclass(frozen=True)
class Task:
    problem: Problem
    target: Target
    seconds: float
    incumbent: Choice | None = None  # the winner so far, perhaps of another build
    similar: Sequence[Choice] = ()  # winners of similar problems, the nearest first
    own_trials: Sequence[Trial] = ()  # from this machine and build, so only disturbed ones need measuring again
    other_trials: Sequence[Trial] = ()  # they only order the search
    solvers: Sequence[str] = ()  # the ids of the only ones to try; none for all
    required: Sequence[Choice] = ()  # tried whatever the budget
    max_accidents: int = 4  # crashes and hangs before a solver is given up
