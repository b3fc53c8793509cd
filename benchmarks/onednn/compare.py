"""Tunes each case of the suite, checks the winner against float64, and times it in turns with oneDNN.

oneDNN comes from conda-forge through micromamba on first use, unless --prefix names an installation. Run it on an idle
machine. report.py turns the output into a table and a chart.
"""

import argparse
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

# oneDNN's tensors get no huge pages either, and NumPy's threads must not spin beside the kernels.
os.environ.update(NUMPY_MADVISE_HUGEPAGE="0", OPENBLAS_NUM_THREADS="1")

import suite

import tunery
from tunery.native.registry import find_solver
from tunery.workers.check import Checker

ONEDNN = "onednn=3.13.4"
BUILD = Path(__file__).resolve().parents[2] / "build" / "onednn"
ROUNDS = 3


def build_peer(prefix: Path | None) -> Path:
    BUILD.mkdir(parents=True, exist_ok=True)
    if prefix is None and not (prefix := BUILD / ONEDNN.replace("=", "-")).exists():
        subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", ONEDNN], check=True)
    source, binary = Path(__file__).with_name("time_primitive.cpp"), BUILD / "time_primitive"
    link = [f"-I{prefix}/include", f"-L{prefix}/lib", "-ldnnl", f"-Wl,-rpath,{prefix.resolve()}/lib"]
    subprocess.run(["c++", "-O2", "-std=c++17", source, *link, "-o", binary], check=True)
    return binary


def time_peer(binary: Path, case: suite.Case, threads: int) -> float:
    """oneDNN has two primitives for a fully-connected layer, and gets the faster. Infinite if it has none."""
    time.sleep(0.03)  # until tunery's threads have stopped spinning
    environment = dict(os.environ, OMP_NUM_THREADS=str(threads), OMP_PROC_BIND="true")
    microseconds = []
    for op in ("matmul", "ip") if case.params["op"] == "matmul" else (case.params["op"],):
        arguments = [f"{key}={value}" for key, value in (case.params | {"op": op}).items()]
        microseconds.append(float(subprocess.check_output([binary, *arguments], env=environment).split()[0]))
    return min(microseconds)


def time_call(run: Callable[[], None], seconds: float) -> float:
    nanoseconds: list[int] = []
    end = time.perf_counter() + seconds
    while len(nanoseconds) < 3 or time.perf_counter() < end:
        start = time.perf_counter_ns()
        run()
        nanoseconds.append(time.perf_counter_ns() - start)
    return statistics.median(nanoseconds) / 1e3


def compare(client: tunery.Client, binary: Path, case: suite.Case, seconds: float) -> str:
    if math.isinf(time_peer(binary, case, 1)):
        return f"{case.group:17} {case.name:48} oneDNN cannot run it on this processor"
    (problem,) = tunery.parse(case.line)
    (answer,) = client.tune(problem, seconds=seconds).wait()
    kernel, checker = client.kernel(problem), Checker(problem, seed=1)
    verdict = checker.check(kernel, find_solver(answer.solver, problem, answer.target).is_exact(problem, answer.config))
    if not verdict.correct:
        sys.exit(f"wrong result for {case.line}: {verdict.detail}")
    run = kernel.bind(**checker.timing_arrays(kernel))
    ours, theirs = [], []
    for _ in range(ROUNDS):
        theirs.append(time_peer(binary, case, answer.target.threads))
        time_call(run, 0.03)
        ours.append(time_call(run, 0.1))
    times = f"oneDNN {min(theirs):9.1f} us  tunery {min(ours):9.1f} us  {min(theirs) / min(ours):5.2f}x"
    return f"{case.group:17} {case.name:48} {times}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression over 'GROUP NAME'")
    parser.add_argument("--seconds", type=float, default=3, help="the tuning budget of each case")
    parser.add_argument("--prefix", type=Path, help="where oneDNN's include/ and lib/ are")
    options = parser.parse_args()
    cases = [case for case in suite.cases() if re.search(options.pattern, f"{case.group} {case.name}")]
    if not cases:
        sys.exit(f"no case matches {options.pattern!r}")
    binary = build_peer(options.prefix)
    with tempfile.TemporaryDirectory() as home:  # never time the winners of an earlier build
        os.environ.update(TUNERY_HOME=home, TUNERY_SERVER="", TUNERY_BUNDLE="", TUNERY_BASELINE="off")
        with tunery.Client() as client:
            for case in cases:
                print(compare(client, binary, case, options.seconds), flush=True)


if __name__ == "__main__":
    main()
