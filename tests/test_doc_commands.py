"""The manual's shell commands run, or say why not. Either way, tunery understands their options."""

import re
import shlex
import sys

import pytest

from tests.fleet.commands import run_script
from tests.test_docs import PAGES
from tunery.cli import main

_BLOCK = re.compile(r"^(<!-- not run: .*? -->\n)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_CALL = re.compile(r"^(?:\w+=\S+ )*tunery (.*?)(?: [|>&].*)?$", re.MULTILINE)
_LOG = "onednn_verbose,v1,primitive,exec,cpu,matmul,brg_matmul:avx512_core,undef,{},,,8x16:16x16,0.01".format(
    "src:f32::blocked:ab::f0 wei:f32::blocked:ab::f0 dst:f32::blocked:ab::f0"
)
# The files that the pages speak of, and short searches.
_PRELUDE = f"""
set -e
echo {_LOG} | tee run.log > model.log
ln -s {shlex.quote(sys.prefix)} old-venv
tunery() {{ if [ "$1" = tune ]; then command tunery "$@" --seconds 0.05; else command tunery "$@"; fi; }}
"""
_ASSUMED = {"compare.md": "tunery tune model.log\n"}
_RUN_ELSEWHERE = {"fleet.md"}  # tests/fleet/test_docs.py


def _blocks(page):
    return [(not reason, language, text) for reason, language, text in _BLOCK.findall(page.read_text())]


def _script(page):
    return "".join(text for runs, language, text in _blocks(page) if runs and language == "sh")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_line_is_understood(page, monkeypatch):
    for module, _ in main.COMMANDS.values():
        monkeypatch.setattr(f"tunery.cli.{module}.run", lambda arguments: 0)
    for _, language, text in _blocks(page):
        assert language not in ("", "bash", "shell", "console"), "a block of commands is `sh`, and output is `text`"
        for call in _CALL.findall(text.replace("\\\n", "")) if language == "sh" else ():
            assert main.run(shlex.split(call, comments=True)) == 0, call


@pytest.mark.parametrize(
    "page", [page for page in PAGES if _script(page) and page.name not in _RUN_ELSEWHERE], ids=lambda page: page.name
)
def test_commands_run_in_order(page, tmp_path):
    script = _script(page)
    if "tunery compile" in script:
        pytest.importorskip("triton")
    status, output = run_script(_PRELUDE + _ASSUMED.get(page.name, "") + script, tmp_path)
    assert status == 0, output
