"""The example that passes each kernel's output straight to the next."""

import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "layout_chain.py"


def test_the_network_matches_float64_in_every_layout():
    rows = [line.split() for line in subprocess.check_output([sys.executable, EXAMPLE], text=True).splitlines()]
    chosen, *given = (row[3] for row in rows)
    assert given == ["abcd", "acdb", "aBcd8b", "aBcd16b"]
    assert chosen in given
    assert max(float(row[-1]) for row in rows) < 1e-5
