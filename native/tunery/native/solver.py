"""The interface between an algorithm and those who tune or run it."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from tunery.primitives.errors import InvalidConfig
from tunery.primitives.problem import Problem
from tunery.primitives.results import Choice, Config, Value
from tunery.primitives.target import Target

Space = Mapping[str, Sequence[Value]]
Arrays = Mapping[str, Any]
P = TypeVar("P", bound=Problem)


class Plan(Protocol):
    """A config made ready to run. It is given every tensor of the problem, checked and in its resolved layout.

    On a CPU these are NumPy arrays of the logical shape, or the storage of a blocked tensor.
    """

    @property
    def scratch_bytes(self) -> int: ...

    @property
    def packed_bytes(self) -> int: ...

    def pack(self, arrays: Arrays) -> Any:
        """Copies weights in layout `any` into the kernel's own order. It reads only `weights` and `weights_*`."""

    def bind(self, arrays: Arrays, packed: Any) -> Callable[[], None]:
        """A call that keeps `arrays` and `packed` alive. It does not read what `pack` has read."""


class Solver(ABC, Generic[P]):
    """One algorithm. It holds no state, and all of its methods but `plan` are cheap and run on any machine."""

    id: ClassVar[str]  # stored with results, so it never changes
    revision: ClassVar[int] = 1  # raised when a change may alter speed, or what a config means
    problem_type: ClassVar[type[Problem] | tuple[type[Problem], ...]]
    device: ClassVar[tuple[str, ...]] = ("cpu",)
    packing_parameters: ClassVar[tuple[str, ...]] = ()  # those that `with_packing` may change
    # Parameters that came after a release, each with the value that means what a stored config without it meant.
    added_parameters: ClassVar[Config] = {}

    def applies(self, problem: P, target: Target) -> bool:
        """Asked only about problems of `problem_type` on a `device`."""
        return True

    @abstractmethod
    def space(self, problem: P, target: Target) -> Space:
        """Each parameter's values, ordered so that neighbours behave alike. `validate` may refuse combinations."""

    @abstractmethod
    def default(self, problem: P, target: Target) -> Config:
        """A valid config that is good without measuring."""

    @abstractmethod
    def plan(self, problem: P, target: Target, config: Config) -> Plan:
        """`config` has passed `validate`."""

    def starts(self, problem: P, target: Target) -> Sequence[Config]:
        """Valid configs that a search should try first, most promising first."""
        return [self.default(problem, target)]

    def cost(self, problem: P, target: Target) -> float:
        """The default config's expected time relative to the direct algorithm's. The least gives the default."""
        return 1.0

    def is_exact(self, problem: P, config: Config) -> bool:
        """Whether sums of products of small integers come out exactly, as they do for a direct algorithm."""
        return True

    def layouts(self, problem: P, config: Config) -> Mapping[str, str]:
        """The tag chosen for each tensor in layout `any`, except weights that are packed."""
        return {}

    def conflict(self, problem: P, target: Target, config: Config) -> str | None:
        """Why values that are each in the space cannot go together, if so."""
        return None

    def validate(self, problem: P, target: Target, config: Config) -> None:
        """Raises InvalidConfig unless `plan` may be given this config, wherever it came from."""
        space, config = self.space(problem, target), self.completed(config)
        if config.keys() != space.keys():
            raise InvalidConfig(f"{self.id} takes the parameters {sorted(space)}, not {sorted(config)}")
        for name, value in config.items():
            if type(value) not in (int, str) or value not in space[name]:
                raise InvalidConfig(f"{self.id} takes {name} from {list(space[name])}, not {value!r}")
        if reason := self.conflict(problem, target, config):
            raise InvalidConfig(f"{self.id}: {reason}")

    def completed(self, config: Config) -> Config:
        """With the `added_parameters` that it lacks. `plan` and `packing` are given configs as they were stored."""
        return {**self.added_parameters, **config}

    def adapt(self, problem: P, target: Target, config: Config) -> Config:
        """The valid config closest to one that won on a similar problem. Raises InvalidConfig if there is none."""
        adapted = self._nearest_in_space(problem, target, config)
        self.validate(problem, target, adapted)
        return adapted

    def packing(self, problem: P, target: Target, config: Config) -> Hashable | None:
        """Names the order in which a valid config packs the weights. None promises nothing.

        Equal values promise that the same `weights` and `weights_*` pack to the very same bytes, whatever the batch,
        the rows, the threads or the rest of the config. So the plans of all those may share one packed copy.
        """
        return None

    def with_packing(self, problem: P, target: Target, config: Config, packing: Hashable) -> Config:
        """The valid config nearest to `config` that has this packing. Raises InvalidConfig if none has."""
        space, start = self.space(problem, target), self._nearest_in_space(problem, target, config)
        names = self.packing_parameters
        variants = [
            {**start, **dict(zip(names, values, strict=True))}
            for values in itertools.product(*(space[name] for name in names))
        ]
        variants.sort(key=lambda variant: sum(variant[name] != start[name] for name in names))
        for variant in variants if packing is not None else ():
            if not self.conflict(problem, target, variant) and self.packing(problem, target, variant) == packing:
                return variant
        raise InvalidConfig(f"{self.id} cannot pack this {problem.op}'s weights that way")

    def _nearest_in_space(self, problem: P, target: Target, config: Config) -> Config:
        """A model adapts configs at call time, so the default, which is dear, is found only if a value needs it."""
        config, default = self.completed(config), functools.cache(lambda: self.default(problem, target))

        def nearest(name: str, values: Sequence[Value]) -> Value:
            wanted = config.get(name)
            has_neighbours = isinstance(wanted, int) and any(isinstance(value, int) for value in values)
            return closest(values, config[name]) if wanted in values or has_neighbours else default()[name]

        return {name: nearest(name, values) for name, values in self.space(problem, target).items()}

    def choice(self, config: Config) -> Choice:
        return Choice(self.id, self.revision, dict(config))


def closest(values: Sequence[Value], wanted: Value, otherwise: Value | None = None) -> Value:
    """The value nearest to `wanted` by ratio, or `otherwise` for a name that is not among them."""
    if wanted in values:
        return values[values.index(wanted)]
    numbers = [value for value in values if isinstance(value, int)]
    if isinstance(wanted, int) and numbers:
        size = max(wanted, 0.5)
        return min(numbers, key=lambda value: max(max(value, 0.5) / size, size / max(value, 0.5)))
    return values[0] if otherwise is None else otherwise


def thread_counts(target: Target) -> tuple[int, ...]:
    """Powers of two, then all threads. A small problem is faster on fewer."""
    return (*(1 << power for power in range((target.threads - 1).bit_length())), target.threads)


def most_threads(target: Target, worthwhile: float) -> int:
    """The largest of `thread_counts` that is no more than `worthwhile`."""
    return max(count for count in thread_counts(target) if count == 1 or count <= worthwhile)
