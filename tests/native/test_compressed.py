"""Products with weights that stay compressed."""

import random
from dataclasses import replace

import numpy as np
import pytest

import tunery
from tests.native.harness import SUPPORTED_TARGETS, TARGETS, assert_right, sample_choices
from tunery.native.kernel import build_kernel
from tunery.native.quantizer import quantize
from tunery.native.registry import default_choice, find_solver
from tunery.primitives.errors import InvalidProblem, InvalidTensor, Unsupported
from tunery.primitives.wire.problems import problem_from_proto, problem_to_proto
from tunery.workers.check import Checker
from tunery.workers.reference import evaluate

ON_THE_FLY = "--src-dyn-quant-group-size"
GROUPED = "--attr-scales=wei:per_ocic:f16:32x1"
LINES = [
    "--matmul --dt=f32:bf16:f32 15x70:70x45",
    "--ip --dir=FWD_B --dt=f32:f16:f32 --attr-post-ops=swish:1+mul:f32:3 mb27ic97oc70",
    "--matmul --dt=bf16:s8:bf16 --attr-scales=wei:per_oc --attr-post-ops=sum 2x7x100:1x100x33",
    "--matmul --dt=f32:u8:f32 --attr-scales=wei:per_oc:bf16 --attr-zero-points=wei:per_ocic:u8:48x1 3x96:96x17",
    f"--matmul --dt=f32:s4:f32 {GROUPED} --stag=ba --dtag=ba --wtag=ba 23x128:128x40",
    f"--matmul --dt=f16:u4:f16 {GROUPED} --attr-zero-points=wei:per_ocic:f32:64x1 1x192:192x64",
    f"--matmul --dt=f32:s4:f32 {GROUPED} {ON_THE_FLY}=32 --bia-dt=f32 --attr-post-ops=add:f32:3 55x320:320x100",
    f"--matmul --dt=f32:u4:f32 {GROUPED} --attr-zero-points=wei:per_ocic:u4:32x1 {ON_THE_FLY}=64 7x128:128x35",
    f"--ip --dir=FWD_I --dt=f32:s8:f32 --attr-scales=wei:3:f16:1x32 {ON_THE_FLY}=32 mb15ic160oc66",
    f"--matmul --dt=f32:u8:s8 --attr-scales=wei:per_oc --attr-zero-points=wei:common:120 {ON_THE_FLY}=77 3x77:77x9",
    f"--matmul --dt=bf16:s4:f32 --attr-scales=wei:3:f32:12x2 {ON_THE_FLY}=8 --stag=bac 3x5x48:1x48x10",
    f"--ip --dir=FWD_I --dt=f32:s4:f32 --stag=aBx8b --dtag=aBx16b --wtag=abx {ON_THE_FLY}=11 mb10ic44oc21",
]


def parsed(line):
    (problem,) = tunery.parse(line)
    return problem


def layer(rows, weights="s4", src_group=32):
    return parsed(f"--matmul --dt=f32:{weights}:f32 {GROUPED} {ON_THE_FLY}={src_group} {rows}x128:128x40")


def arrays_for(problem, seed=0):
    chance = np.random.default_rng(seed)
    return {
        "weights": chance.integers(-8, 8, problem.shapes["weights"], np.int8),
        "weights_scales": chance.uniform(0.5, 1, problem.inputs["weights_scales"].shape).astype(np.float16),
        "src": chance.standard_normal(problem.shapes["src"], np.float32),
    }


def each_product(problem, target):
    solver = find_solver("compressed", problem, target)
    return [solver.choice(config) for config in solver.starts(problem, target)]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("line", LINES)
def test_every_config_is_right(line, target):
    problem = parsed(line)
    for choice in sample_choices(problem, target, count=2):
        assert_right(problem, target, choice, both_sides=False)


@pytest.mark.parametrize("seed", range(20))
def test_random_problems_are_right(seed):
    chance = random.Random(seed)
    group, weights = chance.choice([8, 32, 40, 64]), chance.choice(["s4", "u4", "s8", "u8"])
    rows, depth, columns = chance.randint(1, 120), group * chance.randint(1, 9), chance.randint(1, 150)
    zero_points = chance.choice(["", f"--attr-zero-points=wei:per_ocic:{weights}:{group}x1"])
    problem = parsed(
        f"--matmul --dt=f32:{weights}:f32 --attr-scales=wei:per_ocic:f32:{group}x1 {zero_points} "
        f"{ON_THE_FLY}={chance.choice([0, group, depth])} {rows}x{depth}:{depth}x{columns}"
    )
    target = chance.choice(SUPPORTED_TARGETS)
    for choice in sample_choices(problem, target, count=2, seed=seed):
        if choice.solver == "compressed":
            assert_right(problem, target, choice, both_sides=False)


@pytest.mark.parametrize("line", LINES)
def test_a_problem_survives_its_line_and_its_message(line):
    problem = parsed(line)
    assert parsed(str(problem)) == problem == problem_from_proto(problem_to_proto(problem))


def test_quantizing_the_source_is_part_of_the_key():
    assert len({layer(4, src_group=group).key for group in (0, 32, 64)}) == 3


