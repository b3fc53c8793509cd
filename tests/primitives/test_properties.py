"""What holds for every problem."""

import dataclasses
import pickle

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.strategies import problems
from tunery.primitives.attributes import Activation, Binary, Quantization, Sum
from tunery.primitives.errors import InvalidProblem
from tunery.primitives.registry import PROBLEM_TYPES
from tunery.readers import parse


@pytest.mark.parametrize("op", PROBLEM_TYPES)
@settings(max_examples=60)
@given(data=st.data())
def test_every_way_of_rebuilding_a_problem_gives_an_equal_one(op, data):
    problem = data.draw(problems(op, extreme=True))
    workload = parse(str(problem))
    assert "\n" not in str(problem)
    assert not workload.skipped
    assert not workload.assumed
    for rebuilt in (*workload, dataclasses.replace(problem), pickle.loads(pickle.dumps(problem))):
        assert rebuilt == problem
        assert hash(rebuilt) == hash(problem)
        assert (rebuilt.key, rebuilt.inputs, rebuilt.outputs) == (problem.key, problem.inputs, problem.outputs)


@settings(max_examples=25)
@given(st.lists(problems(), min_size=2, max_size=5, unique=True))
def test_lines_of_spelled_problems_do_not_affect_each_other(found):
    assert list(parse("\n".join(map(str, found)))) == found


@settings(max_examples=25)
@given(st.lists(problems(), min_size=2, max_size=5))
def test_keys_differ_exactly_where_more_than_values_differ(found):
    assert len({problem.key for problem in found}) == len({problem.without_values() for problem in found})


WRONG = [
    *(None, True, -1, 0, 1.5, float("nan"), 10**400, "", "x", b"abx", (), (0,), ("a",), [[1]], {}, object()),
    *(Sum(), (Sum,), (Binary("add", mask="x"),), (Binary("add", layout=None),)),
    *((Quantization([]),), (Quantization("src", groups=3),), (Quantization("dst", value="1"),)),
]


@pytest.mark.parametrize("op", PROBLEM_TYPES)
@settings(max_examples=2, phases=[Phase.generate])
@given(data=st.data())
def test_a_wrong_field_is_refused_in_one_line(op, data):
    problem = data.draw(problems(op))
    for field in dataclasses.fields(problem):
        for value in WRONG:
            try:
                accepted = dataclasses.replace(problem, **{field.name: value})
            except InvalidProblem as error:
                assert "\n" not in str(error)
            else:
                assert parse(str(accepted))[0] == accepted


@pytest.mark.parametrize("post_op", [Sum(), Activation("linear"), Binary("add")])
def test_a_wrong_field_of_a_post_op_is_refused(post_op):
    for field in dataclasses.fields(post_op)[:2]:
        for value in (None, "x", float("inf"), 10**400, [1]):
            with pytest.raises(InvalidProblem):
                dataclasses.replace(post_op, **{field.name: value})
