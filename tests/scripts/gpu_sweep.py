"""All that can be checked of the GPU kernels without a GPU. The tests take a sample of it.

python -m tests.scripts.gpu_sweep interpret            # every case, and random configs, against float64
python -m tests.scripts.gpu_sweep compile [TARGET...]  # every case, and defaults and starts of other problems
"""

import argparse
import functools
import os
import re
import sys

from benchmarks.gpu.checks import distinct_checks
from benchmarks.gpu.layers import real_groups
from tests.gpu.assertions import INTERPRETER, assert_compiles, assert_matches_float64
from tests.gpu.cases import cases, past_32_bits
from tests.gpu.draws import DRAWS, draw
from tests.gpu.processes import prepare
from tunery.native.gpu.hardware import NOMINAL_HARDWARE
from tunery.native.registry import default_choice, solvers_for
from tunery.primitives.target import Target


def _to_interpret(draws):
    for name, check in distinct_checks(cases("f16"), INTERPRETER).items():
        yield "cases", name, check, assert_matches_float64
    for seed in range(draws):
        for kind in DRAWS:
            yield "random configs", f"{kind} {seed}", draw(kind, seed, INTERPRETER), assert_matches_float64


def _to_compile(name, draws):
    """Only a default must not spill: any other config is timed before it is used."""
    target, groups = Target(NOMINAL_HARDWARE[name], 1), real_groups()

    def item(kind, title, problem, choice):
        check = functools.partial(assert_compiles, target=target, may_spill=choice != default_choice(problem, target))
        return f"{kind} for {name}", title, (problem, choice), check

    for group in groups:
        for index, problem in enumerate(group.counts):
            yield item("defaults", f"{group.name} {index}", problem, default_choice(problem, target))
    for problem in past_32_bits():
        yield item("wide defaults", problem.op, problem, default_choice(problem, target))
    for case, check in distinct_checks(cases("bf16"), target).items():
        yield item("cases", case, *check)
    for seed in range(draws):
        for kind in DRAWS:
            problem, _ = draw(kind, f"{name} {seed}", target)
            yield item("random defaults", f"{kind} {seed}", problem, default_choice(problem, target))
    for group in groups[:2]:
        (problem,) = group.counts
        (solver,) = solvers_for(problem, target)
        for index, config in enumerate(_of_each_kind(solver.starts(problem, target))):
            yield item("starts", f"{group.name} {index}", problem, solver.choice(config))


def _of_each_kind(configs):
    """The first of those that work in one way."""
    first = {}
    for config in configs:
        kind = config["dot"], config["cut_ahead"], config["loads"]
        first.setdefault((*kind, config["strip"] > 1, config["turns"] > 1, config["tile_n"] % 3 == 0), config)
    return first.values()


def _cpu_seconds():
    return sum(os.times()[:4])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=("interpret", "compile"))
    parser.add_argument("targets", nargs="*", default=list(NOMINAL_HARDWARE))
    parser.add_argument("--draws", type=int, default=20, help="random problems of each kind (default: 20)")
    parser.add_argument("--match", default="", help="only checks whose kind and name match this pattern")
    arguments = parser.parse_args()
    prepare(interpret := arguments.action == "interpret")
    to_compile = (item for name in arguments.targets for item in _to_compile(name, arguments.draws))
    outcomes = {}
    for kind, name, (problem, choice), check in _to_interpret(arguments.draws) if interpret else to_compile:
        if re.search(arguments.match, f"{kind}: {name}"):
            start = _cpu_seconds()
            try:
                check(problem, choice)
            except Exception as error:  # the interpreter has its own
                print(f"FAILED {kind}: {name}: {error}\n    {problem}\n    {choice}", flush=True)
                outcomes.setdefault(kind, []).append(False)
            else:
                print(f"{_cpu_seconds() - start:5.1f} s  {kind}: {name}", flush=True)
                outcomes.setdefault(kind, []).append(True)
    for kind, passed in outcomes.items():
        print(f"{sum(passed)} of {len(passed)} {kind} passed")
    return int(not all(map(all, outcomes.values())))


if __name__ == "__main__":
    sys.exit(main())
