"""What can be said of a config without a GPU: that the interpreter runs it right, and what it compiles to."""

import re
import subprocess
import tempfile

from tunery.native.gpu.hardware import INTERPRETER_HARDWARE
from tunery.native.gpu.programs import Multiply, MultiplyPieces
from tunery.native.kernel import build_kernel
from tunery.native.registry import find_solver
from tunery.primitives.target import Target
from tunery.workers.check import Checker

INTERPRETER = Target(INTERPRETER_HARDWARE, 1)
_MATRIX_INSTRUCTIONS = {
    "sm80": r"\bmma\.sync",
    "sm90": r"\bwgmma\.mma|\bmma\.sync",
    "gfx90a": "v_mfma",
    "gfx942": "v_mfma",
}


def assert_matches_float64(problem, choice):
    """The check's second run on the same data is left out: the watch sees all that could change its bits here."""
    from tests.gpu.memory import watched
    from tunery.workers.devices.gpu_bench import OnHost

    find_solver(choice.solver, problem, INTERPRETER).validate(problem, INTERPRETER, choice.config)
    with watched():
        kernel = build_kernel(problem, INTERPRETER, choice)
        verdict = Checker(problem).check(OnHost(kernel, kernel.device))
    assert verdict.correct, verdict.detail


def assert_compiles(problem, choice, target, may_spill=False):
    """With matrix instructions for every product, but for `dot=f32` on NVIDIA's, which have none."""
    from tunery.native.gpu.compiler import compile_launch

    solver, hardware = find_solver(choice.solver, problem, target), target.hardware
    solver.validate(problem, target, choice.config)
    for launch in solver.launches(problem, target, choice.config):
        program, kernel = launch.program, compile_launch(launch, hardware)
        name, text = type(program).__name__, kernel.asm["amdgcn" if hardware.device == "hip" else "ptx"]
        multiplies = isinstance(program, Multiply | MultiplyPieces) and program.steps  # a phase may have no taps
        if multiplies and (getattr(program, "dot", None), hardware.device) != ("f32", "cuda"):
            assert re.search(_MATRIX_INSTRUCTIONS[hardware.isa], text), f"{name} has no matrix instruction"
        assert ("cp.async.bulk.tensor" in text) == bool(launch.descriptors)
        assert not getattr(kernel.metadata, "global_scratch_size", 0), f"{name} needs an allocator, and we set none"
        if not may_spill:
            spilt = _spilt_bytes(kernel)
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
