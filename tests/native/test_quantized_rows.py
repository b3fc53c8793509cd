"""Dynamic int8 with one scale for each row, and the post-ops that open the epilogues of quantized layers."""

import numpy as np
import pytest

from tests.native.harness import SUPPORTED_TARGETS, assert_right, sample_choices, target_for
from tunery.native import machine
from tunery.native.kernel import build_kernel
from tunery.native.registry import default_choice
from tunery.readers import parse

TARGETS = list(dict.fromkeys([*SUPPORTED_TARGETS, *map(target_for, machine.supported_isas(models=True)[-1:])]))
each_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.hardware.isa)


def layer(rows, depth, columns, options="--dir=FWD_I --dt=f32:s8:f32 --attr-scales=wei:per_oc"):
    (problem,) = parse(f"--ip {options} --src-dyn-quant-group-size={depth} mb{rows}ic{depth}oc{columns}")
    return problem


@each_target
@pytest.mark.parametrize(
    "problem",
    [
        layer(37, 128, 70, "--dir=FWD_B --dt=f32:s8:f32 --attr-scales=wei:per_oc --attr-post-ops=add:f32:3+gelu_erf"),
        layer(1, 77, 9, "--dir=FWD_B --dt=f32:s8:bf16 --attr-scales=wei:common:0.5 --attr-post-ops=sum+relu"),
        layer(20, 300, 1, "--dir=FWD_B --dt=f32:s8:f32"),
        layer(9, 40, 33, "--dir=FWD_I --dt=f32:s8:u8 --attr-scales=wei:per_oc:f16+dst:common:9"),
        layer(9, 40, 33, "--dir=FWD_I --dt=f32:s8:f32 --attr-zero-points=wei:per_oc:s8"),
    ],
    ids=str,
)
def test_every_config_is_right(problem, target):
    assert default_choice(problem, target).solver.endswith("quantized_rows")
    for choice in sample_choices(problem, target, count=1):
        if choice.solver.endswith("quantized_rows"):
            assert_right(problem, target, choice, both_sides=False)


@each_target
@pytest.mark.parametrize("outlier", [1e30, np.inf, np.nan])
def test_a_row_reaches_no_other(target, outlier):
    problem, random = layer(11, 128, 40), np.random.default_rng(0)
    weights = {"weights": random.integers(1, 64, (40, 128), np.int8), "weights_scales": np.ones(40, np.float32)}
    src = random.standard_normal((11, 128), np.float32)
    src[7] = 0
    kernel = build_kernel(problem, target, default_choice(problem, target))
    before = kernel(src=src, **weights)
    src[4, 70] = outlier
    after = kernel(src=src, **weights)
    np.testing.assert_array_equal(np.delete(before, 4, 0), np.delete(after, 4, 0))
    assert (np.isfinite(after[4]) == np.isfinite(outlier)).all() and not before[7].any()


@each_target
@pytest.mark.parametrize(
    ("types", "post_ops"),
    [("u8:s8:u8", "max:f32:0+min:f32:0+add:u8:15+relu"), ("f32", "mul:f32:1+add:f32:2+min:f32:0+tanh")],
)
def test_opening_post_ops_of_a_convolution(types, post_ops, target):
    (problem,) = parse(f"--conv --stag=axb --dtag=axb --dt={types} --attr-post-ops={post_ops} mb2ic16ih6oc21kh3ph1")
    for choice in sample_choices(problem, target, count=1):
        assert_right(problem, target, choice, both_sides=False)
