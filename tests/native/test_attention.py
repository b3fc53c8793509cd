from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from tests.native.harness import assert_right, sample_choices
from tests.native.streaming import BUILDS, assert_right_everywhere, isa_name
from tests.strategies import problems
from tunery import Attention
from tunery.native import machine
from tunery.native.kernel import build_kernel
from tunery.native.registry import default_choice, find_solver
from tunery.workers.reference import evaluate

LEAST = np.finfo(np.float32).min
SMALL = Attention(batch=2, heads=4, kv_heads=2, queries=5, keys=150, width=16)
builds = pytest.mark.parametrize("target", BUILDS, ids=isa_name)


def operands(problem):
    random = np.random.default_rng(0)
    return {name: random.standard_normal(spec.shape).astype(spec.dtype) for name, spec in problem.inputs.items()}


def results(problem, target, arrays):
    for choice in sample_choices(problem, target, count=2):
        yield build_kernel(problem, target, choice)(**arrays)


@settings(max_examples=40)
@given(problems("attention"))
def test_any_problem(problem):
    assert_right_everywhere(problem)


@pytest.mark.parametrize(
    "problem",
    [
        Attention(heads=1, queries=600, width=16, causal=True),
        Attention(batch=2, heads=2, queries=150, width=8, mask_shape=(2, 1, 150, 150)),
        Attention(batch=2, heads=4, kv_heads=2, queries=70, width=8, mask_shape=(1, 4, 70, 70), mask_type="u8"),
        Attention(heads=20, kv_heads=10, queries=1, keys=700, width=16, key_layout="cabd", value_layout="cabd"),
    ],
    ids=str,
)
def test_several_passes_shared_masks_and_bundles(problem):
    assert_right_everywhere(problem)


@pytest.mark.parametrize("queries", [1, 200])
def test_two_key_heads_can_busy_most_of_a_large_machine(queries):
    problem = Attention(heads=8, kv_heads=2, queries=queries, keys=4000, width=32)
    target = machine.local_target(64)
    choice = default_choice(problem, target)
    find_solver(choice.solver, problem, target).validate(problem, target, choice.config)
    assert choice.config["threads"] >= 32
    assert choice.solver == "attention_panels" or problem.kv_heads * choice.config["splits"] >= 32
    assert_right(problem, target, choice, both_sides=False)


@builds
@pytest.mark.parametrize("nan_if_hidden", [False, True])
def test_a_query_that_sees_nothing(target, nan_if_hidden):
    problem = replace(SMALL, mask_shape=(2, 1, 5, 150), nan_if_hidden=nan_if_hidden)
    arrays = operands(problem)
    arrays["mask"][0] = arrays["mask"][1, 0, 2] = -np.inf
    for dst in results(problem, target, arrays):
        for hidden in (dst[0], dst[1, :, 2]):
            np.testing.assert_array_equal(hidden, np.nan if nan_if_hidden else 0)
        assert np.isfinite(dst[1, :, 3:]).all()


@builds
def test_the_least_finite_mask_hides_a_key_only_beside_others(target):
    problem = replace(SMALL, mask_shape=(2, 1, 5, 150))
    arrays = operands(problem)
    arrays["mask"][...] = LEAST
    arrays["mask"][:, :, 1:, 140] = 0
    arrays["mask"][1, :, 0, 100:] = -np.inf
    values = arrays["value"].repeat(2, 1)
    for dst in results(problem, target, arrays):
        np.testing.assert_allclose(dst[:, :, 1], values[:, :, 140], rtol=1e-6)
        np.testing.assert_allclose(dst[0, :, 0], values[0].mean(1), atol=1e-6)
        np.testing.assert_allclose(dst[1, :, 0], values[1, :, :100].mean(1), atol=1e-6)


@builds
@pytest.mark.parametrize(("mask_type", "hidden"), [("u8", 0), ("f32", -np.inf), ("f32", LEAST)])
def test_keys_that_no_query_sees_at_either_end_are_passed_over(target, mask_type, hidden):
    problem = replace(SMALL, mask_shape=(150,), mask_type=mask_type)
    arrays = operands(problem)
    arrays["mask"][...] = hidden
    arrays["mask"][..., 3:140] = 1
    wanted = evaluate(problem, arrays)["dst"]
    arrays["value"][:, :, :3] = arrays["value"][:, :, 140:] = np.nan
    for dst in results(problem, target, arrays):
        np.testing.assert_allclose(dst, wanted, atol=1e-5)


@builds
@pytest.mark.parametrize("special", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["query", "key", "value", "mask"])
def test_a_special_value_spreads_as_it_does_in_float64(target, name, special):
    problem = replace(SMALL, mask_shape=(2, 4, 5, 150))
    arrays = operands(problem)
    arrays[name][1, 1, 3, 7] = special
    finite = np.isfinite(evaluate(problem, arrays)["dst"])
    assert finite[0].all()
    assert not finite.all()
    for dst in results(problem, target, arrays):
        np.testing.assert_array_equal(np.isfinite(dst), finite)


def test_scratch_does_not_grow_with_the_length():
    def scratch_bytes(length):
        problem = Attention(heads=2, queries=length, width=64, causal=True)
        return build_kernel(problem, BUILDS[-1], default_choice(problem, BUILDS[-1])).scratch_bytes

    assert scratch_bytes(1 << 20) == scratch_bytes(1 << 14) < 2 << 20
