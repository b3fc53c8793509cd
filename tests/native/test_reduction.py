"""Reductions that are long enough to be halved, and split between threads."""

import numpy as np
import pytest

from tests.native.harness import sample_choices
from tests.native.streaming import BUILDS, assert_right_everywhere
from tunery import Reduction
from tunery.native.kernel import build_kernel


@pytest.mark.parametrize(
    ("src", "dst", "layout"),
    [
        ((2, 40_001), (2, 1), "abx"),
        ((700, 131), (1, 131), "abx"),
        ((33, 3, 35, 37), (1, 3, 1, 1), "abx"),
        ((2, 17, 23, 25), (2, 17, 1, 1), "aBx16b"),
    ],
)
@pytest.mark.parametrize("algorithm", ["mean", "max"])
def test_long_reductions(src, dst, layout, algorithm):
    assert_right_everywhere(Reduction(src_shape=src, dst_shape=dst, algorithm=algorithm, src_layout=layout))


@pytest.mark.parametrize("dst", [(1, 1), (1, 2)])
def test_the_error_of_a_sum_does_not_grow_with_its_length(dst):
    """One accumulator would be off by several percent."""
    problem = Reduction(src_shape=(1 << 21, 2), dst_shape=dst, algorithm="mean")
    src = np.full(problem.src_shape, 0.1, np.float32)
    for choice in sample_choices(problem, BUILDS[-1], 2):
        np.testing.assert_allclose(build_kernel(problem, BUILDS[-1], choice)(src=src), 0.1, rtol=5e-6)
