"""The tuner with tunery's own solvers and a real clock."""

import dataclasses

import numpy as np
import pytest

from tests.workers import solvers
from tests.workers.solvers import EXPECTED_STATUS
from tests.workers.test_tuner import run
from tunery.native.kernel import build_kernel
from tunery.primitives.errors import Error
from tunery.primitives.matmul import Matmul


def test_a_wrong_default_loses_to_a_real_solver_however_short_the_budget(plugins, process, target):
    answer = run(process, solvers.BROKEN, target, seconds=1e-6)[0].answer
    assert not answer.solver.startswith("test.") and answer.default_microseconds is None


def test_bad_solvers_cost_one_trial_each_and_a_real_one_wins(plugins, process, target):
    outcome, trials = run(process, solvers.FAULTY, target, seconds=0.5)
    found = [(t.choice.solver, t.status) for t in trials if t.choice.solver.startswith("test.")]
    assert sorted(found) == sorted((solver.id, status) for solver, status in EXPECTED_STATUS.items())
    details = {t.choice.solver: t.detail for t in trials}
    assert "Segmentation fault" in details["test.segfault.97"]
    assert details["test.raises.97"] == "ZeroDivisionError: a bug in two lines"
    random = np.random.default_rng(0)
    src, weights = (random.standard_normal(spec.shape, np.float32) for spec in solvers.FAULTY.inputs.values())
    dst = build_kernel(solvers.FAULTY, target, outcome.answer.choice)(src=src, weights=weights)
    np.testing.assert_allclose(dst, src.astype(np.float64) @ weights, atol=1e-3)


def test_a_problem_too_large_for_memory_fails_in_one_line_and_the_next_works(process, target):
    huge = Matmul(src_shape=(1 << 19, 1 << 19), weights_shape=(1 << 19, 1 << 19))
    with pytest.raises(Error, match=r"^this matmul is too large for the worker's memory: tuning it needs [\d,.]+ GiB"):
        run(process, huge, target)
    process.peaks(target.threads)  # as a worker does between tasks
    assert run(process, solvers.matmul(8), target, seconds=0.05)[0].answer.microseconds > 0


@pytest.mark.parametrize("layout", ["any", "ba"])
def test_cold_weights_are_a_target_of_their_own(process, target, layout):
    cold = dataclasses.replace(target, cold_weights=True)
    problem = Matmul(src_shape=(2, 300), weights_shape=(300, 200), weights_layout=layout)
    answer = run(process, problem, cold, seconds=0.05)[0].answer
    assert answer.target == cold and answer.microseconds > 0
