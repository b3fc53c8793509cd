"""Plans for far more threads than this machine has: their balance by their work items, and their results."""

import runpy
from dataclasses import replace

import numpy as np
import pytest

from tests.checks.problems import DRAWS, random_problem
from tests.native.harness import SUPPORTED_TARGETS, assert_right, sample_choices, target_for
from tunery.native.contraction import direct
from tunery.native.contraction.direct import Direct
from tunery.native.contraction.winograd import Winograd
from tunery.native.kernel import build_kernel
from tunery.native.machine import isa_of
from tunery.native.registry import default_choice, find_solver
from tunery.primitives.errors import InvalidConfig
from tunery.primitives.problem import FORWARD
from tunery.readers import parse

VECTOR_TARGETS = [target for target in SUPPORTED_TARGETS if not isa_of(target).amx] or [target_for("avx512_bf16")]
BEST = VECTOR_TARGETS[-1]
NHWC = "--stag=axb --dtag=axb"
every_isa = pytest.mark.parametrize("target", VECTOR_TARGETS, ids=lambda target: target.hardware.isa)


def busy_share(problem, target, choice=None):
    choice = choice or default_choice(problem, target)
    plan = find_solver(choice.solver, problem, target).plan(problem, target, choice.config)
    return plan.busy_threads / target.threads


def changed(solver, problem, target, **values):
    config = {**solver.default(problem, target), **values}
    return solver.choice(config)


@every_isa
def test_the_speed_suite_keeps_64_threads_busy(target, shared):
    problems = [parse(case.line)[0] for case in runpy.run_path(str(shared / "yardstick/suite.py"))["cases"]()]
    large = [problem for problem in problems if problem.direction == FORWARD and problem.flops > 50e6]
    assert len(large) > 80
    shares = {str(problem): busy_share(problem, replace(target, threads=64)) for problem in large}
    assert {name: share for name, share in shares.items() if share < 0.8} == {}


@pytest.mark.parametrize(
    "line",
    [
        "--matmul 1x16384:16384x256",
        "--matmul --dt=bf16 3x5632:5632x2048",
        "--matmul --dt=u8:s8:u8 77x1024:1024x4096",
        "--matmul --stag=abc --wtag=abc --dtag=abc 12x384x64:12x64x384",
        f"--conv {NHWC} mb1ic512ih7oc512kh3ph1",
        f"--conv {NHWC} mb4ic96ih35oc96kh3ph1",
        f"--conv {NHWC} --alg=direct mb1ic320ih17oc384kh3ph1",
        f"--conv {NHWC} --dir=BWD_D mb8ic128ih28oc128kh3ph1",
        f"--conv {NHWC} --dir=BWD_W mb16ic256ih14oc256kh3ph1",
        f"--conv {NHWC} --dir=BWD_W mb16ic64ih56oc256kh1",
        f"--conv {NHWC} g576mb4ic576ih14oc576kh3ph1",
        "--eltwise --alg=gelu_erf 512x3072",
        "--softmax --axis=1 4608x384",
        "--pool --tag=axb mb4ic64ih112kh3sh2ph1",
        "--bnorm --tag=axb mb8ic256ih28",
    ],
)
@pytest.mark.parametrize(("threads", "least"), [(16, 0.8), (64, 0.8), (192, 0.65)])
def test_defaults_keep_a_large_team_busy(line, threads, least):
    assert least <= busy_share(parse(line)[0], replace(BEST, threads=threads)) <= 1


@pytest.mark.parametrize("line", ["--matmul 100x2048:2048x640", "--matmul 200x640:640x256"])
def test_a_faster_core_finds_blocks_to_take_over(line):
    (problem,), target = parse(line), replace(BEST, threads=2, hardware=replace(BEST.hardware, l2_bytes=1 << 20))
    config = {**Direct().default(problem, target), "rows": Direct().space(problem, target)["rows"][-1], "panels": 8}
    params = direct._params(problem, target, config)
    panels = problem.weights_shape[1] / (params.tile.vectors * isa_of(target).lanes)
    assert params.grid.stealing
    assert problem.src_shape[0] / params.box[0] * panels / params.panels.per_block >= 4 * target.threads


def test_balance_shows_the_threads_that_idle():
    (problem,) = parse("--matmul 1x16384:16384x256")
    target = replace(SUPPORTED_TARGETS[0], threads=64)
    unsplit = changed(Direct(), problem, target, tile="6x2", splits=1, column_parts=8)
    assert busy_share(problem, target, unsplit) == 8 / 64


