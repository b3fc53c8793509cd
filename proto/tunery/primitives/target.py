"""What a timing is valid for, and what built the code that was timed."""

import hashlib
import re
from dataclasses import astuple, dataclass
from functools import cached_property

_FILLER = re.compile(r"\((r|tm)\)|\bprocessor\b|(cpu )?@ [0-9.]{1,8}ghz")


@dataclass(frozen=True)
class Hardware:
    """A class of interchangeable devices. It never holds a host name. Cache sizes are bytes; L1 and L2 per core."""

    device: str  # "cpu", "cuda" or "hip"
    model: str
    isa: str
    l1_bytes: int
    l2_bytes: int
    l3_bytes: int

    @cached_property
    def name(self) -> str:
        """A readable id that is safe in a queue name, a URL and a file name."""
        digest = hashlib.sha256(repr(astuple(self)).encode()).hexdigest()[:6]
        model = _FILLER.sub("", self.model.lower())[:48]
        return "-".join([*re.findall(r"[a-z0-9]+", f"{model} {self.isa[:16].lower()}"), digest])


@dataclass(frozen=True)
class Target:
    """`cold_weights` times a kernel with its weights out of the caches, as they are inside a model."""

    hardware: Hardware
    threads: int
    cold_weights: bool = False

    @property
    def name(self) -> str:
        return f"{self.hardware.name}.t{self.threads}" + (".cold" if self.cold_weights else "")


@dataclass(frozen=True)
class Toolchain:
    """`solver_set` identifies the ids and revisions of all solvers in a build."""

    compiler: str
    compiler_version: str
    solver_set: str
    tunery_version: str
