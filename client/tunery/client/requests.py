"""Checks a caller's arguments and makes requests of them."""

import numbers
import uuid
from collections.abc import Iterable, Sequence

from tunery.client.budgets import MAX_SECONDS, budgets
from tunery.primitives import wire
from tunery.primitives.builds import Build
from tunery.primitives.errors import Error, InvalidProblem
from tunery.primitives.problem import Problem
from tunery.primitives.target import Target
from tunery.primitives.wire.fields import MAX_NAME, one_line
from tunery.primitives.workload import Workload
from tunery.proto import tuning_pb2

ALL_HARDWARE = "all"

Problems = Problem | Iterable[Problem]
HardwareNames = str | Sequence[str] | None


def listed(problems: Problems) -> Sequence[Problem]:
    if isinstance(problems, Workload):
        return problems
    given = list(problems) if isinstance(problems, Iterable) and not isinstance(problems, str) else [problems]
    return [checked_problem(problem) for problem in given]


def checked_problem(problem: object) -> Problem:
    if not isinstance(problem, Problem):
        hint = "; take one of its problems" if isinstance(problem, Workload) else "; tunery.parse makes them from text"
        raise InvalidProblem(f"expected a problem, not a {type(problem).__name__}{hint}")
    return problem


def checked_seconds(name: str, seconds: object) -> float:
    if isinstance(seconds, bool) or not isinstance(seconds, numbers.Real) or not 0 < float(seconds) <= MAX_SECONDS:
        raise Error(f"{name} must be a number above 0 and at most {MAX_SECONDS}, not {seconds!r}")
    return float(seconds)


def hardware_names(hardware: HardwareNames) -> list[str]:
    """Empty for every class."""
    names = [hardware] if isinstance(hardware, str) else list(hardware or ())
    return [] if ALL_HARDWARE in names else names


def solver_names(solvers: str | Iterable[str] | None) -> list[str]:
    """Empty for all of them."""
    if solvers is None:
        return []
    names = list(solvers) if isinstance(solvers, Iterable) and not isinstance(solvers, str) else [solvers]
    if not names or not all(isinstance(name, str) and name.isprintable() for name in names):
        raise Error(f"solvers must be one or more ids such as 'direct', or None for all, not {solvers!r}")
    return names


def priority(background: bool) -> tuning_pb2.Priority.ValueType:
    return tuning_pb2.PRIORITY_BACKGROUND if background else tuning_pb2.PRIORITY_INTERACTIVE


def tune_request(problems: Sequence[Problem], seconds: float, build: Build, name: str) -> tuning_pb2.TuneRequest:
    """All but where to tune, and how urgently."""
    seconds = checked_seconds("seconds", seconds)
    workload = problems if isinstance(problems, Workload) else Workload({})
    if not problems:
        skipped = f": {workload.skipped[0].reason}" if workload.skipped else ""
        raise InvalidProblem(f"there is nothing to tune{skipped}")
    items = [
        tuning_pb2.TuneRequest.Item(
            problem=wire.problem_to_proto(problem),
            seconds=budget,
            name=one_line(workload.names.get(problem, ""), MAX_NAME),
            count=min(workload.counts.get(problem, 1), 2**62),
        )
        for problem, budget in zip(problems, budgets(problems, seconds), strict=True)
    ]
    return tuning_pb2.TuneRequest(
        items=items,
        toolchain=wire.build_to_proto(build),
        seconds=seconds,
        name=one_line(name, MAX_NAME),
        request_id=uuid.uuid4().hex,
    )


def aim(request: tuning_pb2.TuneRequest, target: Target, hardware: HardwareNames, threads: int | None) -> None:
    """Directs a request at the caller's own target, or at the named classes."""
    if not hardware:
        request.targets.append(wire.target_to_proto(target))
        return
    names = hardware_names(hardware)
    classes = tuning_pb2.TuneRequest.Classes(
        names=names, all=not names, threads=threads or 0, cold_weights=target.cold_weights
    )
    request.classes.CopyFrom(classes)
