"""The kernels on AMX, on the model of its instructions and on the hardware where there is any."""

from dataclasses import replace

import numpy as np
import pytest

from tests.checks.problems import random_problem
from tests.native.harness import assert_right, sample_choices, target_for
from tunery.native import _core, machine
from tunery.native.contraction import amx
from tunery.native.contraction.amx_check import find_fault
from tunery.native.kernel import build_kernel
from tunery.native.params.amx import AmxPeakParams, TileProduct, UnitParams
from tunery.native.registry import default_choice, solvers_for
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.readers import parse

MODELS = machine.supported_isas(models=True)
pytestmark = pytest.mark.skipif(not MODELS, reason="the model needs AVX2")
UNITS = [target_for(isa) for isa in [*MODELS, *({"amx"} & set(_core.supported_isas()))]]
NHWC = "--stag=axb --dtag=axb"


def amx_choices(problem, target, count=2, seed=0):
    return [choice for choice in sample_choices(problem, target, count, seed) if choice.solver.startswith("amx")]


def result(problem, target, **arrays):
    kernel = build_kernel(problem, target, amx_choices(problem, target)[0])
    with np.errstate(all="ignore"):
        return np.asarray(kernel(**arrays))


@pytest.mark.parametrize("op", ["conv", "deconv", "ip", "matmul"])
def test_random_problems(op):
    for seed in range(10):
        problem, target = random_problem(op, seed), UNITS[seed % len(UNITS)]
        for choice in amx_choices(problem, target, 1, seed)[-1:]:
            assert_right(problem, target, choice)


LINES = [
    # Every product, with remainders in the rows, the columns and the reduction.
    "--matmul --attr-post-ops=sum+relu 77x300:300x83",
    "--matmul --attr-fpmath=tf32 --bia_dt=f32 49x70:70x47",
    "--matmul --attr-fpmath=bf16 --stag=ba --wtag=ba 35x170:170x16",
    "--matmul --dt=f16 --stag=abc --wtag=abc --dtag=abc 3x5x40:3x40x33",
    "--matmul --dt=bf16 --stag=abdc --dtag=abcd 2x1x29x150:1x3x150x43",
    # Rows that are read in place, up to the tensor's very end.
    "--matmul --dt=bf16 --stag=ab --attr-post-ops=gelu_erf 101x320:320x70",
    "--matmul --dt=s8:s8:s32 --stag=ab 71x640:640x49",
    f"--conv {NHWC} --dt=u8:s8:u8 --attr-scales=wei:per_oc --attr-zero-points=src:common:7 g2mb2ic128ih5oc50kh1",
    # Lattices: shared padding, boxes cut short, strides, dilation and the phases of a gradient.
    f"--conv {NHWC} --alg=direct --attr-post-ops=sum+relu mb3ic37ih7oc50kh3ph1",
    f"--conv {NHWC} --dt=bf16 mb2ic40ih23oc35kh3ph1sh2",
    f"--conv {NHWC} --dt=bf16 mb2ic33id5oc17kd3pd2dd1",
    "--conv --stag=abx --wtag=abx --dtag=abx --dir=BWD_D --dt=bf16 mb2ic21ih17oc67kh5ph1sh3",
    f"--conv {NHWC} --dir=BWD_D mb2ic20ih9oc20kh1sh2",
    "--conv --stag=aBx8b --dtag=aBx16b --dt=bf16 g3mb2ic30ih7oc27kh3ph2dh1",
    "--ip --stag=abx --wtag=axb --dt=bf16 mb19ic35ih3oc20",
    # Zero points, in the padding and beyond what it can hold.
    f"--conv {NHWC} --dt=s8:s8:u8 --attr-scales=wei:per_oc --attr-zero-points=src:common:-3 mb2ic132ih8oc40kh3ph1",
    f"--deconv {NHWC} --dt=u8:s8:f32 --attr-zero-points=src:common:9 mb2ic70ih5oc20kh3ph1sh2",
    # Few input channels, folded along the width.
    f"--conv {NHWC} mb1ic3ih9iw150oc20kh7kw7ph3pw3sh2sw2",
    "--conv --stag=abx --dt=s8:s8:f32 --attr-zero-points=src:common:5 mb2ic19ih9oc17kh5ph6",
    # Winograd.
    f"--conv {NHWC} --attr-post-ops=sum+relu mb2ic70ih11oc40kh3ph1",
    "--conv --stag=abx --wtag=abx --dtag=abx --dir=BWD_D --attr-fpmath=tf32 mb1ic33ih14oc20kh3ph1sh2",
    # Gradients of the weights.
    f"--conv {NHWC} --wtag=axb --dir=BWD_WB --alg=direct mb3ic37ih9oc50kh3ph1",
    f"--conv {NHWC} --wtag=abx --dir=BWD_W --dt=bf16 mb5ic70ih13oc35kh3sh2",
    f"--conv {NHWC} --dir=BWD_W --attr-fpmath=bf16 g2mb3ic6ih21oc40kh7ph3sh2",
    "--conv --stag=abx --dtag=abx --dir=BWD_W --attr-fpmath=f16 mb2ic19id5oc17kd3pd2dd1",
    "--ip --dir=BWD_WB --dt=bf16 mb331ic100oc70",
]


