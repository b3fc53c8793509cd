"""The one command for a GPU, as far as it can go without one."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from benchmarks.gpu import checks, tuning
from benchmarks.gpu.layers import Group, real_groups
from tests.gpu.processes import needs_torch, needs_triton
from tunery.native.gpu.hardware import INTERPRETER_HARDWARE, NOMINAL_HARDWARE, LocalGpu
from tunery.native.registry import all_solvers, default_choice, solvers_for
from tunery.primitives.results import Trial
from tunery.primitives.target import Target
from tunery.workers.devices.gpu import Gpu


@needs_triton
@needs_torch
def test_it_rehearses_in_the_interpreter():
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu", "--minutes=60"],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2 of 2 kernels match float64" in done.stdout and "times the baseline's speed" in done.stdout
    assert "on the worst layer" in done.stdout and "split products are as accurate as f32" in done.stdout
    assert "7 of 7 kernels give Triton's results" in done.stdout


def test_each_of_its_problems_has_a_solver():
    groups = real_groups()
    assert sum(groups[3].counts.values()) == 53  # ResNet-50's convolutions
    for hardware in NOMINAL_HARDWARE.values():
        solvers = {solvers_for(problem, Target(hardware, 1))[0].id for group in groups for problem in group.counts}
        assert solvers == {solver.id for solver in all_solvers().values() if "cuda" in solver.device}


def test_what_there_is_no_time_for_is_named_and_fails_it(capsys):
    device = Gpu(LocalGpu(INTERPRETER_HARDWARE, "cpu", "interpreter"), 1)
    target = Target(NOMINAL_HARDWARE["cuda:90"], 1)
    assert not checks.match_float64(checks.real_checks(target), device, target, deadline=0)
    assert not tuning.tune(None, real_groups()[:1], deadline=0, longest=1)
    out = capsys.readouterr().out
    assert "NOT CHECKED" in out and "NOT TUNED --conv" in out and "goal" not in out


def simulated(overhead, default_microseconds=1):
    """Whether the real groups pass in seven minutes, each problem taking `overhead` beside its search, and the time."""
    searches = []
    answer = SimpleNamespace(microseconds=1, baseline_microseconds=1, default_microseconds=default_microseconds)

    def tune(problem, seconds):
        searches.append(seconds)
        return SimpleNamespace(wait=lambda timeout: [answer])

    clock = SimpleNamespace(monotonic=lambda: sum(searches) + overhead * len(searches))
    with mock.patch.multiple(tuning, time=clock, describe=lambda *_: ""):
        passed = tuning.tune(SimpleNamespace(tune=tune, trials=lambda _: []), real_groups(), deadline=420, longest=30)
    return passed, clock.monotonic()


@pytest.mark.parametrize("overhead", [1, 4, 7])
def test_the_searches_fill_the_time_that_the_rest_leaves(overhead):
    passed, seconds = simulated(overhead)
    assert passed and 400 < seconds < 420


def test_a_default_that_is_wrong_fails_it():
    assert not simulated(1, default_microseconds=None)[0]


def test_the_report_weighs_layers_by_their_count_and_shows_each_way_of_working():
    one, other = list(real_groups()[2].counts)[:2]
    answers = [SimpleNamespace(microseconds=10, baseline_microseconds=theirs) for theirs in (14, 9)]
    assert tuning.verdict(Group("", {one: 4, other: 1}, 1.2, 1.0), answers).splitlines() == [
        "1.30 times the baseline's speed; the goal of 1.2 is met",
        "0.90 on the worst layer; the goal of 1.0 is missed",
    ]
    plain = default_choice(one, Target(NOMINAL_HARDWARE["cuda:90"], 1))
    boxed, wrong = (replace(plain, config={**plain.config, "loads": loads}) for loads in ("descriptors", "boxes"))
    trials = [
        Trial(choice, "unchecked", (time,)) for choice, time in ((plain, 12), (boxed, 10), (boxed, 11), (wrong, 1))
    ]
    answer = SimpleNamespace(**vars(answers[0]), problem=one, choice=boxed, default_microseconds=12)
    *_, summary, fault = tuning.describe(answer, [*trials, Trial(wrong, "wrong", detail="why")]).splitlines()
    assert summary.strip() == "3 configs, 1 failed; us: default 12.0, loads=descriptors 10.0, loads=runs 12.0"
    assert fault.strip() == f"wrong: {wrong}: why"
