"""Times a lookup that the client remembers, and `tunery tune` of a problem that is already tuned."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit

import tunery

DESCRIPTOR = "--conv --attr-post-ops=sum+relu mb1ic64ih56oc64kh3ph1"
CALLS = 20_000


def cached_lookup_microseconds(client: tunery.Client, problem: tunery.Problem) -> float:
    assert client.lookup(problem).match == "exact"
    return statistics.median(timeit.repeat(lambda: client.lookup(problem), number=CALLS, repeat=7)) / CALLS * 1e6


def command_seconds() -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "tunery.cli", "tune", DESCRIPTOR, "--seconds=0.1"]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(TUNERY_HOME=home, TUNERY_SERVER="", TUNERY_BUNDLE="", TUNERY_BASELINE="off")
        command_seconds()
        print(f"tune, with nothing to measure  {statistics.median(command_seconds() for _ in range(5)):.2f} s")
        with tunery.Client() as client:
            for what in ("the same object", "an equal problem"):
                microseconds = cached_lookup_microseconds(client, tunery.parse(DESCRIPTOR)[0])
                print(f"cached lookup of {what:17} {microseconds:.2f} us")
