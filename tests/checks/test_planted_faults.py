"""The mistakes that kernels for binary operations, reductions and group norm invite."""

from dataclasses import replace

import numpy as np
import pytest

from tests.checks.honest import NumpyKernel
from tunery import Activation, BinaryOp, GroupNorm, Quantization, Reduction
from tunery.primitives.reduction import REDUCTION_ALGORITHMS
from tunery.workers.check import Checker
from tunery.workers.check.folding import WORK
from tunery.workers.reference import evaluate, stored

BINARY = BinaryOp(shapes=((9, 8), (9, 8)))
REDUCTION = Reduction(src_shape=(6, 300), dst_shape=(6, 1))
GROUP_NORM = GroupNorm(shape=(7, 12, 50), groups=6, scale=True, shift=True)


def is_admitted(problem, kernel, work=WORK):
    return Checker(problem, work=work).check(kernel).correct


@pytest.mark.parametrize("work", [WORK, 1])
@pytest.mark.parametrize(
    ("problem", "changes"),
    [
        (replace(BINARY, algorithm="ge"), {"algorithm": "gt"}),
        (replace(BINARY, algorithm="eq"), {"algorithm": "le"}),
        (replace(BINARY, scales=(Quantization("src_1"),)), {"scales": ()}),
        (replace(REDUCTION, algorithm="norm_lp_max", epsilon=0.5), {"algorithm": "norm_lp_sum"}),
        (replace(REDUCTION, algorithm="norm_lp_sum"), {"p": 1}),
        (GROUP_NORM, {"groups": 4}),
        (replace(GROUP_NORM, epsilon=1e-3), {"epsilon": 0}),
        (replace(GROUP_NORM, post_ops=(Activation("swish", 1),)), {"post_ops": (Activation("gelu_erf"),)}),
    ],
)
def test_a_kernel_for_a_similar_problem_is_rejected(problem, changes, work):
    assert is_admitted(problem, NumpyKernel(problem), work)
    assert not is_admitted(problem, NumpyKernel(replace(problem, **changes)), work)


@pytest.mark.parametrize("algorithm", ["sub", "div", "lt"])
def test_swapped_sources_are_rejected(algorithm):
    def swap(operands):
        operands["src_0"], operands["src_1"] = operands["src_1"], operands["src_0"]

    problem = replace(BINARY, algorithm=algorithm)
    assert not is_admitted(problem, NumpyKernel(problem, before=swap))


@pytest.mark.parametrize("algorithm", REDUCTION_ALGORITHMS)
@pytest.mark.parametrize("lost", [slice(-1), slice(1, None)], ids=["last", "first"])
def test_one_lost_term_among_many_is_rejected(algorithm, lost):
    problem = Reduction(src_shape=(2, 50_000), dst_shape=(2, 1), algorithm=algorithm)
    assert not is_admitted(problem, NumpyKernel(problem, before=lambda given: given.update(src=given["src"][:, lost])))


@pytest.mark.parametrize("algorithm", ["max", "min"])
def test_an_extreme_that_starts_from_zero_is_rejected(algorithm):
    def add_a_zero(operands):
        operands["src"] = np.pad(operands["src"], [(0, 0), (0, 1)])

    problem = replace(REDUCTION, algorithm=algorithm)
    assert not is_admitted(problem, NumpyKernel(problem, before=add_a_zero))


def test_a_sum_in_the_narrow_type_of_its_source_is_rejected():
    class Narrow(NumpyKernel):
        def compute(self, operands):
            return {"dst": np.cumsum(stored(operands["src"], "f16"), 1)[:, -1:]}

    problem = replace(REDUCTION, src_type="f16", dst_type="f16")
    assert not is_admitted(problem, Narrow(problem))


def test_the_sample_variance_is_rejected():
    def unbias(results):
        results["variance"] *= 100 / 99

    problem = replace(GROUP_NORM, training=True)
    assert not is_admitted(problem, NumpyKernel(problem, after=unbias))


def test_the_formulas_give_values_worked_out_by_hand():
    src = np.array([[3.0, -4.0], [0.0, 0.5]])
    results = {"sum": [-1, 0.5], "mean": [-0.5, 0.25], "max": [3, 0.5], "min": [-4, 0], "mul": [-12, 0]}
    results |= {"norm_lp_max": [5, 1], "norm_lp_sum": [26**0.5, 1.25**0.5]}
    results |= {"norm_lp_power_p_max": [25, 1], "norm_lp_power_p_sum": [26, 1.25]}
    for algorithm, wanted in results.items():
        problem = Reduction(src_shape=(2, 2), dst_shape=(2, 1), algorithm=algorithm, epsilon=1)
        assert evaluate(problem, {"src": src})["dst"].ravel() == pytest.approx(wanted), algorithm
    norm = GroupNorm(shape=(1, 4), groups=2, epsilon=0, scale=True)
    assert evaluate(norm, {"src": src, "scale": [1, 2, 3, 4]})["dst"].ravel() == pytest.approx([1, -2, -3, 4])
