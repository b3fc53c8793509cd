"""Checks more kernels than the test suite has time for. Run it as `python -m tests.scripts.sweep`."""

import argparse
import faulthandler
import sys
from dataclasses import replace
from pathlib import Path

from tests.checks.problems import DRAWS, random_problem
from tests.native.harness import SUPPORTED_TARGETS, assert_right, sample_choices
from tunery.native.machine import local_target
from tunery.primitives.errors import Error
from tunery.readers import read

_THREADS = (1, 2, 3, 4, 6, 7, 16)
_TOO_LARGE_TO_HOLD_TWICE = 64 << 20


def failures(cases):
    """Prints each problem's first. The current case is announced first, so that a crash leaves its name behind."""
    count = total = 0
    reported = set()
    for problem, target, choice in cases:
        print(f"\r\033[K{problem} on {target.hardware.isa}: {choice or 'default'}", end="", file=sys.stderr, flush=True)
        total += 1
        try:
            assert_right(problem, target, choice, both_sides=problem.nbytes < _TOO_LARGE_TO_HOLD_TWICE)
        except (AssertionError, Error) as failure:
            count += 1
            if problem not in reported:
                print(f"\nFAILED {failure}", flush=True)
            reported.add(problem)
    print(f"\r\033[K{total - count} of {total} right", flush=True)
    return count


def from_files(paths):
    for path in paths:
        for problem in read(path):
            yield problem, local_target(), None


def at_random(ops, seeds, large):
    for seed in seeds:
        for op in ops:
            problem = random_problem(op, seed, large)
            target = replace(SUPPORTED_TARGETS[seed % len(SUPPORTED_TARGETS)], threads=_THREADS[seed % len(_THREADS)])
            for choice in sample_choices(problem, target, seed=seed):
                yield problem, target, choice


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    modes = parser.add_subparsers(dest="mode", required=True)
    files = modes.add_parser("files", help="every problem in these files, at full size, on its default config")
    files.add_argument("paths", nargs="+", type=Path)
    random = modes.add_parser("random", help="random problems, on random configs and each instruction set in turn")
    random.add_argument("first_seed", type=int)
    random.add_argument("last_seed", type=int)
    random.add_argument("--ops", nargs="+", choices=DRAWS, default=list(DRAWS))
    random.add_argument("--large", action="store_true", help="with tensors of up to some megabytes")
    given = parser.parse_args()
    faulthandler.enable()
    if given.mode == "files":
        return bool(failures(from_files(given.paths)))
    return bool(failures(at_random(given.ops, range(given.first_seed, given.last_seed + 1), given.large)))


if __name__ == "__main__":
    sys.exit(main())
