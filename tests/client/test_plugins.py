"""The example of docs/plugins.md, installed as a package, and plug-ins that are broken."""

import re
import subprocess
import tomllib
from pathlib import Path

import pytest

import tunery
from tests.client.answers import matmul, winner
from tests.client.processes import TUNERY, script
from tunery.native import plugins, registry

PAGE = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text()
MODULE, USE = re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
PROJECT = tomllib.loads(re.search(r"^```toml\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)[1])["project"]


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(source, entry_points):
        (tmp_path / "blas_solver.py").write_text(source)
        (info := tmp_path / "blas_solver-1.dist-info").mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: blas-solver\nVersion: 1\n")
        lines = [f"[{plugins.GROUP}]", *(f"{name} = {value}" for name, value in entry_points.items())]
        (info / "entry_points.txt").write_text("\n".join(lines))
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")

    return install


_AFTERWARDS = """
with tunery.Client(threads=1) as client:
    winners = tunery.read_bundle(BUNDLE)
    problems = [answer.problem for answer in winners]
    client.import_answers(winners)
    print(*(answer.match for answer in client.lookup_many([problem, *problems])))
    job = client.retune_stale(seconds=0.1)
    job.wait()
    print(*sorted(f"{task.problem.src_shape[0]}:{task.trials > 0}" for task in job.tasks))
    print(*(answer.match for answer in client.lookup_many(problems)), client.retune_stale().status.total)
    try:
        client.tune(problems[-1], solvers="blas").wait()
    except tunery.TuningFailed as error:
        print(error)
"""


def test_the_example_runs_and_sends_back_to_tuning_only_what_it_applies_to(install, tmp_path):
    lineups, target = registry.local_build().lineups, tunery.Client(threads=1).target
    taken = matmul(m=8, src_layout="ab", weights_layout="ab", dst_layout="ab")
    problems = [matmul(m=9, src_type="bf16"), taken, *tunery.parse("--softmax 8x64")]
    tunery.write_bundle([winner(each, target, solvers=lineups[each.op]) for each in problems], tmp_path / "bundle")
    assert [answer.problem for answer in tunery.read_bundle(tmp_path / "bundle")] == problems
    install(MODULE, PROJECT["entry-points"][plugins.GROUP])
    use = USE.replace("Client()", "Client(threads=1)")
    program = script(tmp_path, f"BUNDLE = {str(tmp_path / 'bundle')!r}\n{use}{_AFTERWARDS}")
    before, retuned, after, failure = subprocess.check_output(program, text=True).splitlines()
    assert before.split()[0] in ("nearest", "default") and before.split()[1:] == ["exact", "stale", "exact"]
    assert (retuned, after) == ("8:True 9:False", "exact exact exact 0")
    assert re.search("no solver named blas runs this softmax .*; those that do: softmax_", failure)


_BROKEN = """
from tunery.native.solvers.pool import PoolSolver

class Fine(PoolSolver):
    id = "fine"

class Usurper(PoolSolver):
    pass

class Nameless(PoolSolver):
    id = None

class Untyped(PoolSolver):
    id, problem_type = "untyped", "pool"
"""


def test_a_client_names_each_broken_plugin_and_goes_on_with_the_others(install, tmp_path, monkeypatch):
    faults = {
        "Absent": "AttributeError: module 'blas_solver' has no attribute 'Absent'",
        "Usurper": "its id 'pool' is taken by tunery.native",
        "Nameless": "Nameless needs an id",
        "Untyped": "Untyped needs a problem_type",
        "__name__": "it is not a subclass of tunery.native.solver.Solver",
    }
    install(_BROKEN, {name.strip("_"): f"blas_solver:{name}" for name in [*faults, "Fine"]})
    (tmp_path / "raising.py").write_text("1 / 0")
    monkeypatch.setenv("TUNERY_PLUGINS", "raising")
    program = "import tunery.native.registry as r, tunery; tunery.Client(); print('fine' in r.all_solvers())"
    ran = subprocess.run(script(tmp_path, program), capture_output=True, text=True, check=True)
    assert ran.stdout == "True\n"
    for fault in [*faults.values(), "uninstall the package blas-solver", "TUNERY_PLUGINS names: ZeroDivisionError"]:
        assert fault in ran.stderr


def test_a_worker_refuses_to_start_with_a_broken_plugin(install, server):
    install("import a_library_that_is_missing", {"blas": "blas_solver:Blas"})
    ran = subprocess.run([*TUNERY, "worker", "--server", server.address], capture_output=True, text=True, timeout=200)
    assert ran.returncode and "No module named 'a_library_that_is_missing'" in ran.stderr
    assert "Traceback" not in ran.stderr


@pytest.mark.parametrize("solvers", [[], [3], "two\nlines", 7])
def test_solvers_must_be_named_by_id(solvers):
    with pytest.raises(tunery.Error, match="solvers must be one or more ids"), tunery.Client() as client:
        client.tune(matmul(), solvers=solvers)
