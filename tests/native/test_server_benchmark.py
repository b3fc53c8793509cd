"""The one command for a large machine, rehearsed on tiny layers."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
def test_its_quick_mode_checks_and_times_every_part():
    command = [sys.executable, "-m", "benchmarks.server", "--quick", "--threads=2"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("geometric mean") == 3
    assert "From one core to all" in done.stdout
    assert "11 of 11 checks passed" in done.stdout
