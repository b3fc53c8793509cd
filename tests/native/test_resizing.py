"""A plan runs fewer rows, on the weights as it packed them, or a cache of another length."""

from dataclasses import replace

import pytest

from tests.native.harness import SUPPORTED_TARGETS, guarded, sample_choices, target_for
from tunery.native import machine
from tunery.native.kernel import Kernel
from tunery.native.registry import find_solver
from tunery.native.resizing import with_cache_length, with_fewer_rows
from tunery.readers import parse
from tunery.workers.check import Checker

TARGETS = [SUPPORTED_TARGETS[-1], *map(target_for, machine.supported_isas(models=True)[-1:])]
LAYERS = [
    "--attr-post-ops=add:f32:3+mul:f32:1+mul:f32:2 mb130ic600oc70",
    "--dt=bf16 mb64ic64oc40",
    "mb32ic200oc1",
    "--dt=f32:s4:f32 --attr-scales=wei:3:f16:1x32 --src-dyn-quant-group-size=32 mb130ic96oc70",
    "--dt=f32:s8:f32 --attr-scales=wei:per_oc --src-dyn-quant-group-size=64 mb40ic64oc40",
]


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.hardware.isa)
@pytest.mark.parametrize("line", LAYERS)
def test_every_config_is_right_at_fewer_rows(line, target):
    (larger,) = parse(f"--ip --dir=FWD_B --stag=ab --dtag=ab {line}")
    problems = [replace(larger, batch=rows) for rows in (2, 15, larger.batch - 1)]
    checkers = [Checker(problem, guarded) for problem in problems]
    for choice in sample_choices(larger, target, count=3):
        solver = find_solver(choice.solver, larger, target)
        plan = solver.plan(larger, target, choice.config)
        for problem, checker in zip(problems, checkers, strict=True):
            smaller = with_fewer_rows(plan, problem.batch)
            smaller.pack = plan.pack
            verdict = checker.check(Kernel(problem, smaller, {}), solver.is_exact(problem, choice.config))
            assert verdict.correct, f"{verdict.detail}\n  {problem}\n  {choice}"


@pytest.mark.parametrize(
    "line",
    [
        "--attention --tag=acbd:cabd:cabd:acbd 2x6x1x16:2x3x{0}x16",
        "--attention --tag=acbd:cabd:cabd:acbd 2x2x3x24:2x2x{0}x24:2x1x3x{0}",
        "--attention --tag=cabd --dt=bf16 1x4x2x16:1x1x{0}x16:1x4x2x1",
        "--concat --stag=cabd:acbd --dtag=cabd --axis=2 2x3x{0}x8:2x3x2x8",
    ],
)
def test_every_config_is_right_at_another_length_of_the_cache(line):
    target = SUPPORTED_TARGETS[-1]
    first, *problems = (parse(line.format(length))[0] for length in (20, 2, 63))
    checkers = [Checker(problem, guarded) for problem in problems]
    for choice in sample_choices(first, target, count=2):
        plan = find_solver(choice.solver, first, target).plan(first, target, choice.config)
        for problem, length, checker in zip(problems, (2, 63), checkers, strict=True):
            regrown = with_cache_length(plan, length)
            assert regrown or choice.solver == "concat"
            assert not regrown or checker.check(Kernel(problem, regrown, {})).correct, f"{problem}\n  {choice}"


@pytest.mark.parametrize("options", ["--tag=abcd", "--tag=cabd --causal=top_left"])
def test_attention_whose_strides_or_limits_would_change_is_planned_afresh(options):
    (problem,), target = parse(f"--attention {options} 1x2x3x16:1x2x20x16"), SUPPORTED_TARGETS[-1]
    solver = find_solver("attention_rows", problem, target)
    assert with_cache_length(solver.plan(problem, target, solver.default(problem, target)), 21) is None
