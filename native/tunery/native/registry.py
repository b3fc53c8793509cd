"""Every solver of this build."""

import hashlib
import importlib.metadata
from collections.abc import Collection
from typing import Any

from tunery.native import _core
from tunery.native.contraction.depthwise import Depthwise
from tunery.native.contraction.direct import Direct
from tunery.native.contraction.direct_gradient import DirectGradient
from tunery.native.contraction.winograd import Winograd, WinogradGradient
from tunery.native.gpu.eltwise import GpuEltwise
from tunery.native.gpu.gemm import GpuGemm, GpuImplicitGemm
from tunery.native.gpu.hardware import triton_version
from tunery.native.solver import Solver
from tunery.native.solvers import eltwise, norm, pointwise, pool, softmax
from tunery.primitives.errors import InvalidConfig, Unsupported
from tunery.primitives.problem import Problem
from tunery.primitives.results import Choice
from tunery.primitives.target import Target, Toolchain

_SOLVERS: dict[str, Solver[Any]] = {}


def register(*solvers: Solver[Any]) -> None:
    _SOLVERS.update((solver.id, solver) for solver in solvers)


def solvers_for(problem: Problem, target: Target, only: Collection[str] = ()) -> list[Solver[Any]]:
    """The solvers that apply, the one expected to be fastest first. `only` names those to choose from."""
    named = (solver for solver in _SOLVERS.values() if not only or solver.id in only)
    applicable = [solver for solver in named if _applies(solver, problem, target)]
    return sorted(applicable, key=lambda solver: solver.cost(problem, target))


def default_choice(problem: Problem, target: Target, only: Collection[str] = ()) -> Choice:
    solvers = solvers_for(problem, target, only)
    if solvers:
        return solvers[0].choice(solvers[0].default(problem, target))
    if only and (others := solvers_for(problem, target)):
        raise Unsupported(
            f"no solver named {' or '.join(only)} runs this {problem.op} on {target.hardware.name}; "
            f"those that do: {', '.join(solver.id for solver in others)}"
        )
    raise Unsupported(f"no solver runs this {problem.op} on {target.hardware.name}")


def find_solver(solver_id: str, problem: Problem, target: Target) -> Solver[Any]:
    """Raises InvalidConfig unless this build has that solver and it applies."""
    solver = _SOLVERS.get(solver_id)
    if solver is None or not _applies(solver, problem, target):
        raise InvalidConfig(f"the solver {solver_id!r} does not run this {problem.op} on {target.hardware.name}")
    return solver


def toolchain(device: str = "cpu") -> Toolchain:
    """For one kind of `Hardware.device`, so that a change to another's solvers or compiler makes nothing stale."""
    revisions = " ".join(sorted(f"{each.id}@{each.revision}" for each in _SOLVERS.values() if device in each.device))
    solver_set = hashlib.sha256(revisions.encode()).hexdigest()[:12]
    compiler = (_core.COMPILER, _core.COMPILER_VERSION) if device == "cpu" else triton_version()
    return Toolchain(*compiler, solver_set, importlib.metadata.version("tunery"))


def _applies(solver: Solver[Any], problem: Problem, target: Target) -> bool:
    suited = isinstance(problem, solver.problem_type) and target.hardware.device in solver.device
    return suited and solver.applies(problem, target)


# Solvers that multiply by weights.
register(Direct(), Depthwise(), DirectGradient(), Winograd(), WinogradGradient())

# Solvers that stream memory.
register(eltwise.EltwiseSolver(), pointwise.EltwiseChainSolver())
register(pointwise.ReorderSolver(), pointwise.ConcatSolver(), pointwise.SplitSolver())
register(pool.PoolSolver(), softmax.SoftmaxRowsSolver(), softmax.SoftmaxColumnsSolver())
register(norm.LayerNormSolver(), norm.BatchNormSolver(), norm.LrnSolver())

# Solvers for GPUs.
register(GpuGemm(), GpuImplicitGemm(), GpuEltwise())
