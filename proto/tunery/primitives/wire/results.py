"""Choices, trials and answers as messages."""

import functools
import math
from datetime import UTC, datetime
from typing import Any

from tunery.primitives.errors import InvalidConfig
from tunery.primitives.problem import Problem
from tunery.primitives.results import Answer, Choice, Trial, Value
from tunery.primitives.target import Target
from tunery.primitives.wire import fields
from tunery.primitives.wire.fields import InvalidMessage
from tunery.primitives.wire.problems import problem_from_proto, problem_to_proto
from tunery.primitives.wire.targets import (
    MAX_SOLVERS,
    target_from_proto,
    target_to_proto,
    toolchain_from_proto,
    toolchain_to_proto,
)
from tunery.proto import results_pb2

MAX_PARAMETERS = 64
MAX_SAMPLES = 10_000
MAX_LAYOUTS = 64

_LEAST_MICROSECONDS = 1e-6
_LAST_SECOND = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
_TIMES: tuple[Any, ...] = ("default_microseconds", "baseline_microseconds")
_AMOUNTS: tuple[Any, ...] = ("spread", "error", "peak_gflops", "scratch_bytes", "seconds")
_NAMES: tuple[Any, ...] = ("baseline", "worker")


def choice_to_proto(choice: Choice) -> results_pb2.Choice:
    config = {
        parameter: results_pb2.Value(name=value) if isinstance(value, str) else results_pb2.Value(number=value)
        for parameter, value in choice.config.items()
    }
    return results_pb2.Choice(solver=choice.solver, revision=choice.revision, config=config)


def choice_from_proto(message: results_pb2.Choice) -> Choice:
    _check_choice(message)
    return _choice(message)


def _choice(message: results_pb2.Choice) -> Choice:
    values = sorted(message.config.items())
    config: dict[str, Value] = {name: value.name if value.HasField("name") else value.number for name, value in values}
    return Choice(message.solver, message.revision, config)


def _check_choice(message: results_pb2.Choice) -> None:
    values = message.config
    if len(values) > MAX_PARAMETERS:
        raise InvalidConfig(f"a config has at most {MAX_PARAMETERS} parameters, not {len(values)}")
    parameters = tuple(values)
    _check_names(message.solver, parameters)
    fields.number("the revision", message.revision)
    for parameter in parameters:
        if not (value := values[parameter]).number:
            if value.WhichOneof("kind") is None:
                raise InvalidConfig(f"the parameter {parameter!r} has no value")
            fields.name(parameter, value.name, required=False)


@functools.lru_cache(maxsize=256)  # a server checks thousands of trials a second, of a few solvers
def _check_names(solver: str, parameters: tuple[str, ...]) -> None:
    fields.name("the solver", solver)
    for parameter in parameters:
        fields.name("a parameter", parameter)


def trial_to_proto(trial: Trial) -> results_pb2.Trial:
    return results_pb2.Trial(
        choice=choice_to_proto(trial.choice),
        status=fields.enum_number(results_pb2.TrialStatus, trial.status),
        samples=trial.samples,
        error=trial.error,
        detail=fields.one_line(trial.detail),
        finalist=trial.finalist,
        disturbed=trial.disturbed,
    )


def trial_from_proto(message: results_pb2.Trial) -> Trial:
    """Cleans the message too, in place."""
    clean_trial(message)
    status, choice = fields.enum_name(results_pb2.TrialStatus, message.status), _choice(message.choice)
    error = message.error if message.HasField("error") else None
    return Trial(choice, status, tuple(message.samples), error, message.detail, message.finalist, message.disturbed)


def clean_trial(message: results_pb2.Trial) -> None:
    """Checks it, puts its detail on one line, and makes an error of NaN, as a wrong kernel may have, infinite."""
    if not fields.enum_name(results_pb2.TrialStatus, message.status):
        raise InvalidMessage("a trial's status is missing")
    fields.number("the number of a trial's samples", len(message.samples), 0, MAX_SAMPLES)
    for sample in message.samples[:]:
        fields.number("a sample", sample)
    if math.isnan(message.error):
        message.error = math.inf
    fields.number("an error", message.error, 0, math.inf)
    _check_choice(message.choice)
    if message.detail:
        message.detail = fields.one_line(message.detail)


