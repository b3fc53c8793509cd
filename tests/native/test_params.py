"""Python's parameters and the C++ structs that are generated from them cannot drift apart."""

import subprocess
import sys
from dataclasses import make_dataclass
from pathlib import Path

import pytest

from tunery.native import _core
from tunery.native.params.gemm import PeakParams

GENERATOR = Path(__file__).parents[2] / "native/tools/generate_params.py"


def test_the_generated_headers_are_up_to_date():
    subprocess.run([sys.executable, GENERATOR, "--check"], check=True)


@pytest.mark.parametrize(("name", "added"), [("PeakParams", [("added", int, 0)]), ("NewParams", [])])
def test_a_module_that_was_built_before_a_change_says_so(name, added):
    changed = make_dataclass(name, added, bases=(PeakParams,), frozen=True, kw_only=True)
    with pytest.raises(ValueError, match=f"built with another {name}"):
        _core.plan("portable", [changed(threads=1, dot="f32", instructions=1)])
