"""The sum post-op under cancellation: `strict` rounds once, and only a relaxed mode admits a solver that does not."""

from dataclasses import replace

import numpy as np
import pytest

from tests.checks.honest import RoundsBeforeSum
from tests.native.harness import SUPPORTED_TARGETS, TARGETS, assert_right, sample_choices
from tunery.native import registry
from tunery.native.kernel import build_kernel
from tunery.native.solver import Solver
from tunery.primitives.attributes import Sum
from tunery.primitives.matmul import InnerProduct

DEEP = InnerProduct(
    batch=8,
    in_channels=32_768,
    out_channels=24,
    src_type="f16",
    src_layout="ab",
    weights_layout="ab",
    dst_layout="ab",
    post_ops=(Sum(),),
)


class EarlyRounding(Solver):
    """Its own plan, too."""

    id = "test_early_rounding"
    problem_type = InnerProduct
    scratch_bytes = packed_bytes = 0

    def space(self, problem, target):
        return {}

    def default(self, problem, target):
        return {}

    def plan(self, problem, target, config):
        self.kernel = RoundsBeforeSum(problem)
        return self

    def pack(self, arrays):
        return None

    def bind(self, arrays, packed):
        return self.kernel.bind(**arrays)


@pytest.fixture
def early_rounding(monkeypatch):
    monkeypatch.setitem(registry._SOLVERS, EarlyRounding.id, EarlyRounding())
    return EarlyRounding().choice({})


@pytest.fixture(scope="module", params=[0, -1], ids=["positive", "zero-mean"])
def cancelling(request):
    """Inputs whose old dst is -0.98 to -0.99 times the product, the exact result, and where it is judged.

    A zero-mean product that comes out near zero has already cancelled, and f32 accumulation has no digits left for it.
    """
    random = np.random.default_rng(0)
    arrays = {
        name: random.uniform(request.param, 1, spec.shape).astype(np.float16) for name, spec in DEEP.inputs.items()
    }
    product = arrays["src"].astype(np.float64) @ arrays["weights"].astype(np.float64).T
    arrays["dst"] = (product * random.uniform(-0.99, -0.98, product.shape)).astype(np.float16)
    return arrays, product + arrays["dst"], np.abs(product) > np.abs(product).mean() / 2


def units_in_the_last_place(target, choice, cancelling):
    arrays, wanted, judged = cancelling
    result = build_kernel(DEEP, target, choice)(**arrays | {"dst": arrays["dst"].copy()})
    return (np.abs(result - wanted) / np.spacing(np.abs(wanted).astype(np.float16)))[judged]


@pytest.mark.parametrize("target", TARGETS)
def test_strict_stays_within_four_units_in_the_last_place(target, cancelling):
    for choice in sample_choices(DEEP, target):
        assert units_in_the_last_place(target, choice, cancelling).max() <= 4, choice


def test_a_solver_that_rounds_before_the_sum_is_admitted_only_when_relaxed(early_rounding, cancelling):
    target = SUPPORTED_TARGETS[-1]
    assert units_in_the_last_place(target, early_rounding, cancelling).max() > 16
    with pytest.raises(AssertionError, match="on real data"):
        assert_right(DEEP, target, early_rounding)
    assert_right(replace(DEEP, accumulation="relaxed"), target, early_rounding)
