"""`tunery.tunable`: any function with a space of parameters."""

import dataclasses
import enum
import functools
import inspect
import platform
import sys
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import Any, Protocol, TypeVar, cast

import numpy as np

from tunery.autotuning import answers
from tunery.autotuning.arrays import is_tensor, leaves
from tunery.autotuning.call import RETURNED, BuildFailed, Call, Launch, Options, untraced
from tunery.autotuning.identity import digest_of, problem_of, spell
from tunery.autotuning.spaces import Product, taking_its_keywords
from tunery.client.client import Client
from tunery.primitives.errors import Error
from tunery.primitives.results import Answer, Config

Result = TypeVar("Result", covariant=True)

_BUILT = "built"
_BY_VALUE = (int, str, type(None), np.integer, np.bool_, np.dtype, type, enum.Enum)


class Tunable(Protocol[Result]):
    def __call__(self, *args: Any, **kwargs: Any) -> Result: ...

    def answer(self, *args: Any, **kwargs: Any) -> Answer:
        """How a call with these arguments runs, or would without tuning. It never measures."""


def tunable(
    space: Mapping[str, Iterable[Any]],
    *,
    where: Callable[..., object] | None = None,
    build: Callable[..., object] | None = None,
    reference: Callable[..., object] | None = None,
    compare: Collection[str] | None = None,
    tolerance: float | None = None,
    seconds: float = 3,
    timeout: float = 30,
    on_miss: str = "wait",
    client: Client | None = None,
) -> Callable[[Callable[..., Result]], Tunable[Result]]:
    """Runs the function with the fastest correct config of `space`, whose names arrive as keywords.

    `where` says which configs are allowed. What `build` makes of a config arrives as the keyword `built`. `reference`
    takes the call's arguments and does the same work; without it, a config must agree with most others. A call that
    takes over `timeout` seconds counts as hung.
    """
    product = Product(space, where)
    options = Options(
        reference=reference,
        compare=compare,
        tolerance=tolerance,
        seconds=seconds,
        timeout=timeout,
        on_miss=on_miss,
        client=client,
    )

    def decorate(function: Callable[..., Result]) -> Tunable[Result]:
        tuned = _Tuned(function, product, where, build, options)
        winners = tuned.winners

        @functools.wraps(function, updated=())
        def run(*args: Any, **kwargs: Any) -> Any:
            winner = winners.get(_key(args, kwargs)) or untraced(tuned.settle)(args, kwargs)
            return winner(*args, **kwargs)

        vars(run)["answer"] = tuned.answer
        return cast(Tunable[Result], run)

    return decorate


class _Tuned:
    def __init__(
        self,
        function: Callable[..., Any],
        space: Product,
        where: Callable[..., object] | None,
        build: Callable[..., object] | None,
        options: Options,
    ) -> None:
        self._function, self._space, self._options = function, space, options
        self._code = function, where, build
        self._build = build and taking_its_keywords(build)
        self._signature = inspect.signature(function)
        self._supplied = {*space.values, *([_BUILT] if build else [])}
        self._bound: dict[frozenset[tuple[str, object]], Callable[..., Any]] = {}
        self._answers: dict[Hashable, Answer] = {}
        self.winners: dict[Hashable, Callable[..., Any]] = {}
        options.check_names([*self._signature.parameters, RETURNED])
        try:
            self._signature.bind_partial(**dict.fromkeys(self._supplied))
        except TypeError as error:
            raise Error(f"{function.__name__} must take {', '.join(sorted(self._supplied))}, but {error}") from None

    def answer(self, *args: Any, **kwargs: Any) -> Answer:
        return self._answers.get(_key(args, kwargs)) or answers.lookup(self._call(args, kwargs))

    def settle(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[..., Any]:
        answer, key = answers.settle(self._call(args, kwargs)), _key(args, kwargs)
        winner = self._bind(answer.config)
        if answer.match != "default":
            self._answers[key], self.winners[key] = answer, winner
        return winner

    @functools.cached_property
    def _digest(self) -> str:
        """Not before the first call, by which the functions that it calls are defined."""
        space = tuple((name, tuple(values)) for name, values in self._space.values.items())
        return digest_of(self._code, space, self._space.meanings, self._options.of_the_check)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        if given := self._supplied & kwargs.keys():
            raise TypeError(f"{self._function.__name__}() gets {', '.join(sorted(given))} from tuning")
        bound = self._signature.bind(*args, **kwargs, **dict.fromkeys(self._supplied))
        bound.apply_defaults()
        arguments: dict[str, Any] = {}
        for name, value in bound.arguments.items():
            is_several = self._signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            arguments |= dict(sorted(value.items())) if is_several else {name: value}
        arguments = {name: value for name, value in arguments.items() if name not in self._supplied}
        tensors = (value for _, value in leaves("", arguments) if is_tensor(value))
        reference = self._options.reference

        def prepare(config: Config) -> Launch:
            return functools.partial(self._bind(config), *args, **kwargs)

        return Call(
            problem=problem_of(self._function, self._digest, {name: _spell(each) for name, each in arguments.items()}),
            space=self._space,
            options=self._options,
            device=next((str(tensor.device) for tensor in tensors if tensor.device.type != "cpu"), "cpu"),
            compiler=("python", platform.python_version()),
            arguments=arguments,
            prepare=prepare,
            reference=functools.partial(reference, *args, **kwargs) if reference else None,
        )

    def _bind(self, config: Config) -> Callable[..., Any]:
        if (key := frozenset(config.items())) not in self._bound:
            keywords = self._space.keywords(config)
            if self._build:
                try:
                    keywords[_BUILT] = self._build(**keywords)
                except Exception as error:
                    raise BuildFailed(f"the build step failed with {type(error).__name__}: {error}") from error
            self._bound[key] = functools.partial(self._function, **keywords)
        return self._bound[key]


def _key(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Hashable:
    return (*map(_traits, args), _traits(kwargs) if kwargs else None)


def _traits(value: Any) -> Hashable:
    """What `_spell` tells apart, found quickly."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.strides
    if isinstance(value, _BY_VALUE):
        return type(value), value
    if isinstance(value, tuple | list):
        return tuple(map(_traits, value))
    if isinstance(value, dict):
        return tuple((name, _traits(each)) for name, each in value.items())
    if is_tensor(value):
        return value.dtype, value.shape, value.stride(), value.device
    if dataclasses.is_dataclass(value):
        return cast(Hashable, type(value)), _traits(_arrays_in(value))
    return cast(Hashable, value if _is_torch_type(value) else type(value))


def _arrays_in(record: object) -> list[Any]:
    """Its other fields may be counters and the like, which would make every call a new key."""
    return [each for _, each in leaves("", record) if isinstance(each, np.ndarray) or is_tensor(each)]


def _is_torch_type(value: object) -> bool:
    return (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.dtype)


def _spell(value: Any) -> str:
    """A float, or an object that tunery does not know, counts only by its type."""
    if isinstance(value, tuple | list):
        return f"({','.join(map(_spell, value))})"
    if isinstance(value, dict):
        return f"({','.join(f'{name}:{_spell(each)}' for name, each in value.items())})"
    if dataclasses.is_dataclass(value) and not isinstance(value, _BY_VALUE):
        return spell(type(value)) + _spell(_arrays_in(value))
    is_known = isinstance(value, (np.ndarray, *_BY_VALUE)) or is_tensor(value) or _is_torch_type(value)
    return spell(value if is_known else type(value))
