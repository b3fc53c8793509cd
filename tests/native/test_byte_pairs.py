"""int8 without VNNI is exact whichever instruction the weights choose."""

import numpy as np
import pytest

from tests.native.harness import SUPPORTED_TARGETS, sample_choices
from tunery.native.contraction.direct import Direct
from tunery.native.kernel import build_kernel
from tunery.native.machine import isa_of
from tunery.readers import parse
from tunery.workers.reference import evaluate

WITHOUT_VNNI = [target for target in SUPPORTED_TARGETS if {"u8s7", "u8s8"} & {*isa_of(target).dots} == {"u8s7"}]
S32 = "--dir=FWD_I --stag=axb --dtag=axb"


def weights_with(share, shape, random):
    """Up to the very limit of a safe pair, but for a share that are at the ends of the range."""
    ends = random.choice([-128, 127], shape)
    return np.where(random.random(shape) < share, ends, random.choice([-64, -1, 63, 64], shape)).astype(np.int8)


@pytest.mark.parametrize(("share", "narrow"), [(0, True), (0.004, True), (0.5, False)])
@pytest.mark.parametrize(
    "line",
    [
        "--matmul --dt=u8:s8:s32 --stag=abc --dtag=abc 2x23x1101:2x1101x83",
        f"--conv {S32} --dt=s8:s8:s32 --attr-zero-points=src:common:-100 g2mb1ic72ih7oc100kh3ph1",
    ],
)
@pytest.mark.parametrize("target", WITHOUT_VNNI, ids=lambda target: target.hardware.isa)
def test_nothing_saturates(target, line, share, narrow):
    (problem,), random = parse(line), np.random.default_rng(0)
    src, weights = problem.inputs["src"], problem.inputs["weights"]
    arrays = {
        "src": (np.iinfo(src.dtype).max - random.integers(3, size=src.shape)).astype(src.dtype),
        "weights": weights_with(share, weights.shape, random),
    }
    if problem.zero_points:
        arrays["src_zero_points"] = np.full(problem.inputs["src_zero_points"].shape, -100, np.int32)
    wanted = evaluate(problem, arrays)["dst"]
    choices = sample_choices(problem, target, 2)
    for choice in choices[:1] + choices[-2:]:
        assert np.array_equal(np.asarray(build_kernel(problem, target, choice)(**arrays)), wanted), choice
    assert Direct().plan(problem, target, choices[0].config).pack(arrays).tobytes()[0] == narrow
