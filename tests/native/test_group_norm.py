"""Group norm on images that are larger than its buffers, and on data far from zero."""

import numpy as np
import pytest

from tests.native.harness import sample_choices
from tests.native.streaming import BUILDS, assert_right_everywhere
from tunery import Activation, GroupNorm
from tunery.native.kernel import build_kernel
from tunery.workers.reference import evaluate


@pytest.mark.parametrize("layout", ["abx", "axb", "aBx8b"])
@pytest.mark.parametrize(("shape", "groups"), [((2, 20, 47, 47), 2), ((1, 2100, 3), 7)])
def test_large_images_with_silu(shape, groups, layout):
    fields = {"scale": True, "shift": True, "training": True, "post_ops": (Activation("swish", 1),)}
    assert_right_everywhere(GroupNorm(shape=shape, groups=groups, layout=layout, **fields))


@pytest.mark.parametrize("layout", ["abx", "axb"])
def test_a_mean_far_larger_than_the_spread_costs_no_accuracy(layout):
    problem = GroupNorm(shape=(2, 12, 300), groups=3, layout=layout)
    means = np.repeat([1e4, 0, -3e5], 4)[:, None]
    src = (np.random.default_rng(0).normal(size=problem.shape) + means).astype(np.float32)
    wanted = evaluate(problem, {"src": src})["dst"]
    for choice in sample_choices(problem, BUILDS[-1]):
        np.testing.assert_allclose(build_kernel(problem, BUILDS[-1], choice)(src=src), wanted, atol=1e-5)
