"""This machine as a target."""

import os
import platform
import subprocess
import sys

import pytest

from tunery.native import machine
from tunery.native.topology import Topology
from tunery.primitives.errors import Error


def test_each_cap_on_the_instruction_set_makes_a_class_of_its_own(monkeypatch):
    names = set()
    for isa in machine.supported_isas():
        monkeypatch.setenv("TUNERY_MAX_ISA", f" {isa.upper()} ")
        assert machine.local_hardware().isa == isa
        names.add(machine.local_hardware().name)
    assert len(names) == len(machine.supported_isas())


def test_a_cap_never_raises_the_instruction_set():
    assert machine.local_hardware("amx").isa == machine.supported_isas()[-1]


def test_an_unknown_cap_is_refused(monkeypatch):
    monkeypatch.setenv("TUNERY_MAX_ISA", "sse2")
    with pytest.raises(Error, match=r"TUNERY_MAX_ISA must be one of portable, .* not 'sse2'"):
        machine.local_target()


def test_the_class_describes_the_processor_and_not_the_host():
    hardware = machine.local_hardware()
    assert hardware.model
    assert platform.node() not in hardware.model.split()
    assert 0 < hardware.l1_bytes <= hardware.l2_bytes


@pytest.mark.parametrize("threads", [0, -1, 1025, 2.0, "2", True])
def test_an_impossible_thread_count_is_refused(threads):
    with pytest.raises(Error, match="threads must be"):
        machine.local_target(threads)


@pytest.mark.parametrize("bind", ["false", "true"])
@pytest.mark.parametrize("cpus", [1, 2])
def test_threads_default_to_what_the_process_was_given_also_when_openmp_binds_it(cpus, bind):
    given = frozenset(sorted(os.sched_getaffinity(0))[:cpus])
    script = f"import os; os.sched_setaffinity(0, {given}); from tunery.native.machine import *"
    script += "; print(default_threads(), *sorted(allowed_cpus()))"
    output = subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "OMP_PROC_BIND": bind})
    assert list(map(int, output.split())) == [Topology().default_threads(given, os.environ), *sorted(given)]


def test_a_target_follows_omp_num_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (machine.local_target().threads, machine.local_target(3).threads) == (1, 3)
