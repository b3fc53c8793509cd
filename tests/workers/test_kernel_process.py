import subprocess
import sys

import pytest

from tests.fleet.services import wait_for
from tests.workers import solvers
from tests.workers.processes import has_ended
from tunery.native.registry import default_choice
from tunery.primitives.errors import Error
from tunery.primitives.results import Choice
from tunery.workers.crowding import CrowdMeter
from tunery.workers.devices.registry import open_device
from tunery.workers.kernel_process import KernelProcess, TrialFailed

HANG_FOR_GOOD = """
from tests.workers import plugin, solvers
from tunery.native.machine import local_target
from tunery.native.registry import default_choice
from tunery.workers.devices.registry import open_device
from tunery.workers.kernel_process import KernelProcess

process, target = KernelProcess(open_device()), local_target(1)
process.open(solvers.STUCK, target)
process.check(default_choice(solvers.STUCK, target), patience=3600)
"""


@pytest.fixture
def pid_file(plugins, monkeypatch, tmp_path):
    monkeypatch.setenv("HANGING_PID_FILE", str(tmp_path / "pid"))
    return tmp_path / "pid"


def test_a_hung_kernel_process_dies_with_a_killed_parent(pid_file):
    with subprocess.Popen([sys.executable, "-c", HANG_FOR_GOOD]) as parent:
        try:
            wait_for(pid_file.exists, "the kernel to hang")
        finally:
            parent.kill()
    wait_for(lambda: has_ended(int(pid_file.read_text())), "its end")


def test_a_checkpoint_ends_a_request_and_its_process(pid_file, target):
    def checkpoint():
        if pid_file.exists():
            raise InterruptedError

    with KernelProcess(open_device(), checkpoint) as process:
        process.open(solvers.STUCK, target)
        with pytest.raises(InterruptedError):
            process.check(default_choice(solvers.STUCK, target), patience=3600)
        assert has_ended(int(pid_file.read_text()))


def test_an_invalid_config_is_refused_and_a_process_that_died_while_idle_is_replaced(plugins, process, target):
    process.open(solvers.SCRIPTED, target)
    with pytest.raises(TrialFailed, match="too large") as failure:
        process.check(Choice("test.scripted", 1, {"tile": 8, "block": 4, "cheat": "no"}), patience=600)
    assert failure.value.status == "invalid"
    child = process._child[0]
    child.kill()
    child.wait()
    assert process.check(Choice("test.scripted", 1, {"tile": 1, "block": 1, "cheat": "no"}), patience=600).correct


def test_a_process_that_cannot_start_is_an_error(process, target, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/bin/false")
    with pytest.raises(Error, match="the kernel process exited with status 1"):
        process.open(solvers.matmul(8), target)


def test_a_peak_from_a_busy_moment_is_replaced(plugins, monkeypatch):
    monkeypatch.setattr("tunery.workers.kernel_process._PEAKS_LAST", 0)
    with KernelProcess(solvers.UnsteadyCpu(**vars(open_device()))) as process:
        assert [process.peaks(1)["f32"] for _ in range(3)] == [40, 100, 100]


def test_a_peak_from_a_crowded_machine_is_withheld_and_measured_again(plugins, monkeypatch):
    crowded = iter([True, False])
    monkeypatch.setattr("tunery.workers.kernel_process._NO_PEAKS_LAST", 0)
    monkeypatch.setattr(CrowdMeter, "is_crowded", lambda _: next(crowded))
    with KernelProcess(solvers.UnsteadyCpu(**vars(open_device()))) as process:
        assert [process.peaks(1) for _ in range(3)] == [{}, {"f32": 100}, {"f32": 100}]


def test_a_burst_on_a_crowded_machine_says_so(scripted, target, monkeypatch):
    monkeypatch.setattr(CrowdMeter, "is_crowded", lambda _: True)
    scripted.open(solvers.SCRIPTED, target)
    burst = scripted.time(default_choice(solvers.SCRIPTED, target), 600, 0.001, 1e9, ())
    assert burst.crowded and not burst.calm and not burst.disturbed
