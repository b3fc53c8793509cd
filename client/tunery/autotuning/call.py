"""One call of a user's kernel, as tuning sees it whichever decorator it came through."""

import contextlib
import itertools
import sys
import traceback
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from tunery.autotuning.spaces import UserSpace
from tunery.client.client import Client
from tunery.client.errors import ServiceWarning
from tunery.client.requests import checked_seconds
from tunery.primitives.errors import Error
from tunery.primitives.results import Config
from tunery.primitives.target import Target
from tunery.primitives.user_kernel import UserKernel

Launch = Callable[[], object]

RETURNED = "return"
_ON_MISS = ("wait", "nearest")
_LIBRARIES = ("tunery.", "triton.", "torch.")


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Under `torch.compile`, Dynamo would otherwise trace the whole of tuning."""
    return sys.modules["torch"].compiler.disable(function) if "torch._dynamo" in sys.modules else function


class BuildFailed(Error):
    trial_status = "failed_to_compile"


@dataclass(frozen=True, kw_only=True)
class Options:
    """What both decorators take."""

    reference: Callable[..., object] | None = None
    compare: Collection[str] | None = None
    tolerance: float | None = None
    seconds: float = 1
    timeout: float = 30
    on_miss: str = "wait"
    client: Client | None = None

    def __post_init__(self) -> None:
        checked_seconds("seconds", self.seconds)
        checked_seconds("timeout", self.timeout)
        if self.on_miss not in _ON_MISS:
            raise Error(f"on_miss must be 'wait' or 'nearest', not {self.on_miss!r}")
        if self.reference is not None and not callable(self.reference):
            raise Error(f"reference must be a function, not {self.reference!r}")
        if self.tolerance is not None and not (isinstance(self.tolerance, int | float) and 0 <= self.tolerance < 1):
            raise Error(f"tolerance must be a number from 0 to below 1, not {self.tolerance!r}")
        if self.client is not None and not isinstance(self.client, Client):
            raise Error(f"client must be a tunery.Client, not {self.client!r}")
        if isinstance(self.compare, str):
            object.__setattr__(self, "compare", [self.compare])

    def check_names(self, arguments: Collection[str]) -> None:
        if self.compare is not None and (not self.compare or set(self.compare) - set(arguments)):
            raise Error(f"compare must name one or more of {', '.join(arguments)}, not {self.compare!r}")

    @property
    def of_the_check(self) -> tuple[object, ...]:
        """A winner stands only for the check that it passed."""
        return self.reference, tuple(sorted(self.compare or ())), self.tolerance


@dataclass(frozen=True, kw_only=True)
class Call:
    problem: UserKernel
    space: UserSpace
    options: Options
    device: str  # as `Client` names it
    compiler: tuple[str, str]  # its family and version
    arguments: Mapping[str, Any]
    prepare: Callable[[Config], Launch]  # may compile, and raise BuildFailed
    reference: Launch | None
    # The user's, around each trial run of a config, or with None of the reference.
    hooks: Callable[[Config | None], contextlib.AbstractContextManager[object]] | None = None
    reset: Launch | None = None  # the user's, after the last trial
    benchmark: Callable[[Launch], float] | None = None  # the user's way to get a launch's microseconds

    def __str__(self) -> str:
        return " ".join([self.problem.name, *self.problem.arguments])

    def warn(self, *messages: str) -> None:
        """At the user's own line."""
        modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
        level = 1 + len(list(itertools.takewhile(lambda name: name.startswith(_LIBRARIES), modules)))
        for message in messages:
            warnings.warn(f"{self}: {message}", ServiceWarning, stacklevel=level)

    def accepts(self, config: Config, target: Target) -> bool:
        try:
            self.space.validate(self.problem, target, config)
        except Error:
            return False
        return True
