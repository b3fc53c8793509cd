"""int8 products stay exact with operands and zero points as far apart as a kernel accepts."""

import numpy as np
import pytest

from tests.native.harness import TARGETS, sample_choices
from tunery.native.kernel import build_kernel
from tunery.primitives.attributes import Quantization
from tunery.primitives.contraction import MAX_ZERO_POINT
from tunery.primitives.conv import Conv
from tunery.workers.reference import evaluate


@pytest.mark.parametrize("shifted", [("src",), ("weights",), ("src", "weights")], ids="+".join)
@pytest.mark.parametrize(
    ("channels", "groups", "taps"), [(3, 1, 3), (20, 1, 3), (40, 2, 1), (20, 20, 9), (20, 20, 15), (8, 2, 7)]
)
@pytest.mark.parametrize("target", TARGETS)
def test_the_farthest_zero_points_are_exact(shifted, channels, groups, taps, target):
    random = np.random.default_rng(0)
    for src_type, src_ends, src_zero in (("u8", (250, 256), -MAX_ZERO_POINT), ("s8", (-128, -122), MAX_ZERO_POINT)):
        problem = Conv(
            batch=1,
            in_channels=channels,
            out_channels=channels,
            groups=groups,
            input=(taps, taps),
            kernel=taps,
            padding=1,
            src_type=src_type,
            dst_type="s32",
            zero_points=tuple(Quantization(n, value=src_zero if n == "src" else MAX_ZERO_POINT) for n in shifted),
        )
        ends = {"src": src_ends, "weights": (-128, -122)}
        arrays = {n: random.integers(*ends[n], problem.inputs[n].shape, problem.inputs[n].dtype) for n in ends}
        wanted = evaluate(problem, arrays)["dst"]
        for choice in sample_choices(problem, target, 2):
            result = np.asarray(build_kernel(problem, target, choice)(**arrays))
            # With a zero point, an s32 dst may pass through f32 once.
            assert np.array_equal(result.astype(np.float32), wanted.astype(np.float32)), choice
