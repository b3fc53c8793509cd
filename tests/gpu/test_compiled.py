"""What Triton makes of the kernels for real GPUs."""

import contextlib
import io
import re
from dataclasses import replace

import pytest

import tunery
from tests.gpu.assertions import assert_compiles
from tests.gpu.cases import cases, choice_for
from tests.gpu.processes import compiled
from tunery.cli.main import run
from tunery.native.gpu.hardware import NOMINAL_HARDWARE
from tunery.native.registry import find_solver
from tunery.primitives.errors import InvalidConfig
from tunery.primitives.target import Target

NHWC = {"src_layout": "nhwc", "weights_layout": "ohwi", "dst_layout": "nhwc"}
GRADIENT = tunery.Conv(
    direction="bwd_weights", batch=128, in_channels=128, out_channels=256, input=(14, 14), kernel=3, **NHWC
)
BF16_GRADIENT = replace(GRADIENT, src_type="bf16", weights_type="bf16", dst_type="bf16")
MATMUL = tunery.Matmul(src_shape=(64, 64), weights_shape=(64, 64))
TILE = "tile_m=64 tile_n=64 warps=4"


def command(*words):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = run(["compile", *map(str, words)])
    return status, out.getvalue(), err.getvalue()


def listing(target, problem, config=""):
    status, out, err = command("--target", target, "--config", config, problem)
    assert (status, err) == (0, "")
    return out


def test_the_gradient_is_composable_kernels(shared):
    assert GRADIENT in tunery.read(shared / "descriptors" / "ck-backward-weights.txt")


@pytest.mark.parametrize("target", ["hip:gfx90a", "hip:gfx942"])
@compiled
def test_the_gradient_runs_on_amds_matrix_cores_in_full_precision(target):
    instructions = set(re.findall(r"v_mfma\w+", listing(target, GRADIENT)))
    assert instructions and all(re.fullmatch(r"v_mfma_f32_16x16x4_?f32", each) for each in instructions), instructions


@compiled
def test_the_bf16_gradient_runs_on_hoppers_tensor_cores_with_wide_asynchronous_loads():
    ptx = listing("cuda:90", BF16_GRADIENT)
    assert re.search(r"wgmma\.mma_async\S+f32\.bf16\.bf16", ptx)
    assert set(re.findall(r"cp\.async\.c[ag]\.shared\.global.*\], (\w+)", ptx)) == {"0x10"}
    assert "ld.global.b16" not in ptx and not re.search(r"\b(atom|red)\.global", ptx)


@compiled
def test_strict_f32_runs_on_hoppers_tensor_cores_and_adds_each_step_outside_them():
    target = Target(NOMINAL_HARDWARE["cuda:90"], 1)
    assert_compiles(GRADIENT, choice_for(GRADIENT, target, {}), target)
    ptx = listing("cuda:90", GRADIENT)
    assert set(re.findall(r"wgmma\.mma_async\S+k\d+\.(\S+)", ptx)) == {"f32.bf16.bf16"}
    after_products = ptx[ptx.rindex("wgmma.mma_async") :]
    assert after_products[: after_products.index(" bra")].count("add.f32") >= 64  # each of a thread's sums


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("descriptors of panels in turns", "cuda:90"),
        ("matmul gelu", "cuda:90"),
        ("boxes of strips", "cuda:80"),
        ("pieces matmul two", "hip:gfx942"),
        ("depthwise bwd_weights plain and strided", "hip:gfx90a"),
        ("pool max bwd_data", "cuda:80"),
        ("softmax fwd log in chunks", "hip:gfx942"),
        ("bnorm fwd", "cuda:90"),
        ("lnorm bwd_weights", "hip:gfx90a"),
    ],
)
@compiled
def test_a_sample_of_the_sweep_compiles(name, target):
    (problem, changes), target = cases("bf16")[name], Target(NOMINAL_HARDWARE[target], 1)
    assert_compiles(problem, choice_for(problem, target, changes), target)


@pytest.mark.parametrize(("target", "narrow"), [("cuda:90", r"mma\S*\.tf32"), ("hip:gfx942", r"v_mfma\w+xf32")])
@compiled
def test_only_fpmath_permits_tf32(target, narrow):
    assert not re.search(narrow, listing(target, MATMUL, TILE))
    assert re.search(narrow, listing(target, replace(MATMUL, fpmath="tf32"), TILE))


@compiled
def test_amds_instruction_size_follows_the_config():
    assert "v_mfma_f32_32x32" in listing("hip:gfx942", MATMUL, f"{TILE} mfma=32")


@pytest.mark.parametrize("target", ["cuda:90", "hip:gfx90a"])
@pytest.mark.parametrize(
    "name", ["int8 quantized split", "matmul sum atomic", "ip long bias gradient", "gelu half bwd"]
)
@compiled
def test_each_kind_of_launch_compiles(name, target):
    problem, changes = cases("bf16")[name]
    text = listing(target, problem, " ".join(f"{name}={value}" for name, value in changes.items()))
    on_matrix_units = problem.flops > 0 and (target.startswith("hip") or "dot=f32" not in text)
    assert bool(re.search(r"mma\.|v_mfma", text)) == on_matrix_units
    assert bool(re.search(r"\b(atom|red)\.global|_atomic_", text)) == ("atomic" in name)


@compiled
def test_a_kernel_that_outgrows_shared_memory_is_an_invalid_config():
    from tunery.native.gpu.compiler import compile_launch

    target = Target(NOMINAL_HARDWARE["hip:gfx942"], 1)
    choice = choice_for(MATMUL, target, {"tile_m": 64, "tile_n": 64, "warps": 4, "mfma": 32})
    (launch,) = find_solver(choice.solver, MATMUL, target).launches(MATMUL, target, choice.config)
    with pytest.raises(InvalidConfig, match="bytes of shared memory"):
        compile_launch(launch, replace(target.hardware, l1_bytes=1024))


@compiled
def test_what_cannot_be_compiled_gets_one_line():
    for words, message in [
        (["--lrn mb1ic8ih4"], "no solver runs this lrn"),
        (["--config", "dot=tf32", MATMUL], "takes dot from ['bf16x6', 'f32']"),
        (["--config", "sum=atomic split=2", MATMUL], "takes sum from ['two_pass']"),
        (["--config", "fast", MATMUL], "takes words such as split=4"),
    ]:
        status, out, err = command("--target", "cuda:90", *words)
        assert (status, out, len(err.splitlines())) == (1, "", 1) and message in err, err
