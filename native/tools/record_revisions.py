"""Records a digest of each solver's code beside its revision, so that a test notices when only the code changes.

python -m native.tools.record_revisions                      # after raising revisions, or adding a solver
python -m native.tools.record_revisions --unchanged [ID...]  # speed and meaning are as before, of these or of all
python -m native.tools.record_revisions --sources ID         # lists what the digest covers
"""

import argparse
import hashlib
import sys
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from tunery.native.registry import all_solvers

from .solver_sources import Sources

ROOT = Path(__file__).parents[1]
RECORD = ROOT / "revisions.txt"
_HEADING = "# Written by python -m native.tools.record_revisions: each solver's id, revision and digest.\n"


class State(NamedTuple):
    revision: int
    digest: str


def current(root: Path = ROOT) -> dict[str, State]:
    sources = Sources(root)
    own = {name: solver for name, solver in all_solvers().items() if solver.__module__.startswith("tunery.")}
    return {name: State(solver.revision, _digest(sources.of(type(solver)))) for name, solver in own.items()}


def recorded(path: Path = RECORD) -> dict[str, State]:
    rows = (line.split() for line in path.read_text().splitlines() if line.strip() and not line.startswith("#"))
    return {name: State(int(revision), digest) for name, revision, digest in rows}


def record(states: dict[str, State], unchanged: Collection[str], path: Path = RECORD) -> None:
    """Refuses if a solver's code has changed, unless its revision is higher or it is among the `unchanged`."""
    if unknown := set(unchanged) - states.keys():
        sys.exit(f"there is no solver {min(unknown)}")
    before = {name: state for name, state in recorded(path).items() if name in states}
    if lowered := [name for name, old in before.items() if states[name].revision < old.revision]:
        sys.exit(f"a revision must never go down, but that of {', '.join(lowered)} did")
    changed = (name for name, old in before.items() if states[name] != old and states[name].revision == old.revision)
    if unexplained := " ".join(name for name in changed if name not in unchanged):
        sys.exit(
            f"the code of these solvers has changed: {unexplained}\n"
            "Raise the revision of each whose speed, or the meaning of whose configs, may differ.\n"
            "Name the others after --unchanged."
        )
    lines = (f"{name} {revision} {digest}\n" for name, (revision, digest) in sorted(states.items()))
    path.write_text(_HEADING + "".join(lines))


def _digest(code: dict[str, str]) -> str:
    """Without the names, so that moving a definition or a file changes nothing."""
    return hashlib.sha256("\n".join(sorted(code.values())).encode()).hexdigest()[:16]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--unchanged", nargs="*", metavar="ID")
    parser.add_argument("--sources", choices=all_solvers(), metavar="ID")
    arguments = parser.parse_args()
    if arguments.sources:
        print(*sorted(Sources(ROOT).of(type(all_solvers()[arguments.sources]))), sep="\n")
    else:
        states = current()
        record(states, states.keys() if arguments.unchanged == [] else arguments.unchanged or ())


if __name__ == "__main__":
    main()
