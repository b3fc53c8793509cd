"""Picks the answer that this build can run from what a server, a cache or a bundle offers."""

from collections.abc import Iterable
from dataclasses import replace

from tunery.native.registry import default_choice, find_solver, is_current
from tunery.primitives import wire
from tunery.primitives.builds import Build
from tunery.primitives.errors import Error, InvalidConfig, Unsupported
from tunery.primitives.problem import Problem
from tunery.primitives.results import Answer, Choice
from tunery.primitives.target import Target
from tunery.proto import tuning_pb2


def choose(problem: Problem, target: Target, build: Build, offers: Iterable[tuning_pb2.Candidate]) -> Answer:
    """The first candidate that is exact, else the first that a local solver accepts, else the default."""
    if not problem.has_solvers:
        return _stored(problem, target, offers)
    first = None
    for candidate in offers:
        if first and candidate.match == tuning_pb2.MATCH_NEAREST:
            break
        try:
            answer = _accept(problem, target, build, candidate)
        except Error:
            continue
        if answer.match == "exact":
            return answer
        first = first or answer
    return first or _unmeasured(problem, target, "default", default_choice(problem, target))


def _stored(problem: Problem, target: Target, offers: Iterable[tuning_pb2.Candidate]) -> Answer:
    """Without the kernel's code there is no default, and no telling whether a neighbour's config suits it."""
    for candidate in offers:
        if candidate.match != tuning_pb2.MATCH_NEAREST:
            return wire.answer_from_proto(candidate.winner, problem, target)
    raise Unsupported(f"no winner is stored for {problem} on {target.name}; calling the kernel tunes it")


def _accept(problem: Problem, target: Target, build: Build, candidate: tuning_pb2.Candidate) -> Answer:
    choice = wire.choice_from_proto(candidate.winner.choice)
    solver = find_solver(choice.solver, problem, target)
    if candidate.match in (tuning_pb2.MATCH_EXACT, tuning_pb2.MATCH_STALE):
        try:
            solver.validate(problem, target, choice.config)
        except InvalidConfig:
            pass  # the solver has changed since, but the old winner is still a good guide
        else:
            answer = wire.answer_from_proto(candidate.winner, problem, target)
            match = "exact" if is_current(answer, build) else "stale"
            return replace(answer, match=match, layouts=dict(solver.layouts(problem, choice.config)))
    return _unmeasured(problem, target, "nearest", solver.choice(solver.adapt(problem, target, choice.config)))


def _unmeasured(problem: Problem, target: Target, match: str, choice: Choice) -> Answer:
    layouts = dict(find_solver(choice.solver, problem, target).layouts(problem, choice.config))
    return Answer(problem, target, match, choice.solver, choice.revision, choice.config, layouts)