@pytest.mark.parametrize("line", LINES)
def test_blocking(line):
    (problem,) = parse(line)
    for index, choice in enumerate(amx_choices(problem, UNITS[-1], 3)[::2]):
        assert_right(problem, UNITS[-1], choice, both_sides=index == 0)
    for target in UNITS[:-1]:
        assert_right(problem, target, amx_choices(problem, target)[-1], both_sides=False)


@pytest.mark.parametrize(
    "line",
    [
        "--matmul --attr-post-ops=sum+gelu_erf --bia-dt=f32 5x300:300x70",
        "--matmul --dt=bf16 --stag=ab --attr-post-ops=relu 37x320:320x40",
        "--matmul --dt=u8:s8:s32 3x4001:4001x37",
        f"--conv {NHWC} --dt=s8:s8:u8 --attr-scales=wei:per_oc --attr-zero-points=src:common:-3 mb2ic390ih4oc20kh3ph1",
        f"--conv {NHWC} --dt=u8:s8:f32 --attr-zero-points=src:common:-3 ic390ih4oc20kh3ph1",
        "--conv --stag=abx --dtag=aBx16b --dir=FWD_B --dt=bf16 g2mb1ic340ih5oc42kh3ph2",
        f"--conv {NHWC} --dir=BWD_D --dt=bf16 mb1ic18ih7oc170kh3ph1sh2",
    ],
)
def test_a_split_reduction_is_right(line):
    (problem,), target, solver = parse(line), replace(UNITS[-1], threads=6), amx.Amx()
    for source in solver.space(problem, target)["source"]:
        for splits, column_parts in ((6, 1), (3, 2), (2, 1)):
            grid = {"threads": 6, "splits": splits, "column_parts": column_parts}
            config = {**solver.default(problem, target), **grid, "source": source, "depth": 8}
            assert_right(problem, target, solver.choice(config), both_sides=False)


@pytest.mark.parametrize(
    "line",
    [
        "--matmul --dt=bf16 1x16384:16384x256",
        "--matmul --dt=bf16 3x5632:5632x2048",
        "--matmul --dt=u8:s8:u8 77x1024:1024x4096",
        "--matmul 900x640:640x2560",
        f"--conv {NHWC} --dt=bf16 mb1ic512ih7oc512kh3ph1",
    ],
)
def test_defaults_keep_a_large_team_busy(line):
    (problem,), target, solver = parse(line), replace(UNITS[-1], threads=64), amx.Amx()
    assert solver.plan(problem, target, solver.default(problem, target)).busy_threads >= 0.8 * 64


@pytest.mark.parametrize("target", UNITS, ids=lambda target: target.hardware.isa)
def test_six_products_are_as_accurate_as_f32_and_three_keep_16_bits(target):
    problem = Matmul(src_shape=(32, 1024), weights_shape=(1024, 32))
    random = np.random.default_rng(0)
    arrays = {name: random.standard_normal(spec.shape, np.float32) for name, spec in problem.inputs.items()}
    wanted = arrays["src"].astype(np.float64) @ arrays["weights"].astype(np.float64)

    def error(dst):
        return np.linalg.norm(dst - wanted) / np.linalg.norm(wanted)

    plain = solvers_for(problem, target, ["direct"])[0]
    in_f32 = build_kernel(problem, target, plain.choice(plain.default(problem, target)))(**arrays)
    assert error(result(problem, target, **arrays)) <= error(in_f32)
    assert error(result(replace(problem, fpmath="tf32"), target, **arrays)) < 2**-17


