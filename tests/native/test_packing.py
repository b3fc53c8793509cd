"""Configs that name the same packing pack the same bytes, so that one copy of the weights serves every shape."""

from dataclasses import replace

import numpy as np
import pytest

from tests.checks.problems import random_problem
from tests.native.harness import SUPPORTED_TARGETS, assert_right, sample_choices
from tunery.native.contraction.direct import Direct
from tunery.native.registry import find_solver, solvers_for
from tunery.primitives.errors import InvalidConfig
from tunery.primitives.layouts import ANY
from tunery.readers import parse

BEST = SUPPORTED_TARGETS[-1]


def resized(problem, rows):
    if problem.op == "matmul":
        return replace(problem, src_shape=(*problem.src_shape[:-2], rows, problem.src_shape[-1]))
    return replace(problem, batch=rows)


def without_epilogue(problem):
    """So that nothing but src and dst depends on the rows."""
    return replace(problem, weights_layout=ANY, post_ops=(), bias_type=None)


def packed_bytes(solver, problem, target, config):
    chance = np.random.default_rng(0)
    specs = {name: spec for name, spec in problem.inputs.items() if name.startswith("weights")}
    arrays = {name: chance.integers(1, 100, spec.shape).astype(spec.dtype) for name, spec in specs.items()}
    return solver.plan(problem, target, config).pack(arrays).tobytes()


def assert_promise(problem):
    """Returns how many times a packing was met again."""
    seen, repeats = {}, 0
    for seed, rows in enumerate((1, 2, 37)):
        sized, target = resized(problem, rows), replace(BEST, threads=(1, 6, 2)[seed])
        for choice in sample_choices(sized, target, 3, seed):
            solver = find_solver(choice.solver, sized, target)
            packing = solver.packing(sized, target, choice.config)
            assert packing is not None
            repeats += packing in seen
            packed = packed_bytes(solver, sized, target, choice.config)
            assert seen.setdefault(packing, packed) == packed, (sized, choice)
    return repeats


@pytest.mark.parametrize("op", ["conv", "deconv", "ip", "matmul"])
def test_equal_packings_of_random_problems_are_equal_bytes(op):
    problems = [random_problem(op, seed) for seed in range(16)]
    assert sum(assert_promise(without_epilogue(each)) for each in problems if "weights" in each.inputs) > 50


LAYERS = [
    "--matmul --stag=abc --dtag=abc 1x8x96:1x96x200",
    "--matmul --dt=bf16 --stag=ab --dtag=ab 8x96:96x200",
    "--matmul --dt=u8:s8:u8 --attr-scales=wei:per_oc 8x96:96x200",
    "--matmul --dt=f32:s8:f32 --attr-scales=wei:per_oc 8x96:96x200",
    "--ip --dt=bf16 mb8ic70oc130",
    "--ip mb8ic10ih3oc70",
    "--conv mb2ic24ih9oc70kh3ph1",
    "--conv --dir=BWD_D mb2ic24ih10oc40kh3ph1sh2",
    "--conv --stag=abx --dtag=abx mb2ic16ih5iw6oc40kh1kw3ph0pw1",
    "--conv --dt=bf16 mb2ic3ih15oc40kh7ph3sh2",
    "--conv g48mb2ic48ih9oc48kh3ph1",
]


@pytest.mark.parametrize("line", LAYERS)
def test_a_layer_keeps_any_packing_at_any_number_of_rows(line):
    (problem,) = parse(line)
    assert assert_promise(problem)
    for first_rows, rows in ((1, 19), (19, 1)):
        first, other = resized(problem, first_rows), resized(problem, rows)
        for choice in sample_choices(first, BEST, 2)[::2]:
            solver = find_solver(choice.solver, other, BEST)
            packing = solver.packing(first, BEST, choice.config)
            config = solver.with_packing(other, BEST, solver.default(other, BEST), packing)
            solver.validate(other, BEST, config)
            assert packed_bytes(solver, other, BEST, config) == packed_bytes(solver, first, BEST, choice.config)
        assert_right(other, BEST, solver.choice(config), both_sides=False)


def test_a_config_that_has_the_packing_is_kept():
    (problem,) = parse("--conv mb2ic24ih9oc70kh3ph1")
    for choice in sample_choices(problem, BEST):
        solver = find_solver(choice.solver, problem, BEST)
        packing = solver.packing(problem, BEST, choice.config)
        assert solver.with_packing(problem, BEST, choice.config, packing) == choice.config


def test_a_packing_that_no_config_has_is_refused():
    (problem,) = parse("--conv mb2ic24ih9oc70kh3ph1")
    (winograd,) = (solver for solver in solvers_for(problem, BEST) if solver.id == "winograd")
    for packing in (None, winograd.packing(problem, BEST, winograd.default(problem, BEST))):
        with pytest.raises(InvalidConfig, match="cannot pack"):
            Direct().with_packing(problem, BEST, Direct().default(problem, BEST), packing)


@pytest.mark.parametrize("line", ["--matmul --wtag=ab 8x96:96x200", "--ip --dir=BWD_W mb8ic70oc130", "--softmax 8x96"])
def test_what_packs_nothing_ahead_promises_nothing(line):
    (problem,) = parse(line)
    for solver in solvers_for(problem, BEST):
        assert solver.packing(problem, BEST, solver.default(problem, BEST)) is None


@pytest.mark.parametrize("rows", [1, 7, 300])
def test_a_large_team_stays_busy_with_any_packing(rows):
    (problem,) = parse(f"--matmul {rows}x4096:4096x2048")
    target, default = replace(BEST, threads=64), Direct().default(problem, replace(BEST, threads=64))
    for tile in Direct().space(problem, target)["tile"]:
        packing = Direct().packing(problem, target, {**default, "tile": tile})
        config = Direct().with_packing(problem, target, default, packing)
        Direct().validate(problem, target, config)
        assert Direct().plan(problem, target, config).busy_threads > 0.8 * 64, config
