"""Packed weights belong to the tensor and its packing. All shapes, graphs, threads and forked workers share them."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tunery.native.solver import Solver
from tunery.primitives.errors import InvalidConfig
from tunery.primitives.problem import Problem
from tunery.primitives.results import Choice, Config
from tunery.primitives.target import Hardware, Target


@dataclass(frozen=True)
class Packing:
    """An order of the weights in memory. Where the solver's `layout` promises nothing, it serves only one plan."""

    hardware: Hardware
    solver: str
    layout: Hashable
    only_for: tuple[Problem, Choice] | None = None

    @cached_property
    def _hash(self) -> int:
        return hash((self.hardware, self.solver, self.layout, self.only_for))

    def __hash__(self) -> int:
        return self._hash


def on_packing(
    solver: Solver[Any], problem: Problem, target: Target, config: Config, packings: Sequence[Packing]
) -> tuple[Config, Packing]:
    """The nearest config that runs on one of these packings, or else the config itself with a packing of its own."""
    layout = solver.packing(problem, target, config)
    own = Packing(target.hardware, solver.id, layout, (problem, solver.choice(config)) if layout is None else None)
    if own not in packings:
        for other in packings:
            if (other.hardware, other.solver, other.only_for) == (own.hardware, own.solver, None):
                with contextlib.suppress(InvalidConfig):
                    return solver.with_packing(problem, target, config, other.layout), other
    return config, own


@dataclass(eq=False)
class Copy:
    """It lives as long as a model holds it."""

    packing: Packing
    packed: Any
    tuned: bool  # a measurement chose the packing
    image: tuple[int, ...]  # the spatial sizes that it was chosen for
    of: "SharedWeights"


@dataclass(eq=False)
class SharedWeights:
    """The packed copies of one tensor, in one state."""

    _copies: "weakref.WeakValueDictionary[Packing, Copy]" = field(default_factory=weakref.WeakValueDictionary)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def worth_joining(self, tuned: bool, image: tuple[int, ...]) -> list[Packing]:
        """Sharing saves memory, but must not undo tuning, nor tie an image to the algorithm that suits another size."""
        with self._lock:
            return [copy.packing for copy in self._copies.values() if copy.image == image and copy.tuned >= tuned]

    def copy(self, packing: Packing, tuned: bool, image: tuple[int, ...], pack: Callable[[], Any]) -> Copy:
        with self._lock:
            copy = self._copies.get(packing) or Copy(packing, pack(), tuned, image, self)
            copy.tuned |= tuned
            self._copies[packing] = copy
            return copy


_SHARED: "weakref.WeakValueDictionary[Hashable, SharedWeights]" = weakref.WeakValueDictionary()
_LOCK = threading.Lock()


def shared_weights(identity: Hashable) -> SharedWeights:
    """Equal identities promise equal elements."""
    with _LOCK:
        return _SHARED.setdefault(identity, SharedWeights())


def packed_bytes() -> int:
    """Of all the copies that this process holds."""
    with _LOCK:
        return sum(copy.packed.nbytes for weights in _SHARED.values() for copy in list(weights._copies.values()))