EXTREMES = np.array(
    [
        *(0, 1, -1.2345678, 3.4028235e38, -2.3456789e35, 1.2345678e30, 7.654321e18),
        *(1.2345678e-19, -7.654321e-31, 1.1754944e-38, 3.3e-41, -1e-45, np.inf, -np.inf, np.nan),
    ],
    np.float32,
)


@pytest.mark.parametrize(("fpmath", "tolerance"), [("strict", 2**-22), ("tf32", 2**-11)])
@pytest.mark.parametrize("direction", ["fwd", "bwd_weights"])
@pytest.mark.parametrize("target", UNITS, ids=lambda target: target.hardware.isa)
def test_each_product_of_huge_tiny_and_special_values_is_that_of_f32(target, direction, fpmath, tolerance):
    count = len(EXTREMES)
    with np.errstate(all="ignore"):
        wanted = np.outer(EXTREMES, EXTREMES)
    for term in (0, 21, 40):  # in each half of a word, and in a remainder
        factor = np.zeros((count, 41), np.float32)
        factor[:, term] = EXTREMES
        if direction == "fwd":
            problem = InnerProduct(batch=count, in_channels=41, out_channels=count, fpmath=fpmath)
            found = result(problem, target, src=factor, weights=factor)
        else:
            problem = InnerProduct(batch=41, in_channels=count, out_channels=count, fpmath=fpmath, direction=direction)
            found = result(problem, target, src=factor.T, diff_dst=factor.T)
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=2**-149)


@pytest.mark.parametrize("special", [np.nan, np.inf, 1e38])
def test_one_rows_special_value_changes_no_bit_of_another(special):
    problem = Matmul(src_shape=(20, 70), weights_shape=(70, 40))
    random = np.random.default_rng(0)
    arrays = {name: random.uniform(0.5, 1, spec.shape).astype(np.float32) for name, spec in problem.inputs.items()}
    before = result(problem, UNITS[-1], **arrays)
    arrays["src"][7, 50] = special
    after = result(problem, UNITS[-1], **arrays)
    assert np.array_equal(np.delete(before, 7, 0), np.delete(after, 7, 0))
    np.testing.assert_allclose(after[7], special * arrays["weights"][50], rtol=1e-6)


def test_large_problems_default_to_amx_with_vectors_among_the_candidates():
    for types in ("f32", "bf16", "u8:s8:u8"):
        (problem,) = parse(f"--matmul --dt={types} 384x768:768x768")
        assert [solver.id for solver in solvers_for(problem, UNITS[-1])] == ["amx", "direct"]
    (one_row,) = parse("--matmul 1x768:768x768")
    assert default_choice(one_row, UNITS[-1]).solver == "direct"


def test_the_model_is_a_class_of_its_own_and_is_never_picked(monkeypatch):
    monkeypatch.delenv("TUNERY_MAX_ISA", raising=False)
    others = [machine.local_target(), *(machine.local_target(max_isa=isa) for isa in machine.supported_isas())]
    assert all(machine.isa_of(target).amx != "model" for target in others)
    assert machine.local_hardware("amx_model").name not in {target.hardware.name for target in others}


@pytest.mark.parametrize("product", TileProduct)
def test_the_kernel_that_measures_the_peak_runs(product):
    params = AmxPeakParams(threads=2, unit=UnitParams(product=product, modelled=True), steps=300)
    kernel = _core.plan(MODELS[-1], [params])
    assert kernel.bind([], kernel.pack([]), None)() is None


class Careless(amx.Amx):
    def plan(self, problem, target, config):
        return super().plan(problem, target, {**config, "product": config["product"].replace("x6", "x3")})


@pytest.mark.parametrize("target", UNITS, ids=lambda target: target.hardware.isa)
def test_the_self_check_passes_a_sound_unit_and_no_other(target):
    assert find_fault(amx.Amx(), target) is None
    assert find_fault(Careless(), target) == "its bf16x6 products are wrong"


@pytest.mark.skipif("amx" in _core.supported_isas(), reason="this processor has AMX")
def test_a_processor_that_claims_amx_and_cannot_run_it_falls_back_with_a_warning(pretend):
    (problem,) = parse("--matmul --dt=bf16 384x768:768x768")
    real = _core.supported_isas()
    pretend([*real, "amx"])
    target = machine.local_target(1)
    with pytest.warns(RuntimeWarning, match="runs on AVX-512 and not on AMX: this processor"):
        assert [solver.id for solver in solvers_for(problem, target)] == ["direct"]
