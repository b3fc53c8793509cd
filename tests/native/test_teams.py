"""One team of one size runs every kernel, alone or in a program, whatever number of threads each config asks for."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


def observe(**environment):
    # OpenMP's own spinning between calls is not what is watched here.
    environment = {**os.environ, "OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1", **environment}
    return json.loads(subprocess.check_output([sys.executable, Path(__file__).with_name("teams.py")], env=environment))


@pytest.fixture(scope="module")
def seen():
    return observe()


def test_a_program_gives_the_bits_of_its_kernels_one_by_one(seen):
    assert seen["program"] == seen["one by one"]
    assert len(set(seen["program"])) == 3


def test_no_thread_is_ended_or_started_between_layers_of_different_widths(seen):
    assert seen["threads that came or went"] == []


def test_members_without_work_go_to_sleep(seen):
    assert seen["others' share"] < 0.25


def test_several_callers_run_one_program_side_by_side(seen):
    assert seen["side by side"] == seen["program"] * 10


def test_a_program_runs_after_a_fork(seen):
    assert seen["fork"] == seen["program"][0]


def test_a_smaller_team_than_was_asked_for_gives_the_same_bits(seen):
    assert observe(OMP_THREAD_LIMIT="3")["program"] == seen["program"]
