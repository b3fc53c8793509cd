"""A processor's extensions leave its class the name that the first release gave it, and its stored configs valid."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.checks.problems import random_problem
from tunery.native import _core, machine
from tunery.native.registry import solvers_for
from tunery.primitives.errors import Error
from tunery.readers import parse

AVX2 = ["portable", "avx2_fma", "avx2_vnni"]
SAPPHIRE_RAPIDS = [*AVX2, "avx512_core", "avx512_vnni", "avx512_bf16", "amx"]
GRAVITON_3 = ["neon", "neon_dot", "neon_matrix"]


@pytest.mark.parametrize(
    ("isas", "cap", "label", "runs"),
    [
        (SAPPHIRE_RAPIDS, None, "avx512", "amx"),
        (SAPPHIRE_RAPIDS, "avx512", "avx512", "amx"),
        (SAPPHIRE_RAPIDS, "avx512_bf16", "avx512_bf16", "avx512_bf16"),
        (SAPPHIRE_RAPIDS, "avx512_vnni", "avx512_vnni", "avx512_vnni"),
        (SAPPHIRE_RAPIDS[:-1], "avx512_bf16", "avx512", "avx512_bf16"),
        (AVX2, None, "avx2", "avx2_vnni"),
        (AVX2, "avx2_fma", "avx2_fma", "avx2_fma"),
        (AVX2[:-1], None, "avx2", "avx2_fma"),
        (GRAVITON_3, None, "portable", "neon_matrix"),
        (GRAVITON_3, "portable", "portable", "neon_matrix"),
        (GRAVITON_3, "neon_dot", "neon_dot", "neon_dot"),
        (GRAVITON_3[:2], None, "portable", "neon_dot"),
    ],
)
def test_a_class_is_named_by_its_family(pretend, isas, cap, label, runs):
    pretend(isas)
    target = machine.local_target(max_isa=cap)
    assert (target.hardware.isa, machine.isa_of(target)) == (label, machine.ISAS[runs])


def test_another_machine_is_not_lent_this_ones_extensions(pretend):
    pretend(SAPPHIRE_RAPIDS)
    target = machine.local_target()
    assert machine.isa_of(replace(target, hardware=replace(target.hardware, model="another"))).amx is None


def test_the_model_of_amx_is_refused_where_it_cannot_run(pretend):
    pretend(GRAVITON_3)
    with pytest.raises(Error, match="cannot run amx_model"):
        machine.local_target(max_isa="amx_model")


NHWC = "--stag=axb --dtag=axb"
LINES = [
    "--matmul --dt=u8:s8:u8 64x1000:1000x96",
    "--matmul --dt=bf16 3x1000:1000x96",
    "--matmul --attr-fpmath=bf16 64x1000:1000x96",
    f"--conv {NHWC} --dt=u8:s8:u8 --attr-zero-points=src:common:3 mb1ic3ih20oc32kh7ph3",
    f"--conv {NHWC} mb2ic32ih20oc48kh3ph1",
    f"--conv {NHWC} g32mb1ic32ih20oc32kh3ph1",
]


@pytest.mark.parametrize(
    ("plain", "extended"),
    [
        ("portable", "neon"),
        ("portable", "neon_dot"),
        ("portable", "neon_matrix"),
        ("avx2", "avx2_vnni"),
        ("avx512", "amx"),
    ],
)
def test_extensions_only_widen_each_space(plain, extended):
    local = machine.local_target(2)
    old, new = (replace(local, hardware=replace(local.hardware, model="another", isa=isa)) for isa in (plain, extended))
    drawn = [random_problem(op, seed) for op in ("conv", "ip", "matmul") for seed in range(6)]
    for problem in [*drawn, *(parse(line)[0] for line in LINES)]:
        for solver in solvers_for(problem, old):
            before, after = solver.space(problem, old), solver.space(problem, new)
            assert before.keys() == after.keys()
            assert all(set(before[name]) <= set(after[name]) for name in before), (problem, before, after)
            for config in solver.starts(problem, old):
                solver.validate(problem, new, config)


@pytest.mark.skipif("avx2_fma" not in _core.supported_isas(), reason="tests/scripts/aarch64 checks Arm's")
def test_the_inner_loops_have_their_instructions_and_no_spills():
    if b"__asan_init" in Path(_core.__file__).read_bytes():
        pytest.skip("sanitizers use the stack")
    script = Path(__file__).parents[1] / "scripts" / "inner_loops.py"
    assert subprocess.run([sys.executable, script, _core.__file__], check=False).returncode == 0
