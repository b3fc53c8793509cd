"""The kernels for VNNI and AVX-VNNI on a processor that lacks them, where vpdpbusd.c stands in for the instruction."""

import ctypes
import subprocess
from pathlib import Path

import pytest

from tests.native.harness import guarded, target_for
from tunery.native import _core
from tunery.native.kernel import Kernel
from tunery.native.registry import find_solver
from tunery.readers import parse
from tunery.workers.check import Checker

ON_THE_FLY = "--attr-scales=wei:per_ocic:f16:32x1 --src-dyn-quant-group-size=32"
CASES = [
    ("compressed", "product", f"--dt=f32:s8:f32 {ON_THE_FLY} 15x96:96x37"),
    ("compressed", "product", f"--dt=f32:s4:f32 {ON_THE_FLY} 15x96:96x37"),
    ("compressed", "product", f"--dt=f32:u8:f32 {ON_THE_FLY} --attr-zero-points=wei:per_ocic:u8:32x1 1x64:64x70"),
    ("direct", "dot", "--dt=u8:s8:s32 13x70:70x67"),
    ("direct", "dot", "--dt=s8:s8:f32 --attr-zero-points=src:common:3 7x37:37x20"),
]


@pytest.fixture(scope="module")
def modelled(tmp_path_factory):
    """How many instructions the model has run."""
    if "avx2_fma" not in _core.supported_isas():
        pytest.skip("this processor lacks AVX2")
    library = tmp_path_factory.mktemp("vnni") / "vpdpbusd.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", Path(__file__).with_name("vpdpbusd.c"), "-o", library], check=True)
    model = ctypes.CDLL(library)
    model.start_model()
    yield ctypes.c_long.in_dll(model, "modelled")
    model.stop_model()


@pytest.mark.parametrize(("base", "extension"), [("avx2_fma", "avx2_vnni"), ("avx512_core", "avx512_vnni")])
@pytest.mark.parametrize(("solver_id", "parameter", "line"), CASES)
def test_a_product_of_quads_is_right(modelled, base, extension, solver_id, parameter, line):
    if base not in _core.supported_isas() or extension in _core.supported_isas():
        pytest.skip(f"this processor lacks {base}, or the other tests run {extension} itself")
    (problem,), target, before = parse(f"--matmul {line}"), target_for(base), modelled.value
    solver = find_solver(solver_id, problem, target)
    config = {**solver.default(problem, target), parameter: "u8s8"}
    kernel = Kernel(problem, solver.plan(problem, target, config), solver.layouts(problem, config))
    verdict = Checker(problem, guarded).check(kernel)
    assert verdict.correct, verdict.detail
    assert modelled.value > before