@pytest.mark.parametrize("op", DRAWS)
def test_random_problems_are_right_on_far_more_threads_than_cores(op):
    for seed, threads in enumerate((12, 48)):
        problem, target = random_problem(op, seed), replace(BEST, threads=threads)
        for choice in sample_choices(problem, target, 3, seed)[-3:]:
            assert_right(problem, target, choice, both_sides=False)


@pytest.mark.parametrize(
    "line",
    [
        "--matmul --attr-post-ops=sum+gelu_erf --bia-dt=f32 5x1100:1100x70",
        "--matmul --stag=abc --wtag=abc --dtag=acb 2x3x700:2x700x37",
        "--matmul --dt=bf16 --attr-post-ops=relu 1x2501:2501x19",
        "--matmul --dt=u8:s8:s32 3x4001:4001x37",
        f"--conv {NHWC} --dt=s8:s8:u8 --attr-scales=wei:per_oc --attr-zero-points=src:common:-3 mb2ic132ih4oc20kh3ph1",
        "--conv --stag=abx --dtag=aBx16b --dir=FWD_B g2mb1ic60ih5oc42kh3ph2",
        f"--conv {NHWC} --dir=BWD_D mb1ic18ih7oc40kh3ph1sh2",
    ],
)
@every_isa
def test_a_split_reduction_is_right(line, target):
    (problem,), target = parse(line), replace(target, threads=6)
    packing = Direct().space(problem, target)["packing"][-1]
    for splits, column_parts in ((6, 1), (3, 2), (2, 1)):
        grid = {"threads": 6, "splits": splits, "column_parts": column_parts}
        choice = changed(Direct(), problem, target, **grid, depth=64, packing=packing)
        assert_right(problem, target, choice, both_sides=False)


def test_a_split_reduction_keeps_integer_sums_exact():
    (problem,) = parse("--matmul --dt=u8:s8:s32 1x40001:40001x3")
    target = replace(BEST, threads=4)
    kernel = build_kernel(problem, target, changed(Direct(), problem, target, threads=4, splits=4, column_parts=1))
    dst = kernel(
        src=np.full((1, 40001), 255, np.uint8), weights=np.tile(np.array([-128, 127, -1], np.int8), (40001, 1))
    )
    assert dst.tolist() == [[255 * 40001 * weight for weight in (-128, 127, -1)]]


@pytest.mark.parametrize(
    "line",
    [
        f"--conv {NHWC} --attr-post-ops=sum+relu mb3ic37ih13oc83kh3ph1",
        f"--conv {NHWC} --dt=bf16 --attr-post-ops=gelu_erf mb1ic70ih7oc21kh3ph1",
        "--conv --stag=abx --wtag=abx --dtag=aBx16b --dir=BWD_D mb2ic21ih12oc24kh3ph1sh2",
    ],
)
@every_isa
def test_winograd_shared_by_points_is_right(line, target):
    (problem,) = parse(line)
    for threads in (2, 7):
        team = replace(target, threads=threads)
        choice = changed(Winograd(), problem, team, threads=threads, column_parts=1, sharing="points", tiles=6)
        assert_right(problem, team, choice, both_sides=False)


@pytest.mark.parametrize("solver", [Direct(), Winograd()], ids=lambda solver: solver.id)
def test_a_config_from_before_a_parameter_was_added_keeps_its_meaning(solver):
    (problem,) = parse(f"--conv {NHWC} mb1ic64ih7oc64kh3ph1")
    target, old_values = replace(BEST, threads=4), solver.added_parameters
    full = changed(solver, problem, target, threads=4, column_parts=2, **old_values)
    stored = replace(full, revision=1, config={k: v for k, v in full.config.items() if k not in old_values})
    assert solver.adapt(problem, target, stored.config) == full.config
    assert busy_share(problem, target, stored) == busy_share(problem, target, full)
    assert_right(problem, target, stored)


def test_a_grid_that_does_not_divide_the_threads_is_refused():
    (problem,) = parse("--matmul 1x4096:4096x256")
    target = replace(BEST, threads=4)
    with pytest.raises(InvalidConfig, match="must divide threads"):
        build_kernel(problem, target, changed(Direct(), problem, target, threads=4, splits=4, column_parts=2))
