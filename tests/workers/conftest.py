import dataclasses
from pathlib import Path

import pytest

from tests.workers.solvers import SOLVERS, ScriptedCpu
from tunery.native import registry
from tunery.native.machine import local_target
from tunery.workers.devices.registry import open_device
from tunery.workers.kernel_process import KernelProcess


@pytest.fixture
def plugins(monkeypatch):
    """The test solvers, here and in every process that is started."""
    monkeypatch.setattr(registry, "_SOLVERS", dict(registry._SOLVERS))
    registry.register(*SOLVERS)
    monkeypatch.setenv("TUNERY_PLUGINS", "tests.workers.plugin")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=":")


@pytest.fixture
def target():
    return local_target(1)


@pytest.fixture
def process():
    with KernelProcess(open_device()) as process:
        yield process


@pytest.fixture(scope="module")
def _scripted_process():
    cpu = open_device()
    with KernelProcess(ScriptedCpu(*(getattr(cpu, field.name) for field in dataclasses.fields(cpu)))) as process:
        yield process


@pytest.fixture
def scripted(plugins, monkeypatch, _scripted_process):
    """A kernel process with scripted times, for a tuner that sees only the test solvers."""
    monkeypatch.setattr(registry, "_SOLVERS", {solver.id: solver for solver in SOLVERS})
    return _scripted_process
