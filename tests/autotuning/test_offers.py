"""Kernels that a package offers by entry point: the example of docs/autotune.md, installed, and requests for it."""

import json
import os
import re
import subprocess
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tunery
from tests.client.processes import TUNERY, eventually, running, script
from tests.proto.samples import TARGET, matmul
from tests.server import peers
from tunery.autotuning.arguments import arguments_of
from tunery.autotuning.identity import spell
from tunery.primitives.user_kernel import UserKernel
from tunery.server import tokens
from tunery.workers.lock import lock_directory

PAGE = (Path(__file__).parents[2] / "docs/autotune.md").read_text()
MODULE = re.search(r"^```python\n(import numpy.*?)\n\n\nx = ", PAGE, re.MULTILINE | re.DOTALL)[1]
OFFERS = tomllib.loads(re.search(r"^```toml\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)[1])["project"]["entry-points"]
LINE = re.search(r'^tunery tune .*"(--kernel layouts.*)"', PAGE, re.MULTILINE)[1]
FRAGILE = """
import os, tunery
from tunery.autotuning import bench

bench._ForkedBench = bench._Bench  # as on a GPU

@tunery.tunable({"way": ["dies", "lives"]}, seconds=0.01)
def double(x, *, way):
    return os._exit(1) if way == "dies" else 2 * x
"""


@pytest.fixture
def installed(tmp_path):
    """The environment of a process that has the package."""
    (tmp_path / "layouts.py").write_text(MODULE)
    (tmp_path / "fragile.py").write_text(FRAGILE)
    (info := tmp_path / "layouts-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: layouts\nVersion: 1\n")
    more = {"dies": "os:abort", "fragile": "fragile:double"}
    groups = OFFERS | {"tunery.kernels.cpu": OFFERS["tunery.kernels.cpu"] | more}
    lines = [line for group, each in groups.items() for line in (f"[{group}]", *map("=".join, each.items()))]
    (info / "entry_points.txt").write_text("\n".join(lines))
    return {**os.environ, "PYTHONPATH": str(tmp_path)}


def test_a_worker_with_the_package_tunes_for_a_client_without_it(address, installed, tmp_path):
    as_worker, as_user = (tokens.create(tmp_path / "tunery.db", scope, [scope]) for scope in ("worker", "tune"))
    worker = [*TUNERY, "worker", "--server", address, "--token", as_worker, "--threads=1"]
    with running(worker, env=installed), tunery.Client(address, token=as_user, threads=1) as client:
        assert eventually(lambda: list(client.workers()))[0].offers == ("dies", "fragile", "layouts.transpose")
        job = client.tune(tunery.parse(f"--kernel dies\n{LINE}"), seconds=0.01, hardware="all")
        with pytest.raises(tunery.TuningFailed, match="--kernel dies: the process that called it ended with: Abort"):
            job.wait()
        answer = job.tasks[1].answer
        assert (answer.match, answer.seconds, answer.toolchain.compiler) == ("exact", 0.2, "python")
        assert job.tasks[1].trials >= 3 and answer.problem.digest and list(client.results()) == [answer]
        again = client.tune(answer.problem, seconds=0.01)
        assert again.wait() == [answer] and again.tasks[0].reused
        (forced,) = client.tune(answer.problem, seconds=0.01, force=True).wait()
        assert forced.measured_at > answer.measured_at and client.lookup(answer.problem) == forced
    use = "import layouts, numpy; print(layouts.transpose.answer(numpy.ones((512, 384), 'f')).measured_at)"
    settings = {"TUNERY_SERVER": address, "TUNERY_TOKEN": as_user}
    program = ["taskset", "-c", str(min(os.sched_getaffinity(0))), *script(tmp_path, use)]
    assert subprocess.check_output(program, env=installed | settings, text=True).strip() == str(forced.measured_at)


def test_the_command_gets_past_a_config_that_ends_its_process_and_names_what_is_not_offered(installed):
    lines = ["--kernel fragile x=float32[8]", "--kernel layouts.missing"]
    command = [*TUNERY, "tune", *lines, "--seconds=0.01", "--threads=1", "--json"]
    outcome = json.loads(subprocess.run(command, env=installed, capture_output=True).stdout)
    assert [answer["config"] for answer in outcome["answers"]] == [{"way": "lives"}]
    assert not list(lock_directory().glob("trial-*"))
    assert "offers layouts.missing in the entry points tunery.kernels.cpu" in outcome["unfinished"][0]["failure"]


def test_a_job_goes_to_the_classes_that_have_the_package(address):
    other = replace(TARGET, hardware=replace(TARGET.hardware, model="other"))
    user, sort = peers.User(address), UserKernel(name="sort")
    without = [peers.Worker(address, target) for target in (replace(TARGET, threads=TARGET.threads + 1), other)]
    having = peers.Worker(address, offers=["sort"])
    with peers.refused("NOT_FOUND", "offers the kernel srot; offered: sort"):
        user.tune(UserKernel(name="srot"))
    job = user.tune(sort, matmul(), target=None, classes={"all": True, "cold_weights": True})
    places = [(task.item, task.target.hardware.model, task.target.cold_weights) for task in user.tasks(job)]
    assert sorted(places) == sorted(
        [(0, TARGET.hardware.model, False), (1, TARGET.hardware.model, True), (1, "other", True)]
    )
    assert [worker.claim().problem.WhichOneof("op") for worker in (*without, having)] == ["matmul", "matmul", "kernel"]
    assert len(user.tune(sort, target=other).unserved) == 1


@given(arrays.array_shapes(min_dims=0, max_dims=3), st.sampled_from(["f2", "f8", "i1", "u8", "?"]), st.data())
def test_an_array_is_made_as_it_was_spelled(shape, dtype, data):
    steps = [slice(None, None, data.draw(st.sampled_from([1, 2, -1]))) for _ in shape]
    spelled = spell(np.zeros(shape, dtype)[(*steps, ...)].transpose(data.draw(st.permutations(range(len(shape))))))
    made = arguments_of([f"x={spelled}"])["x"]
    assert spell(made) == spelled and np.isfinite(made).all() and np.abs(made).max() < 100


def test_words_become_plain_values_or_a_clear_error():
    words = ["n=3", "scale=0.5", "bias=None", "axes=(0,1)", "a=float16", "call=exit(1)"]
    assert list(arguments_of(words).values()) == [3, 0.5, None, (0, 1), "float16", "exit(1)"]
    for words, message in [
        (["x=object[2]"], "cannot be an array of object"),
        ([f"x=float32[{2**40},{2**40}]/0,0"], "too large"),
        (["x=float32[2,2]/1"], "a stride for each"),
        (["n=1", "n=2"], "given twice"),
    ]:
        with pytest.raises(tunery.InvalidProblem, match=message):
            arguments_of(words)


def test_a_line_reads_as_people_type_it():
    workload = tunery.parse(
        "\ufeff# kernels\r\n  --KERNEL app.sort  n=3  # small\r\n--kernel app.sort n=3\r\n--softmax 8x8"
    )
    assert workload[0] == UserKernel(name="app.sort", arguments=("n=3",)) and list(workload.counts.values()) == [2, 1]
    for line in ("--kernel", "--kernel n=3", "--kernel app.sort x=float32[64, 8]"):
        with pytest.raises(tunery.InvalidProblem, match="line 1: --kernel takes a name"):
            tunery.parse(line)
