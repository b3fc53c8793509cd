"""Every solver of this build."""

import importlib.metadata
from collections.abc import Collection, Mapping
from typing import Any

from tunery.native import _core
from tunery.native.contraction.amx import Amx
from tunery.native.contraction.amx_gradient import AmxGradient
from tunery.native.contraction.amx_winograd import AmxWinograd
from tunery.native.contraction.compressed import Compressed
from tunery.native.contraction.depthwise import Depthwise
from tunery.native.contraction.depthwise_gradient import DepthwiseGradient
from tunery.native.contraction.direct import Direct
from tunery.native.contraction.direct_gradient import DirectGradient
from tunery.native.contraction.few_columns import FewColumns
from tunery.native.contraction.quantized_rows import AmxQuantizedRows, QuantizedRows
from tunery.native.contraction.winograd import Winograd, WinogradGradient
from tunery.native.gpu.depthwise import GpuDepthwise
from tunery.native.gpu.eltwise import GpuEltwise
from tunery.native.gpu.gemm import GpuGemm, GpuImplicitGemm
from tunery.native.gpu.hardware import triton_version
from tunery.native.gpu.norm import GpuBatchNorm, GpuLayerNorm
from tunery.native.gpu.pool import GpuPool
from tunery.native.gpu.softmax import GpuSoftmax
from tunery.native.solver import Solver
from tunery.native.solvers import (
    attention,
    binary,
    eltwise,
    group_norm,
    heads,
    norm,
    pointwise,
    pool,
    reduction,
    softmax,
)
from tunery.primitives import builds, checks
from tunery.primitives.builds import Build, SolverEntry
from tunery.primitives.errors import Error, InvalidConfig, Unsupported
from tunery.primitives.problem import Problem
from tunery.primitives.registry import PROBLEM_TYPES
from tunery.primitives.results import Answer, Choice
from tunery.primitives.target import Target, Toolchain
from tunery.primitives.wire import fields

_SOLVERS: dict[str, Solver[Any]] = {}


def register(*solvers: Solver[Any]) -> None:
    """Each takes the place of an earlier one with its id."""
    for solver in solvers:
        _check(solver)
        _SOLVERS[solver.id] = solver


def all_solvers() -> Mapping[str, Solver[Any]]:
    return _SOLVERS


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


def local_build(device: str = "cpu") -> Build:
    """For one kind of `Hardware.device`, so that a change to another's solvers or compiler makes nothing stale."""
    solvers = tuple(_entry(solver) for solver in _SOLVERS.values() if device in solver.device)
    compiler = (_core.COMPILER, _core.COMPILER_VERSION) if device == "cpu" else triton_version()
    return Build(Toolchain(*compiler, builds.solver_set_of(solvers), importlib.metadata.version("tunery")), solvers)


def toolchain(device: str = "cpu") -> Toolchain:
    return local_build(device).toolchain


def is_current(answer: Answer, build: Build) -> bool:
    """Whether tuning with this process's `build` would have nothing new to try."""
    problem, measured_with = answer.problem, answer.toolchain
    if measured_with is None or builds.compiler_of(measured_with) != builds.compiler_of(build.toolchain):
        return False
    ours = build.lineups.get(problem.op, {})
    if ours.get(answer.solver) != answer.revision:
        return False
    if measured_with.solver_set == build.toolchain.solver_set and not answer.restricted:
        return True
    theirs = answer.solvers or builds.implied_lineup(measured_with.solver_set, problem.op)
    unmet = {solver_id for solver_id, revision in ours.items() if theirs.get(solver_id) != revision}
    return not any(_applies(_SOLVERS[solver_id], problem, answer.target) for solver_id in unmet)


def _check(solver: Solver[Any]) -> None:
    name, solver_id = type(solver).__name__, getattr(solver, "id", None)
    if not isinstance(solver_id, str):
        raise Error(f"{name} needs an id, which is text")
    fields.name(f"the id of {name}", solver_id)
    checks.integer(f"the revision of {name}", solver.revision, 0, 2**31 - 1)
    kinds = getattr(solver, "problem_type", None)
    if not all(isinstance(kind, type) for kind in (kinds if isinstance(kinds, tuple) else [kinds])):
        raise Error(f"{name} needs a problem_type, which is a class such as tunery.Matmul or a tuple of them")


def _entry(solver: Solver[Any]) -> SolverEntry:
    ops = tuple(op for op, kind in PROBLEM_TYPES.items() if issubclass(kind, solver.problem_type))
    return SolverEntry(solver.id, solver.revision, ops)


def _applies(solver: Solver[Any], problem: Problem, target: Target) -> bool:
    suited = isinstance(problem, solver.problem_type) and target.hardware.device in solver.device
    return suited and solver.applies(problem, target)


# Solvers that multiply by weights.
register(Direct(), Depthwise(), DirectGradient(), Winograd(), WinogradGradient())
register(DepthwiseGradient(), FewColumns())
register(Amx(), AmxGradient(), AmxWinograd())
register(Compressed(), QuantizedRows(), AmxQuantizedRows())

# Solvers that stream memory.
register(eltwise.EltwiseSolver(), pointwise.EltwiseChainSolver())
register(pointwise.ReorderSolver(), pointwise.ConcatSolver(), pointwise.SplitSolver())
register(pool.PoolSolver(), softmax.SoftmaxRowsSolver(), softmax.SoftmaxColumnsSolver())
register(norm.LayerNormSolver(), norm.BatchNormSolver(), norm.LrnSolver())
register(binary.BinarySolver(), reduction.ReductionSolver(), group_norm.GroupNormSolver())

# Solvers for attention.
register(attention.AttentionPanelsSolver(), attention.AttentionRowsSolver())
register(heads.RotarySolver(), heads.AppendSolver())

# Solvers for GPUs.
register(GpuGemm(), GpuImplicitGemm(), GpuEltwise())
register(GpuDepthwise(), GpuPool(), GpuSoftmax(), GpuBatchNorm(), GpuLayerNorm())