@pytest.mark.parametrize(
    ("fields", "failure", "reason"),
    [
        ({"src_quantization_group": 32}, Unsupported, "under integer weights"),
        ({"weights_type": "s8", "src_quantization_group": 48}, InvalidProblem, "must divide"),
        ({"weights_type": "s4", "weights_shape": (2, 64, 8)}, Unsupported, "one matrix"),
        ({"src_type": "s8", "weights_type": "s4"}, Unsupported, "s8:s4"),
    ],
)
def test_what_no_kernel_runs_is_refused(fields, failure, reason):
    with pytest.raises(failure, match=reason):
        tunery.Matmul(**{"src_shape": (4, 64), "weights_shape": (64, 8)} | fields)


def test_a_byte_past_four_bits_is_refused():
    problem, target = layer(1), SUPPORTED_TARGETS[-1]
    arrays = arrays_for(problem)
    arrays["weights"][3, 5] = 8
    with pytest.raises(InvalidTensor, match="from -8 to 7"):
        build_kernel(problem, target, default_choice(problem, target))(**arrays)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("weights", "bits"), [("s4", 4.5), ("s8", 8.5)])
def test_all_rows_and_products_share_one_small_packing(target, weights, bits):
    problems = [replace(layer(rows, weights), weights_shape=(128, 64)) for rows in (1, 13, 100)]
    solver, packed, packings = find_solver("compressed", problems[0], target), None, set()
    for problem in problems:
        assert default_choice(problem, target).solver == "compressed"
        arrays = arrays_for(problem) | {"dst": np.empty(problem.shapes["dst"], np.float32)}
        for config in solver.starts(problem, target):
            plan = solver.plan(problem, target, config)
            assert plan.packed_bytes == 128 * 64 * bits / 8
            packed = packed or plan.pack(arrays)
            packings.add(solver.packing(problem, target, config))
            plan.bind({"src": arrays["src"], "dst": arrays["dst"]}, packed)()
            np.testing.assert_allclose(arrays["dst"], evaluate(problem, arrays)["dst"], atol=2e-4)
    assert len(packings) == 1


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("outlier", [1e30, np.inf, np.nan])
def test_a_row_reaches_no_other(target, outlier):
    problem = layer(11)
    arrays = arrays_for(problem)
    arrays["src"][7] = 0
    spoilt = arrays["src"].copy()
    spoilt[4, 70] = outlier
    for choice in each_product(problem, target):
        kernel = build_kernel(problem, target, choice)
        before, after = kernel(**arrays), kernel(**arrays | {"src": spoilt})
        np.testing.assert_array_equal(np.delete(before, 4, 0), np.delete(after, 4, 0))
        assert (np.isfinite(after[4]) == np.isfinite(outlier)).all()
        assert not before[7].any()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("weights", "most"), [("u4", 15), ("u8", 255)])
def test_the_largest_products_do_not_saturate(target, weights, most):
    problem = layer(2, weights)
    src = np.array([[127], [-127]], np.float32).repeat(128, 1)
    arrays = {"src": src, "weights": np.full((128, 40), most, np.uint8), "weights_scales": np.ones((4, 40), np.float16)}
    for choice in each_product(problem, target):
        assert (build_kernel(problem, target, choice)(**arrays) == src[:, :40] * most * 128).all()


def _one_weight_off(arrays):
    weights = arrays["weights"].copy()
    weights[100, 7] ^= 1
    return {"weights": weights}


@pytest.mark.parametrize(
    ("src_group", "fault"),
    [
        (32, _one_weight_off),
        (32, lambda arrays: {"weights": arrays["weights"].reshape(-1, 2, 40)[:, ::-1].reshape(-1, 40)}),
        (32, lambda arrays: {"weights_scales": np.roll(arrays["weights_scales"], 1, 0)}),
        (32, lambda arrays: {"src": arrays["src"] * np.float32(1 + 1e-7) + np.float32(1e-4)}),
        (64, lambda arrays: {}),
        (0, lambda arrays: {}),
    ],
    ids=["one bit", "nibbles swapped", "a neighbour's scale", "other ties", "other groups", "not quantized"],
)
def test_the_check_finds_planted_faults(src_group, fault):
    target, actual = SUPPORTED_TARGETS[-1], layer(9, src_group=src_group)
    kernel = build_kernel(actual, target, default_choice(actual, target))

    class Faulty:
        inputs, outputs, scratch_bytes = kernel.inputs, kernel.outputs, kernel.scratch_bytes

        def bind(self, **arrays):
            return kernel.bind(**arrays | fault(arrays))

    assert Checker(actual).check(kernel).correct
    assert not Checker(layer(9)).check(Faulty()).correct


@pytest.mark.parametrize("bits", [4, 8])
def test_the_quantizer_beats_scaling_by_the_extreme(bits):
    weights, end = np.random.default_rng(0).standard_t(6, (37, 96)).astype(np.float32), 1 << bits - 1
    weights[3, :32] = 0
    values, scales = quantize(weights, bits, 32)
    assert -end <= values.min() <= values.max() < end
    assert not scales[3, 0]
    groups = np.delete(weights.reshape(-1, 32), 9, 0)
    usual = np.take_along_axis(groups, np.abs(groups).argmax(1)[:, None], 1) / -end
    usual_error = np.square(np.rint(groups / usual).clip(-end, end - 1) * usual - groups).sum()
    assert np.square(values * scales.repeat(32, 1).astype(np.float32) - weights).sum() < 0.92 * usual_error


def test_the_quantizer_hides_no_nan():
    weights = np.ones((3, 32), np.float32)
    weights[0, 5], weights[1, 6] = np.nan, np.inf
    assert np.isfinite(quantize(weights, 4, 32)[1]).ravel().tolist() == [False, False, True]
