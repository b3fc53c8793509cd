"""How often `tunery compare` finds a planted slowdown, and how often it reports one in a build beside itself.

    python -m benchmarks.compare [--runs 10] [--stored]

The planted build runs every kernel and then waits 15% as long again. A run counts as found if the command exits with 3.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from tests.compare.builds import slower_build, this_build
from tunery.native.machine import default_threads

WORKLOAD = ("--conv mb1ic64ih28oc64kh3ph1", "--matmul 64x256:256x512", "--softmax 256x1024")
PLANTED = 1.15

_TUNE = """
import sys, tunery
folder, count, threads, *descriptors = sys.argv[1:]
with tunery.Client(threads=int(threads)) as client:
    problems = [tunery.parse(descriptor)[0] for descriptor in descriptors]
    for number in range(int(count)):
        tunery.write_bundle(client.tune(problems, 0.3, force=True).wait(), f"{folder}/{number}.json")
"""


def tune(python: Path, folder: Path, count: int, threads: int) -> list[Path]:
    """Bundles of that many separate tunings."""
    folder.mkdir()
    subprocess.run([python, "-c", _TUNE, folder, str(count), str(threads), *WORKLOAD], check=True)
    return [folder / f"{number}.json" for number in range(count)]


def report(title: str, python: Path, runs: list[list[object]]) -> None:
    print(title)
    found = 0
    for arguments in runs:
        start = time.perf_counter()
        done = subprocess.run(
            [python, "-m", "tunery.cli", "compare", "--json", *map(str, arguments)], stdout=subprocess.PIPE
        )
        comparison = json.loads(done.stdout)
        found += done.returncode == 3
        changes = (each["change"] for each in (comparison, *comparison["problems"]))
        shown = "  ".join("{ratio:.2f} ({interval})".format(**change) for change in changes)
        print(f"  exit {done.returncode} in {time.perf_counter() - start:.1f} s: {shown}", flush=True)
    print(f"  slower in {found} of {len(runs)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--stored", action="store_true", help="compare the stored times of separate tunings")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory, runs = Path(name), arguments.runs
        os.environ.update(TUNERY_HOME=f"{name}/home", TUNERY_BASELINE="off")
        plain, planted = this_build(directory), slower_build(directory / "build", PLANTED)
        count = runs if arguments.stored else 1
        olds = tune(plain, directory / "old", count, arguments.threads)
        same = tune(plain, directory / "same", count, arguments.threads)
        slow = tune(planted, directory / "slow", count, arguments.threads)
        how = [] if arguments.stored else ["--old-python", plain]
        for title, python, news in (("a planted slowdown", planted, slow), ("a build beside itself", plain, same)):
            report(title, python, [[olds[run % count], news[run % count], *how] for run in range(runs)])


if __name__ == "__main__":
    main()
