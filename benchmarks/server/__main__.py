"""Checks and times tunery on a large machine beside PyTorch's oneDNN, in under ten minutes: `make benchmark-server`.

It prints each type on all cores, f32 from one core to all, a chain of layers on one team, and small teams side by side.
Every kernel is compared with float64 before it is timed, and the exit status is 1 if one is wrong. Run it on an idle
machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from typing import Any

from benchmarks.server.layers import TYPES, Layer, chain_layer, layers, scaled_layers
from tunery.native import machine
from tunery.native.solver import thread_counts

Row = dict[str, Any]
GOALS = {"f32": 1.8, "bf16": 1.0, "int8": 1.0}  # on a processor with AMX
MOST_TEAM_SIZES = 7


def measure(task: str, threads: int, some: list[Layer], options: argparse.Namespace) -> list[Row]:
    """In a process of its own, since OpenMP reads its cores and its binding only once."""
    cpus = machine.team_cpus(threads)
    # Pinned threads suit both libraries best. But the teams of several callers would all be pinned to the same cores.
    pinning = {} if task == "callers" else {"OMP_PROC_BIND": "close", "OMP_PLACES": "cores"}
    request = {"task": task, "threads": threads, "layers": some, "seconds": options.seconds, "quick": options.quick}
    with tempfile.TemporaryDirectory() as home:  # never time the winners of an earlier build
        settings = {"TUNERY_HOME": home, "TUNERY_SERVER": "", "TUNERY_BUNDLE": "", "TUNERY_BASELINE": "off"}
        # PyTorch's tensors get no huge pages either, and NumPy's threads must not spin beside the kernels.
        fairness = {"NUMPY_MADVISE_HUGEPAGE": "0", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": str(threads)}
        fairness["ONEDNN_CACHE_CONTEXT_UNSAFE"] = "1"  # or PyTorch sets its int8 primitives up again on every call
        done = subprocess.run(
            [sys.executable, "-m", "benchmarks.server.measure", json.dumps(request)],
            env={**os.environ, **settings, **fairness, **pinning},
            preexec_fn=lambda: os.sched_setaffinity(0, cpus),
            stdout=subprocess.PIPE,
        )
    if done.returncode:
        sys.exit(f"measuring {task} on {threads} threads failed with status {done.returncode}")
    rows: list[Row] = json.loads(done.stdout.splitlines()[-1])
    return rows


def verdict(row: Row) -> str:
    return f"WRONG: {row['fault']}" if row["fault"] else "right"


def print_types(rows: list[Row], threads: int) -> None:
    print(f"\nEach type on {threads} threads, beside {rows[0]['peer']}. A ratio is PyTorch's time over tunery's.")
    print(f"{'layer':<28}{'type':<6}{'PyTorch us':>11}{'tunery us':>11}{'ratio':>7}{'G op/s':>9}  {'solver':<19}check")
    for dtype in TYPES:
        own = [row for row in rows if row["type"] == dtype]
        for row in own:
            times = f"{row['theirs']:11.1f}{row['ours']:11.1f}{row['theirs'] / row['ours']:7.2f}"
            speed = row["flops"] / row["ours"] / 1e3
            print(f"{row['name']:<28}{dtype:<6}{times}{speed:9.0f}  {row['solver']:<19}{verdict(row)}")
        mean = statistics.geometric_mean(row["theirs"] / row["ours"] for row in own)
        print(f"{'geometric mean':<28}{dtype:<6}{mean:29.2f}  (the goal with AMX is {GOALS[dtype]})", flush=True)


def print_scaling(by_threads: dict[int, list[Row]]) -> None:
    print("\nFrom one core to all, in f32. A speedup is over the same library on one thread.")
    print(
        f"{'layer':<28}{'threads':>7}{'PyTorch us':>12}{'speedup':>9}{'tunery us':>11}{'speedup':>9}{'ratio':>7}  check"
    )
    for alone in by_threads[1]:
        for threads, rows in by_threads.items():
            (row,) = (row for row in rows if (row["name"], row["type"]) == (alone["name"], "f32"))
            theirs = f"{row['theirs']:12.1f}{alone['theirs'] / row['theirs']:9.1f}"
            ours = f"{row['ours']:11.1f}{alone['ours'] / row['ours']:9.1f}"
            print(f"{row['name']:<28}{threads:7}{theirs}{ours}{row['theirs'] / row['ours']:7.2f}  {verdict(row)}")


def print_chain(row: Row, threads: int) -> None:
    print(f"\nA chain of {row['length']} layers ({row['name']}) on {threads} threads, in us a layer: {verdict(row)}")
    print(f"PyTorch {row['theirs']:.1f}, tunery kernel by kernel {row['apart']:.1f}, on one team {row['ours']:.1f}")


def print_callers(rows: list[Row]) -> None:
    print("\nThe same chain for several callers at once, each with a team, on default configs.")
    print(f"{'callers':>7}{'threads each':>14}{'chains a second':>17}  check")
    for row in rows:
        print(f"{row['callers']:7}{row['threads']:14}{row['rate']:17.0f}  {verdict(row)}")


def team_sizes(threads: int) -> list[int]:
    """One, and the largest powers of two below all threads."""
    return sorted({1, *thread_counts(machine.local_target(threads))[-MOST_TEAM_SIZES:]} - {threads})


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks.server", description=__doc__)
    parser.add_argument("--threads", type=int, help="of the largest team (default: the cores of one NUMA node)")
    parser.add_argument("--seconds", type=float, default=2, help="the tuning budget of each layer; 0 takes defaults")
    parser.add_argument(
        "--quick", action="store_true", help="a rehearsal on tiny, untuned layers, with no useful times"
    )
    options = parser.parse_args()
    if options.threads is not None and not 1 <= options.threads <= machine.MAX_THREADS:
        parser.error(f"--threads must be between 1 and {machine.MAX_THREADS}")
    if options.quick:
        options.seconds = 0
    threads = options.threads or machine.default_threads()
    print(f"{machine.local_hardware().name}: {threads} threads, of {len(machine.allowed_cpus())} CPUs", flush=True)

    chain = chain_layer(options.quick)
    *typed, chained = measure("layers and chain", threads, [*layers(options.quick), chain], options)
    print_types(typed, threads)
    smaller = {size: measure("layers", size, scaled_layers(options.quick), options) for size in team_sizes(threads)}
    if smaller:
        print_scaling({**smaller, threads: typed})
    print_chain(chained, threads)
    callers = measure("callers", threads, [chain], options)
    print_callers(callers)

    rows = [*typed, *(row for some in smaller.values() for row in some), chained, *callers]
    right = sum(not row["fault"] for row in rows)
    print(f"\n{right} of {len(rows)} checks passed")
    sys.exit(right < len(rows))


main()