def answer_to_proto(answer: Answer) -> results_pb2.Winner:
    """What was measured. The problem, the target and the match travel beside it."""
    message = results_pb2.Winner(
        choice=choice_to_proto(answer.choice),
        layouts=answer.layouts,
        microseconds=answer.microseconds or 0.0,
        disturbed=answer.disturbed,
        solvers=answer.solvers,
        restricted=answer.restricted,
        toolchain=toolchain_to_proto(answer.toolchain) if answer.toolchain else None,
        **{name: getattr(answer, name) for name in _TIMES + _AMOUNTS + _NAMES},
    )
    if answer.measured_at:
        message.measured_at.FromDatetime(answer.measured_at)
    return message


def answer_from_proto(message: results_pb2.Winner, problem: Problem, target: Target, match: str = "exact") -> Answer:
    """A `nearest` answer keeps only the choice, since the rest was measured on something else."""
    choice = choice_from_proto(message.choice)
    measured = {} if match == "nearest" else _measured(message)
    return Answer(problem, target, match, choice.solver, choice.revision, choice.config, **measured)


def check_winner(message: results_pb2.Winner) -> None:
    _check_choice(message.choice)
    _measured(message)


def _measured(message: results_pb2.Winner) -> dict[str, Any]:
    fields.number("the number of layouts", len(message.layouts), 0, MAX_LAYOUTS)
    layouts = {fields.name("a tensor", name): fields.name("a layout", tag) for name, tag in message.layouts.items()}
    microseconds = fields.number("a winner's microseconds", message.microseconds, _LEAST_MICROSECONDS)
    measured: dict[str, Any] = {"layouts": layouts, "microseconds": microseconds, "disturbed": message.disturbed}
    measured["solvers"], measured["restricted"] = _lineup(message), message.restricted
    for name in filter(message.HasField, _TIMES + _AMOUNTS):
        measured[name] = fields.number(name, getattr(message, name), _LEAST_MICROSECONDS if name in _TIMES else 0)
    fields.number("incumbent_microseconds", message.incumbent_microseconds)
    fields.number("incumbent_spread", message.incumbent_spread)
    for name in filter(message.HasField, _NAMES):
        measured[name] = fields.name(name, getattr(message, name), required=False)
    if message.HasField("toolchain"):
        measured["toolchain"] = toolchain_from_proto(message.toolchain)
    if message.HasField("measured_at"):
        fields.number("measured_at", message.measured_at.seconds, 0, _LAST_SECOND)
        fields.number("the nanoseconds of measured_at", message.measured_at.nanos, 0, 999_999_999)
        measured["measured_at"] = message.measured_at.ToDatetime(UTC)
    return measured


def _lineup(message: results_pb2.Winner) -> dict[str, int]:
    revisions = message.solvers
    fields.number("the number of a winner's solvers", len(revisions), 0, MAX_SOLVERS)
    return {fields.name("a solver", solver): fields.number("a revision", revisions[solver]) for solver in revisions}


def answer_to_result(answer: Answer) -> results_pb2.Result:
    """A measured answer that stands alone, as bundles and `ImportResults` need it."""
    problem, target = problem_to_proto(answer.problem), target_to_proto(answer.target)
    return results_pb2.Result(problem=problem, target=target, winner=answer_to_proto(answer))


def answer_from_result(message: results_pb2.Result) -> Answer:
    if not message.winner.HasField("toolchain"):
        raise InvalidMessage("a result must name the toolchain that it was measured with")
    problem, target = problem_from_proto(message.problem), target_from_proto(message.target)
    return answer_from_proto(message.winner, problem, target, "stale" if message.stale else "exact")
