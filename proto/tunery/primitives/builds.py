"""Which build's timings stand for which other's.

A winner is current while the compiler is the same and it has met every solver that applies to its problem, each at
today's revision. Only a process that has the solvers can tell what applies (`registry.is_current`). A server goes by
the op: the solvers that take an op are its *lineup*, and with the compiler they make its *edition*.
"""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tunery.primitives.target import Toolchain

Lineup = Mapping[str, int]  # revisions by the solver's id
USERS_SOLVER_SET = "user"  # in the toolchain of a user's own kernel, whose source is part of its key instead


class SolverEntry(NamedTuple):
    """What can be known of a solver without its code. It may apply to only some problems of its `ops`."""

    id: str
    revision: int
    ops: tuple[str, ...]


@dataclass(frozen=True)
class Build:
    """One that lists no solvers, like those of tunery 0.1.0, has only its own winners as current ones."""

    toolchain: Toolchain
    solvers: tuple[SolverEntry, ...] = ()

    @cached_property
    def name(self) -> str:
        return build_of(self.toolchain)

    @cached_property
    def lineups(self) -> Mapping[str, Lineup]:
        return _lineups(self.solvers)

    @cached_property
    def editions(self) -> Mapping[str, str]:
        return {op: edition_of(self.toolchain, op, lineup) for op, lineup in self.lineups.items()}

    def accepts(self, build_name: str, edition: str) -> bool:
        """Whether a result of that build and edition is sure to be current."""
        return build_name == self.name or edition in self.editions.values()


def compiler_of(toolchain: Toolchain) -> str:
    """The family and the major version."""
    return f"{toolchain.compiler} {toolchain.compiler_version.partition('.')[0]}"


def build_of(toolchain: Toolchain) -> str:
    """What toolchains share if all of their timings stand for each other."""
    return f"{toolchain.solver_set} {compiler_of(toolchain)}"


def edition_of(toolchain: Toolchain, op: str, lineup: Lineup) -> str:
    """Empty for an unknown lineup. Editions are stored, so a change here needs a migration."""
    return _digest(f"{compiler_of(toolchain)} {op} {_spelled(lineup.items())}", 16) if lineup else ""


def solver_set_of(solvers: Iterable[SolverEntry]) -> str:
    return _digest(_spelled((solver.id, solver.revision) for solver in solvers), 12)


def implied_lineup(solver_set: str, op: str) -> Lineup:
    """For a winner that lists no solvers. It is known only for tunery 0.1.0 without plug-ins."""
    return _FIRST_LINEUPS.get(solver_set, {}).get(op, {})


def _lineups(solvers: Iterable[SolverEntry]) -> Mapping[str, Lineup]:
    lineups: dict[str, dict[str, int]] = {}
    for solver in solvers:
        for op in solver.ops:
            lineups.setdefault(op, {})[solver.id] = solver.revision
    return lineups


def _spelled(revisions: Iterable[tuple[str, int]]) -> str:
    return " ".join(sorted(f"{solver}@{revision}" for solver, revision in revisions))


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


# The solvers of tunery 0.1.0, which stored only a digest of them. This never changes.
_CONTRACTIONS = ("conv", "deconv", "matmul", "ip")
FIRST_CPU_SOLVERS = (
    SolverEntry("direct", 1, _CONTRACTIONS),
    SolverEntry("depthwise", 1, _CONTRACTIONS),
    SolverEntry("direct_gradient", 1, _CONTRACTIONS),
    SolverEntry("winograd", 1, _CONTRACTIONS),
    SolverEntry("winograd_gradient", 1, _CONTRACTIONS),
    SolverEntry("eltwise", 1, ("eltwise",)),
    SolverEntry("eltwise_chain", 1, ("eltwise",)),
    SolverEntry("reorder", 1, ("reorder",)),
    SolverEntry("concat", 1, ("concat",)),
    SolverEntry("split", 1, ("split",)),
    SolverEntry("pool", 1, ("pool",)),
    SolverEntry("softmax_rows", 1, ("softmax",)),
    SolverEntry("softmax_columns", 1, ("softmax",)),
    SolverEntry("layer_norm", 1, ("lnorm",)),
    SolverEntry("batch_norm", 1, ("bnorm",)),
    SolverEntry("lrn", 1, ("lrn",)),
)
_FIRST_GPU_SOLVERS = (
    SolverEntry("gpu_gemm", 1, ("matmul", "ip")),
    SolverEntry("gpu_implicit_gemm", 1, ("conv", "deconv")),
    SolverEntry("gpu_eltwise", 1, ("eltwise",)),
)
_FIRST_LINEUPS = {solver_set_of(solvers): _lineups(solvers) for solvers in (FIRST_CPU_SOLVERS, _FIRST_GPU_SOLVERS)}
