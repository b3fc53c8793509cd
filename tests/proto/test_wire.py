import contextlib
import dataclasses
import math
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings

from tests.proto.malformed import damaged
from tests.proto.samples import PROBLEMS, TARGET, TOOLCHAIN
from tunery.primitives import wire
from tunery.primitives.attributes import Activation, Binary, Quantization, Sum
from tunery.primitives.conv import Conv
from tunery.primitives.errors import Error, InvalidProblem, Unsupported
from tunery.primitives.registry import PROBLEM_TYPES
from tunery.primitives.results import TRIAL_STATUSES, Answer, Choice, Trial
from tunery.proto import problems_pb2

CHOICE = Choice("gemm", 2, {"rows": 0, "order": "mn", "pad": -1})
ANSWER = Answer(
    PROBLEMS[0],
    dataclasses.replace(TARGET, cold_weights=True),
    "exact",
    CHOICE.solver,
    CHOICE.revision,
    CHOICE.config,
    layouts={"src": "acdb"},
    microseconds=1.5,
    spread=0.0,
    error=1e-7,
    default_microseconds=2.0,
    baseline="torch",
    baseline_microseconds=3.0,
    peak_gflops=100.0,
    scratch_bytes=0,
    disturbed=True,
    seconds=3.0,
    toolchain=TOOLCHAIN,
    worker="one",
    measured_at=datetime(2026, 1, 2, 3, 4, 5, 6, tzinfo=UTC),
)


def field_names(descriptor):
    nested = [field.message_type for field in descriptor.fields if field.name in ("contraction", "window")]
    return {field.name for message in [descriptor, *nested] for field in message.fields} - {"contraction", "window"}


@pytest.mark.parametrize("kind", [*PROBLEM_TYPES.values(), Sum, Activation, Binary, Quantization])
def test_each_field_of_a_class_is_in_its_message(kind):
    message = getattr(problems_pb2, kind.__name__.replace("Deconv", "Conv"))
    assert field_names(message.DESCRIPTOR) == {field.name for field in dataclasses.fields(kind)}


def test_the_samples_cover_every_op():
    assert {problem.op for problem in PROBLEMS} == set(PROBLEM_TYPES)


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.op)
def test_a_problem_comes_back_equal(problem):
    back = wire.problem_from_proto(problems_pb2.Problem.FromString(wire.problem_to_proto(problem).SerializeToString()))
    assert (back, back.key) == (problem, problem.key)


def test_fields_that_are_left_out_take_their_defaults():
    conv = {"batch": 1, "in_channels": 2, "out_channels": 3, "window": {"input": [5], "kernel": [3]}}
    expected = Conv(batch=1, in_channels=2, out_channels=3, input=(5,), kernel=3)
    assert wire.problem_from_proto(problems_pb2.Problem(conv=conv)) == expected


def test_a_missing_field_is_named():
    with pytest.raises(InvalidProblem, match="Matmul needs weights_shape"):
        wire.problem_from_proto(problems_pb2.Problem(matmul={"src_shape": [2, 2]}))


def test_a_field_from_a_later_version_is_refused():
    message = wire.problem_to_proto(PROBLEMS[0])
    message.conv.contraction.MergeFromString(b"\xf8\x07\x01")
    with pytest.raises(Unsupported, match="does not know"):
        wire.problem_from_proto(message)


@pytest.mark.parametrize("status", TRIAL_STATUSES)
def test_a_trial_comes_back_equal(status):
    trial = Trial(CHOICE, status, (1.0, 2.5), 0.0, "why", finalist=True, disturbed=True)
    assert wire.trial_from_proto(wire.trial_to_proto(trial)) == trial


def test_a_failed_trial_may_hold_any_text_and_any_error():
    trial = wire.trial_from_proto(wire.trial_to_proto(Trial(CHOICE, "wrong", error=math.nan, detail="a\0\udc80\nb")))
    assert (trial.error, trial.detail) == (math.inf, "a   b")


def test_an_answer_comes_back_equal():
    assert all(getattr(ANSWER, field.name) is not None for field in dataclasses.fields(Answer))
    assert wire.answer_from_result(wire.answer_to_result(ANSWER)) == ANSWER


def test_a_nearest_answer_has_no_time():
    answer = wire.answer_from_proto(wire.answer_to_proto(ANSWER), PROBLEMS[1], TARGET, "nearest")
    assert (answer.choice, answer.microseconds, answer.layouts) == (CHOICE, None, {})


def test_a_build_ignores_minor_versions():
    def build(**changes):
        return wire.build_of(dataclasses.replace(TOOLCHAIN, **changes))

    assert build(compiler_version="12.9.1", tunery_version="7") == build()
    assert len({build(), build(compiler_version="13.2.0"), build(compiler="clang"), build(solver_set="x")}) == 4


@settings(max_examples=600)
@given(damaged([wire.problem_to_proto(problem) for problem in PROBLEMS]))
def test_a_damaged_problem_is_refused_or_survives_the_wire(message):
    try:
        problem = wire.problem_from_proto(message)
    except Error as error:
        assert "\n" not in str(error)
    else:
        assert wire.problem_from_proto(wire.problem_to_proto(problem)) == problem


@settings(max_examples=200)
@given(damaged([wire.answer_to_result(ANSWER)]))
def test_a_damaged_result_is_refused_or_survives_the_wire(message):
    with contextlib.suppress(Error):
        answer = dataclasses.replace(wire.answer_from_result(message), match="exact")
        assert wire.answer_from_result(wire.answer_to_result(answer)) == answer
