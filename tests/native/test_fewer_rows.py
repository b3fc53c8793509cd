"""A linear layer's plan runs any smaller number of rows, on the weights as it packed them."""

from dataclasses import replace

import pytest

from tests.native.harness import SUPPORTED_TARGETS, guarded, sample_choices, target_for
from tunery.native import machine
from tunery.native.contraction.fewer_rows import with_fewer_rows
from tunery.native.kernel import Kernel
from tunery.native.registry import find_solver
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
