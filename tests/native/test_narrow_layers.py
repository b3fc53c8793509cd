"""Layers with too few channels on one side to fill a register tile: depthwise ones, first layers and small heads."""

from dataclasses import replace

import numpy as np
import pytest

from tests.native.harness import SUPPORTED_TARGETS, TARGETS, assert_right, sample_choices
from tunery.native.kernel import build_kernel
from tunery.native.machine import isa_of
from tunery.native.registry import default_choice, find_solver
from tunery.primitives.attributes import Activation, Sum
from tunery.primitives.matmul import Matmul
from tunery.readers import parse
from tunery.workers.reference import evaluate

BEST = SUPPORTED_TARGETS[-1]
NHWC = "--stag=axb --dtag=axb"
# Those that have a build of their own.
BUILDS = [target for target in TARGETS if target.id not in ("avx512_vnni", "avx512")]


def choices_of(solver, problem, target):
    choices = [choice for choice in sample_choices(problem, target, 3) if choice.solver == solver]
    assert choices
    return choices[:1] + choices[-3:]


@pytest.mark.parametrize(
    ("solver", "line"),
    [
        # 25 outputs take a run of every length.
        ("depthwise_gradient", f"--conv {NHWC} --wtag=axb --dir=BWD_WB g40mb2ic40ih5iw25oc40kh3kw3ph1pw1"),
        ("depthwise_gradient", f"--conv {NHWC} --wtag=xba --dir=BWD_W g24mb3ic24ih9iw50oc24kh3kw3ph1pw1sh2sw2"),
        ("depthwise_gradient", f"--conv {NHWC} --wtag=abdc --dir=BWD_W g24mb1ic24ih6iw25oc24kh2kw5ph0pw2"),
        ("depthwise_gradient", f"--conv {NHWC} --dir=BWD_WB --dt=bf16 g24mb2ic24ih7iw49oc24kh5kw5ph2pw2sh3sw2"),
        ("depthwise_gradient", f"--conv {NHWC} --dir=BWD_WB --dt=bf16:f32:bf16 g8mb1ic8ih3iw15oc8kh7kw7ph8pw8"),
        ("depthwise_gradient", f"--conv {NHWC} --dir=BWD_W g56mb5ic56iw55oc56kw7pw0sw2"),
        ("depthwise", f"--conv {NHWC} --attr-post-ops=sum+relu g24mb3ic24ih11iw17oc24kh3kw3ph1pw1"),
        ("depthwise", f"--conv {NHWC} --attr-post-ops=tanh g24mb2ic24ih13iw19oc24kh5kw5ph6pw2sh2sw2"),
        ("direct_gradient", f"--conv {NHWC} --wtag=axb --dir=BWD_WB mb3ic3ih29oc32kh7ph3sh2"),
        ("direct_gradient", f"--conv {NHWC} --dir=BWD_W --dt=bf16 mb5ic3ih13oc19kh3ph1"),
        ("direct_gradient", "--conv --stag=abx --dtag=axb --dir=BWD_W mb2ic1ih12oc16kh5ph6dh1"),
        ("direct_gradient", f"--conv {NHWC} --dir=BWD_W g3mb2ic12ih9oc48kh3ph1sh2"),
        ("few_columns", "--matmul --attr-post-ops=gelu_erf --bia-dt=f32 71x1101:1101x7"),
        ("few_columns", "--matmul --dt=bf16 --stag=ab --wtag=ab --dtag=ba 37x300:300x3"),
        ("few_columns", "--matmul --stag=bac --wtag=acb --dtag=abc --attr-post-ops=mul:f32:1 3x9x70:1x70x5"),
        ("few_columns", "--ip --dir=BWD_D mb21ic6oc45"),
        ("few_columns", f"--conv {NHWC} --dt=bf16:bf16:f32 mb2ic64ih5oc2kh1"),
    ],
)
@pytest.mark.parametrize("target", BUILDS)
def test_right(solver, line, target):
    (problem,) = parse(line)
    for choice in choices_of(solver, problem, target):
        assert_right(problem, target, choice)


@pytest.mark.parametrize("target", BUILDS)
def test_every_count_of_few_columns(target):
    lanes = isa_of(target).lanes
    for columns in range(1, 2 * lanes):
        depth = 2 * lanes + columns
        problem = Matmul(src_shape=(5, depth), weights_shape=(depth, columns), post_ops=(Sum(), Activation("relu")))
        assert_right(problem, target, default_choice(problem, target, only=["few_columns"]), both_sides=False)


@pytest.mark.parametrize("column", [0, 9, 10])
def test_a_nan_reaches_only_the_taps_that_meet_it(column):
    (problem,) = parse(f"--conv {NHWC} --dir=BWD_W g16mb1ic16ih11oc16kh3ph0")
    arrays = {name: np.ones(spec.shape, np.float32) for name, spec in problem.inputs.items()}
    arrays["src"][0, 5, 1, column] = np.nan
    wanted = evaluate(problem, arrays)["diff_weights"]
    for choice in choices_of("depthwise_gradient", problem, BEST):
        np.testing.assert_array_equal(build_kernel(problem, BEST, choice)(**arrays), wanted)


@pytest.mark.parametrize(
    ("solver", "line"),
    [
        ("depthwise_gradient", f"--conv {NHWC} --dir=BWD_WB g576mb4ic576ih14oc576kh3ph1"),
        ("depthwise_gradient", f"--conv {NHWC} --dir=BWD_W g32mb2ic32ih64oc32kh3ph1"),
        ("direct_gradient", f"--conv {NHWC} --dir=BWD_W mb8ic3ih64oc64kh7ph3sh2"),
        ("few_columns", "--matmul 1000x512:512x2"),
    ],
)
def test_the_default_keeps_64_threads_busy_and_is_right(solver, line):
    (problem,), target = parse(line), replace(BEST, threads=64)
    choice = default_choice(problem, target, only=[solver])
    assert find_solver(solver, problem, target).plan(problem, target, choice.config).busy_threads >= 0.8 * 64
    assert_right(problem, target, choice, both_sides=False)
