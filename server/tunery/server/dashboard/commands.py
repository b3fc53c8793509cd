"""The commands that pages offer. Each aims at one target exactly, from whichever shell it is pasted into."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tunery.primitives.problem import Problem
from tunery.primitives.target import Target
from tunery.server.dashboard.descriptors import keys_spelled
from tunery.server.listening import UNIX, Address
from tunery.server.requests import is_tunable
from tunery.server.settings import Settings

_EMBEDDED_FILE = "tunery.db"
_EVERY_INTERFACE = ("0.0.0.0", "::")
_UNKNOWN_SERVER = '"${TUNERY_SERVER:?}"'  # the shell refuses the line until the variable is set


@dataclass(frozen=True)
class Store:
    """How a command reaches the store that the pages show: through a server, or as the embedded store in `home`."""

    server: str | None = None
    tls: bool = False
    home: Path | None = None

    @classmethod
    def of(cls, settings: Settings, address: str) -> Self:
        if settings.listen:
            return cls(address, tls=bool(settings.tls_cert))
        file = Path(str(settings.db).removeprefix("sqlite:///"))
        is_embedded = file.name == _EMBEDDED_FILE and file.is_file()
        return cls(home=file.absolute().parent if is_embedded else None)

    def seen_from(self, host: str) -> "Store":
        """A server on every interface has the name by which the browser reached it."""
        if not self.server or self.server.startswith(UNIX):
            return self
        address = Address.parse(self.server)
        return Store(str(Address(host, address.port)), self.tls) if address.host in _EVERY_INTERFACE else self

    def tune(self, problems: Sequence[Problem], target: Target, name: str, *options: str) -> str:
        words = [*self._aimed("tune", target), *["--cold-weights"] * target.cold_weights, f"--name {name}", *options]
        return " \\\n  ".join([" ".join(words), *(shlex.quote(str(problem)) for problem in problems)])

    def retune(self, target: Target) -> str:
        return " ".join(self._aimed("retune --stale", target))

    def worker(self, target: Target) -> str | None:
        """For a machine of the target's class. None for an embedded store, whose commands start their own."""
        return None if self.home else " ".join(_on_this_machine(f"worker {self._server()}", target))

    def _aimed(self, command: str, target: Target) -> list[str]:
        if self.home:
            return [f"TUNERY_HOME={shlex.quote(str(self.home))}", *_on_this_machine(command, target)]
        return ["tunery", command, self._server(), f"--hardware {target.hardware.name}", f"--threads {target.threads}"]

    def _server(self) -> str:
        return f"--server {shlex.quote('grpcs://' * self.tls + self.server) if self.server else _UNKNOWN_SERVER}"


def can_be_given(problem: Problem) -> bool:
    """Whether `tunery tune` would take its descriptor for this very problem, on any worker."""
    return is_tunable(problem) and keys_spelled(str(problem)) == [problem.key]


def _on_this_machine(command: str, target: Target) -> list[str]:
    if target.hardware.device != "cpu":
        return ["tunery", command, "--device cuda:0"]
    # A class may be a newer processor that is held to an older instruction set.
    return [f"TUNERY_MAX_ISA={shlex.quote(target.hardware.isa)}", "tunery", command, f"--threads {target.threads}"]
