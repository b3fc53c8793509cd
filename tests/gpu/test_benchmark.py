"""The one command for a GPU, as far as it can go without one."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.gpu import real_groups
from tests.gpu.processes import needs_torch, needs_triton
from tunery.native.gpu.hardware import NOMINAL_HARDWARE
from tunery.native.registry import default_choice
from tunery.primitives.target import Target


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
    assert "7 of 7 kernels give Triton's results" in done.stdout


def test_each_of_its_problems_has_a_solver():
    groups = real_groups()
    assert sum(groups[2].counts.values()) == 53  # ResNet-50's convolutions
    for hardware in NOMINAL_HARDWARE.values():
        solvers = {default_choice(problem, Target(hardware, 1)).solver for group in groups for problem in group.counts}
        assert solvers == {"gpu_gemm", "gpu_implicit_gemm", "gpu_eltwise"}
