"""Compiling candidates on other cores."""

import os
from unittest import mock

import pytest

import tunery
from tests.gpu.processes import needs_triton
from tests.workers import solvers
from tunery.native.gpu.hardware import INTERPRETER_HARDWARE, NOMINAL_HARDWARE, LocalGpu
from tunery.native.registry import default_choice
from tunery.primitives.results import Choice
from tunery.primitives.target import Target
from tunery.workers.compilers import Compilers, compiler_count
from tunery.workers.devices.gpu import Gpu
from tunery.workers.task import Task
from tunery.workers.tuner import tune

HOPPER = Gpu(LocalGpu(NOMINAL_HARDWARE["cuda:90"], "cuda:0", "nominal"), 1)
TARGET, RELU = Target(HOPPER.hardware, 1), tunery.Eltwise(shape=(99,))


@needs_triton
def test_a_choice_is_given_once_its_kernel_is_in_tritons_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    good, bad = default_choice(RELU, TARGET), Choice("unknown", 1, {})
    with Compilers(HOPPER, 1) as compilers:
        ready = compilers.when_ready(RELU, TARGET, [bad, good])
        assert [(choice, len(list(tmp_path.glob("*/*.cubin")))) for choice in ready][1] == (good, 1)


def test_a_wait_can_be_abandoned_and_leaves_no_process(tmp_path, monkeypatch):
    (tmp_path / "stuck.py").write_text(
        f"import os, time\nopen(f'{tmp_path}/{{os.getpid()}}.pid', 'w')\ntime.sleep(3600)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("TUNERY_PLUGINS", "stuck")
    monkeypatch.syspath_prepend(tmp_path)

    def checkpoint():
        if any(tmp_path.glob("*.pid")):
            raise TimeoutError

    with pytest.raises(TimeoutError), Compilers(HOPPER, 1, checkpoint) as compilers:
        next(compilers.when_ready(RELU, TARGET, [default_choice(RELU, TARGET)]))
    with pytest.raises(ProcessLookupError):
        os.kill(int(next(tmp_path.glob("*.pid")).stem), 0)


def test_a_search_that_is_asked_ahead_still_tries_every_config_and_finds_the_best(scripted, target):
    trials = []
    with Compilers(scripted.device, 4) as compilers, mock.patch.object(compilers, "_compile") as compile_one:
        outcome = tune(Task(solvers.SCRIPTED, target, 3600), scripted, trials.append, compilers=compilers)
    assert outcome.answer.config == {"tile": 5, "block": 2, "cheat": "no"}
    compiled = [call.args[2] for call in compile_one.call_args_list]
    assert len(compiled) == 60 and set(compiled) == {trial.choice for trial in trials}


def test_only_a_real_gpu_has_compilers_and_they_leave_a_core_and_memory(monkeypatch):
    monkeypatch.setattr("tunery.workers.compilers.default_threads", lambda: 8)
    for free, count in ((1 << 40, 7), (5 << 30, 2)):
        monkeypatch.setattr(Gpu, "free_bytes", lambda _, free=free: free)
        assert compiler_count(HOPPER) == count
    assert compiler_count(Gpu(LocalGpu(INTERPRETER_HARDWARE, "cpu", "interpreter"), 1)) == 0
