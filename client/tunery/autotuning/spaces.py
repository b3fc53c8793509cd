"""A user's configs as a solver's space, so that the search and the store take them like any others."""

import functools
import inspect
import itertools
import math
import numbers
import operator
import random
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tunery.autotuning.identity import spell
from tunery.native.solver import Plan, Solver, Space
from tunery.primitives.errors import Error, InvalidConfig, Unsupported
from tunery.primitives.problem import Problem
from tunery.primitives.results import Config, Value
from tunery.primitives.target import Target
from tunery.primitives.user_kernel import as_word
from tunery.primitives.wire.results import MAX_PARAMETERS

Row = tuple[Value, ...]

_PANEL, _POOL = 9, 64
_DRAWS = 4096
_MOST_VALUES = 1024  # the search's memory grows with the square
_MOST_SCANNED = 1_000_000
_ABSENT = "-"


class UserSpace(Solver[Problem]):
    id = "user"
    problem_type = Problem

    values: Space

    @abstractmethod
    def allows(self, config: Config) -> bool:
        """Asked only about values of the space."""

    @abstractmethod
    def required(self) -> Sequence[Config]:
        """Those to try whatever the budget, the default first."""

    def space(self, problem: Problem, target: Target) -> Space:
        return self.values

    def default(self, problem: Problem, target: Target) -> Config:
        return self.required()[0]

    def conflict(self, problem: Problem, target: Target, config: Config) -> str | None:
        return None if self.allows(config) else "it is not among the kernel's configs"

    def plan(self, problem: Problem, target: Target, config: Config) -> Plan:
        raise Unsupported("only its caller can run a user's kernel")


class Product(UserSpace):
    """Every combination that `where` allows."""

    def __init__(self, space: Mapping[str, Iterable[Any]], where: Callable[..., object] | None) -> None:
        if not isinstance(space, Mapping) or not 0 < len(space) <= MAX_PARAMETERS:
            raise Error(f"space must be a dict of 1 to {MAX_PARAMETERS} names, such as {{'block': [16, 32]}}")
        self._meanings = {name: _by_label(name, values) for name, values in space.items()}
        self.values = {name: list(meanings) for name, meanings in self._meanings.items()}
        self._where = where and taking_its_keywords(where)
        self._required: list[Config] = []

    @property
    def meanings(self) -> tuple[Any, ...]:
        """Every value as the user gave it, of which some may be functions."""
        return tuple(value for meanings in self._meanings.values() for value in meanings.values())

    def keywords(self, config: Config) -> dict[str, Any]:
        return {name: meanings[config[name]] for name, meanings in self._meanings.items()}

    def allows(self, config: Config) -> bool:
        return not self._where or bool(self._where(**self.keywords(config)))

    def required(self) -> Sequence[Config]:
        """The same in every process."""
        self._required = self._required or self.panel(random.Random(0))
        return self._required

    def panel(self, draw: random.Random) -> list[Config]:
        """The first config that is allowed, and a few that share as few values as may be, to teach the search most."""
        in_order = itertools.product(*self.values.values())
        if (size := math.prod(map(len, self.values.values()))) <= _DRAWS:
            drawn: Iterable[Row] = draw.sample(list(itertools.product(*self.values.values())), size)
        else:
            drawn = (tuple(map(draw.choice, self.values.values())) for _ in range(_DRAWS))
        first = itertools.islice(filter(self._allows_row, itertools.islice(in_order, _MOST_SCANNED)), 1)
        likeness = dict.fromkeys([*first, *itertools.islice(filter(self._allows_row, drawn), _POOL)], 0)
        if not likeness:
            raise InvalidConfig("`where` allows no config of the space")
        rows: list[Row] = []
        while likeness and len(rows) < _PANEL:
            rows.append(chosen := min(likeness, key=likeness.__getitem__))
            del likeness[chosen]
            for row in likeness:
                likeness[row] += sum(map(operator.eq, row, chosen)) ** 2
        return [dict(zip(self.values, row, strict=True)) for row in rows]

    def _allows_row(self, row: Row) -> bool:
        return self.allows(dict(zip(self.values, row, strict=True)))


class Listed(UserSpace):
    """The given configs, all of which are tried. Those that read alike are told apart by their `position`."""

    def __init__(self, configs: Sequence[Mapping[str, Any]]) -> None:
        names = dict.fromkeys(name for config in configs for name in config)
        rows = [{name: label(config.get(name, _ABSENT)) for name in names} for config in configs]
        if len({tuple(row.values()) for row in rows}) < len(rows):
            rows = [{**row, "position": position} for position, row in enumerate(rows)]
        self._rows = rows
        self._positions = {frozenset(row.items()): position for position, row in enumerate(rows)}
        self.values = {
            name: sorted({row[name] for row in rows}, key=lambda value: (isinstance(value, str), value))
            for name in rows[0]
        }

    def position(self, config: Config) -> int:
        return self._positions[frozenset(config.items())]

    def allows(self, config: Config) -> bool:
        return frozenset(config.items()) in self._positions

    def required(self) -> Sequence[Config]:
        return self._rows


def label(value: Any) -> Value:
    """What is stored for a value: a whole number as it is, and anything else as text."""
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool) and abs(int(value)) < 2**63
    return int(value) if is_whole else as_word(spell(value))


def _by_label(name: object, values: object) -> dict[Value, Any]:
    if not isinstance(name, str) or not name.isidentifier():
        raise Error(f"the space's names arrive as keywords, which {name!r} cannot be")
    if (
        isinstance(values, str | bytes)
        or not isinstance(values, Iterable)
        or not (listed := list(itertools.islice(values, _MOST_VALUES + 1)))
    ):
        raise Error(f"the space needs a list of one or more values for {name}, not {values!r}")
    if len(listed) > _MOST_VALUES:
        raise Error(f"{name} has more than the limit of {_MOST_VALUES} values; take steps, such as powers of two")
    meanings: dict[Value, Any] = {}
    for position, value in enumerate(sorted(listed, key=spell) if isinstance(values, set | frozenset) else listed):
        meanings[label(f"{label(value)}:{position}") if label(value) in meanings else label(value)] = value
    return meanings


def taking_its_keywords(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, less the need to name keywords that it does not care for."""
    parameters = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return function

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        return function(*args, **{name: value for name, value in keywords.items() if name in parameters})

    return call
