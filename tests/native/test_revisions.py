"""A solver's code must not change while its revision stays, or stored winners would pass for current."""

import re
import shutil

import pytest

from native.tools import record_revisions
from native.tools.record_revisions import ROOT, State
from native.tools.solver_sources import Sources
from tunery.native.registry import all_solvers


@pytest.fixture(scope="module")
def today():
    return record_revisions.current()


def test_each_solver_is_as_it_was_recorded(today):
    recorded = record_revisions.recorded()
    changed = sorted(name for name in today.keys() | recorded.keys() if today.get(name) != recorded.get(name))
    assert not changed, (
        "raise the revision of each whose speed or meaning may differ, and run python -m native.tools.record_revisions"
    )


def test_every_file_of_a_kernel_counts_for_some_solver(today):
    sources = Sources(ROOT)
    covered = {name for solver in today for name in sources.of(type(all_solvers()[solver]))}
    of_no_solver = {"compressed/quantizer.cpp", "amx/peak.cpp", "gemm/peak.cpp", "isa/registry.cpp", "params/kernels.h"}
    assert {name for name in sources.cpp.keys() - covered if not name.startswith("core/")} <= of_no_solver


def test_an_edit_changes_the_digests_of_the_solvers_that_depend_on_it_and_of_no_other(today, tmp_path):
    root = shutil.copytree(ROOT, tmp_path / "native", ignore=shutil.ignore_patterns("__pycache__", "*.so"))

    def edit(name, pattern, replacement):
        text, count = re.subn(pattern, replacement, (root / name).read_text(), flags=re.MULTILINE)
        assert count
        (root / name).write_text(text)

    def changed():
        return {name for name, state in record_revisions.current(root).items() if state != today[name]}

    edit("src/isa/vec.h", r";$", ' ;  // "a" comment\n/* another\'s\n */')
    edit("tunery/native/solvers/softmax.py", r'^    """(?=.*"""$)', '    # A comment.\n\n    """Reworded: ')
    edit("tunery/native/solvers/softmax.py", r"^    id = .*", r"\g<0>\n    revision = 99")
    assert changed() == set()

    edit("src/norm/softmax_columns.cpp", r"\Z", "int added;")
    edit("tunery/native/solvers/norm.py", r'^    id = "lrn"', r"\g<0>\n    added = 1")
    edit("tunery/native/gpu/kernels/epilogue.py", r"^@triton.jit", r"@added\n\g<0>")
    assert changed() == {"softmax_columns", "lrn"} | {name for name in today if name.startswith("gpu_")}

    edit("src/gemm/float_tiles.cpp", r"\Z", "int added;")
    assert {"direct", "winograd", "direct_gradient"} <= (found := changed()) and "pool" not in found


def test_recording_takes_a_raised_revision_or_the_word_that_nothing_changed(tmp_path):
    path = tmp_path / "revisions.txt"
    path.write_text("kept 1 aa\nraised 2 aa\ngone 1 aa\n")
    states = {"kept": State(1, "bb"), "raised": State(3, "bb"), "new": State(1, "cc")}
    with pytest.raises(SystemExit, match="has changed: kept\n"):
        record_revisions.record(states, [], path)
    with pytest.raises(SystemExit, match="never go down"):
        record_revisions.record(states | {"raised": State(1, "aa")}, ["kept"], path)
    record_revisions.record(states, ["kept"], path)
    assert record_revisions.recorded(path) == states
