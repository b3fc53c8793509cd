"""All that can be checked without a GPU. The tests take a sample of it.

python -m tests.gpu.sweep interpret [--draws N]   # every case, and N random configs of each kind, against float64
python -m tests.gpu.sweep compile [TARGET...]     # every case, and the defaults of the benchmark's layers
"""

import argparse
import functools
import re
import subprocess
import sys
import tempfile
import time

from benchmarks.gpu.checks import distinct_checks
from benchmarks.gpu.layers import real_groups
from tests.gpu.cases import cases
from tests.gpu.draws import DRAWS, draw
from tests.gpu.processes import prepare
from tunery.native.gpu.hardware import INTERPRETER_HARDWARE, NOMINAL_HARDWARE
from tunery.native.gpu.programs import Multiply, MultiplyPieces
from tunery.native.kernel import build_kernel
from tunery.native.registry import default_choice, find_solver
from tunery.primitives.target import Target
from tunery.workers.devices.registry import open_device

INTERPRETER = Target(INTERPRETER_HARDWARE, 1)
_MATRIX_INSTRUCTIONS = {
    "sm80": r"\bmma\.sync",
    "sm90": r"\bwgmma\.mma|\bmma\.sync",
    "gfx90a": "v_mfma",
    "gfx942": "v_mfma",
}


def assert_matches_float64(problem, choice):
    from tests.gpu.memory import watched

    find_solver(choice.solver, problem, INTERPRETER).validate(problem, INTERPRETER, choice.config)
    with watched():
        kernel = build_kernel(problem, INTERPRETER, choice)
        verdict = open_device("cuda:0").bench(problem, INTERPRETER).check(kernel, exact=True)
    assert verdict.correct, verdict.detail


def assert_compiles(problem, choice, target, may_spill=False):
    """With matrix instructions for every product, but for `dot=f32` on NVIDIA's, which have none."""
    from tunery.native.gpu.compiler import assembly, compile_launch

    solver, hardware = find_solver(choice.solver, problem, target), target.hardware
    solver.validate(problem, target, choice.config)
    for launch in solver.launches(problem, target, choice.config):
        program, text = launch.program, assembly(launch, hardware)
        name = type(program).__name__
        if isinstance(program, MultiplyPieces) or (
            isinstance(program, Multiply) and (program.dot, hardware.device) != ("f32", "cuda")
        ):
            assert re.search(_MATRIX_INSTRUCTIONS[hardware.isa], text), f"{name} has no matrix instruction"
        assert ("cp.async.bulk.tensor" in text) == bool(launch.descriptors)
        if not may_spill:
            spilt = _spilt_bytes(compile_launch(launch, hardware))
            assert not spilt, f"{name} spills {spilt} bytes in each thread"


def _spilt_bytes(kernel):
    import triton

    if "amdgcn" in kernel.asm:
        return int(re.search(r"\.private_segment_fixed_size:\s*(\d+)", kernel.asm["amdgcn"])[1])
    with tempfile.NamedTemporaryFile() as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    return int(re.search(r"STACK:(\d+)", usage)[1])


def _to_interpret(draws):
    for name, check in distinct_checks(cases("f16"), INTERPRETER).items():
        yield "cases", name, check, assert_matches_float64
    for seed in range(draws):
        for kind in DRAWS:
            yield "random configs", f"{kind} {seed}", draw(kind, seed, INTERPRETER), assert_matches_float64


def _to_compile(names):
    for name in names:
        target = Target(NOMINAL_HARDWARE[name], 1)
        compiles = functools.partial(assert_compiles, target=target)
        for group in real_groups():
            for problem in group.counts:
                yield f"defaults for {name}", group.name, (problem, default_choice(problem, target)), compiles
        for case, check in distinct_checks(cases("bf16"), target).items():
            is_default = check[1] == default_choice(check[0], target)
            yield f"cases for {name}", case, check, functools.partial(compiles, may_spill=not is_default)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=("interpret", "compile"))
    parser.add_argument("targets", nargs="*", default=list(NOMINAL_HARDWARE))
    parser.add_argument("--draws", type=int, default=50)
    parser.add_argument("--match", default="", help="only checks whose kind and name match this pattern")
    arguments = parser.parse_args()
    prepare(interpret := arguments.action == "interpret")
    outcomes = {}
    for kind, name, (problem, choice), check in (
        _to_interpret(arguments.draws) if interpret else _to_compile(arguments.targets)
    ):
        if re.search(arguments.match, f"{kind}: {name}"):
            start = time.process_time()
            try:
                check(problem, choice)
            except Exception as error:  # the interpreter has its own
                print(f"FAILED {kind}: {name}: {error}\n    {problem}\n    {choice}", flush=True)
                outcomes.setdefault(kind, []).append(False)
            else:
                print(f"{time.process_time() - start:5.1f} s  {kind}: {name}", flush=True)
                outcomes.setdefault(kind, []).append(True)
    for kind, passed in outcomes.items():
        print(f"{sum(passed)} of {len(passed)} {kind} passed")
    return int(not all(map(all, outcomes.values())))


if __name__ == "__main__":
    sys.exit(main())
