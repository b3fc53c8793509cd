"""The names that programs may rely on."""

import ast
import subprocess
import sys
from pathlib import Path

import tunery


def test_type_checkers_see_the_names_that_programs_get():
    tree = ast.parse(Path(tunery.__file__).read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.module != "typing"]
    declared = {alias.asname: node.module for node in imports for alias in node.names}
    assert sorted(declared) == tunery.__all__
    for name, module in declared.items():
        assert getattr(tunery, name) is getattr(sys.modules[module], name)


def test_a_command_can_start_its_server_before_it_loads_a_large_library():
    program = "import sys, tunery.cli.main, tunery.cli.tune, tunery.cli.lookup; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout.split()
    assert "tunery.client.embedded" in loaded
    assert not {"numpy", "grpc", "rich", "sqlalchemy"} & set(loaded)
