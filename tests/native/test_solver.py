"""The contract that every solver keeps, whatever config a database or a peer hands it."""

from dataclasses import replace

import pytest

from tests.checks.problems import DRAWS, random_problem
from tests.native.harness import SUPPORTED_TARGETS, assert_right, sample_choices
from tunery.native.kernel import build_kernel
from tunery.native.registry import default_choice, solvers_for
from tunery.native.solver import closest, thread_counts
from tunery.primitives.errors import InvalidConfig
from tunery.primitives.layouts import ANY
from tunery.primitives.results import Choice

TARGET = SUPPORTED_TARGETS[-1]


@pytest.mark.parametrize("op", DRAWS)
def test_defaults_and_starts_are_valid_and_resolve_every_layout(op):
    for seed in range(20):
        problem = random_problem(op, seed, large=True)
        target = replace(SUPPORTED_TARGETS[seed % len(SUPPORTED_TARGETS)], threads=(1, 7, 56)[seed % 3])
        for solver in solvers_for(problem, target):
            assert all(0 < len(values) == len(set(values)) for values in solver.space(problem, target).values())
            for config in solver.starts(problem, target):
                solver.validate(problem, target, config)
        kernel = build_kernel(problem, target, default_choice(problem, target))
        unresolved = {name for name, spec in {**kernel.inputs, **kernel.outputs}.items() if spec.layout == ANY}
        assert unresolved <= {"weights"}, problem


@pytest.mark.parametrize("op", DRAWS)
def test_a_config_adapted_from_another_problem_and_target_is_right(op):
    adapted = 0
    for seed in range(4):
        other, problem = random_problem(op, seed, large=True), random_problem(op, seed)
        choices = sample_choices(other, replace(SUPPORTED_TARGETS[0], threads=16), 1, seed)
        for solver in solvers_for(problem, TARGET):
            try:
                config = solver.adapt(problem, TARGET, choices[-1].config)
            except InvalidConfig:
                continue
            assert_right(problem, TARGET, solver.choice(config))
            adapted += 1
    assert adapted


@pytest.mark.parametrize("op", DRAWS)
def test_a_malformed_config_never_reaches_the_native_code(op):
    problem = random_problem(op, 0)
    choice = default_choice(problem, TARGET)
    configs = [{}, {**choice.config, "unknown": 1}]
    for name, value in choice.config.items():
        impostors = [-7, 1 << 62, "nonsense", None, True, [value], *([float(value)] if isinstance(value, int) else [])]
        configs += [{**choice.config, name: impostor} for impostor in impostors]
    for config in configs:
        with pytest.raises(InvalidConfig, match=choice.solver):
            build_kernel(problem, TARGET, replace(choice, config=config))


@pytest.mark.parametrize("solver", ["unheard_of", default_choice(random_problem("pool", 0), TARGET).solver])
def test_a_solver_that_does_not_apply_is_refused(solver):
    with pytest.raises(InvalidConfig, match="does not run this matmul"):
        build_kernel(random_problem("matmul", 0), TARGET, Choice(solver, 1, {}))


def test_the_closest_value_is_by_ratio():
    assert [closest((0, 16, 64, 256), wanted) for wanted in (0, 1, 31, 33, 9999)] == [0, 0, 16, 64, 256]
    assert closest(("a", "b"), "c", otherwise="b") == "b"


def test_thread_counts_end_with_all_threads():
    counts = [thread_counts(replace(TARGET, threads=threads)) for threads in (1, 2, 4, 6)]
    assert counts == [(1,), (1, 2), (1, 2, 4), (1, 2, 4, 6)]
