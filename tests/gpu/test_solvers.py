"""What the GPU solvers decide on the host, which needs neither Triton nor PyTorch."""

import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given, reject, settings
from hypothesis import strategies as st

import tunery
from tests.gpu.cases import cases, choice_for, past_32_bits, takes
from tunery.native import registry, tensors
from tunery.native.gpu import hardware
from tunery.native.gpu.gemm import GpuGemm
from tunery.native.gpu.hardware import NOMINAL_HARDWARE, local_gpu
from tunery.native.gpu.lowering import lower, phase_count, resolved_tensors
from tunery.native.machine import local_target
from tunery.primitives.attributes import Quantization
from tunery.primitives.errors import Error, InvalidProblem, Unsupported
from tunery.primitives.problem import DIRECTIONS
from tunery.primitives.target import Target
from tunery.readers import parse
from tunery.workers.reference import evaluate

HOPPER = Target(NOMINAL_HARDWARE["cuda:90"], 1)


@st.composite
def convolutions(draw):
    rank, groups = draw(st.integers(1, 2)), draw(st.integers(1, 2))

    def per_axis(least, most):
        return draw(st.tuples(*[st.integers(least, most)] * rank))

    fields = {
        "direction": draw(st.sampled_from(DIRECTIONS)),
        "batch": draw(st.integers(1, 2)),
        "groups": groups,
        **{f"{side}_channels": groups * draw(st.integers(1, 2)) for side in ("in", "out")},
        **{f"{name}_layout": draw(st.sampled_from(["any", "abx", "axb"])) for name in ("src", "weights", "dst")},
        "input": per_axis(1, 8),
        "kernel": per_axis(1, 4),
        "stride": per_axis(1, 4),
        "dilation": per_axis(1, 4),
        "padding": per_axis(-1, 4),
        "padding_end": per_axis(-1, 4),
    }
    try:
        return draw(st.sampled_from([tunery.Conv, tunery.Deconv]))(**fields)
    except InvalidProblem:
        reject()


def addresses(view, *axes):
    """Offsets and a mask for all elements of an operand, by the formulas that a kernel is given."""
    indices = np.indices([np.prod(list(loops.values()), dtype=int) for loops in axes])

    def evaluate(formula):
        total = np.full(indices.shape[1:], formula.constant)
        for index, terms in zip(indices, (formula.matrix, formula.down, formula.across), strict=True):
            for term in terms:
                total += index // term.divisor % (term.modulus or 1 << 40) * term.stride
        return total

    mask = np.ones(indices.shape[1:], bool)
    for bound in view.bounds(*axes):
        coordinate = evaluate(bound.formula)
        mask &= (coordinate < bound.limit) & ((coordinate >= 0) | (not bound.can_be_negative))
    return evaluate(view.offset.formula(*axes)), mask


@settings(max_examples=200)
@given(convolutions(), st.booleans())
def test_any_convolution_lowers_to_products_that_write_each_result_once(problem, apart):
    assume(not apart or phase_count(problem) > 1)
    random = np.random.default_rng(0)
    arrays = {name: tensors.allocate(spec) for name, spec in resolved_tensors(problem).items()}
    for name, array in arrays.items():
        array[...] = random.integers(1, 9, array.shape) if name in problem.inputs else 0
    memory = {name: array.ravel("K") for name, array in arrays.items()}
    (output,) = problem.outputs
    writes = np.zeros(arrays[output].size, int)

    def read(view, *axes):
        offsets, mask = addresses(view, *axes)
        assert offsets[mask].min(initial=0) >= 0
        return memory[view.name][offsets * mask] * mask

    for gemm in lower(problem, apart):
        left = read(gemm.left, gemm.matrices, gemm.rows, gemm.depth)
        right = read(gemm.right, gemm.matrices, gemm.depth, gemm.columns)
        offsets, mask = addresses(gemm.result, gemm.matrices, gemm.rows, gemm.columns)
        memory[output][offsets[mask]] = (left @ right)[mask]
        np.add.at(writes, offsets[mask], 1)
    expected = evaluate(problem, arrays)[output]
    assert (writes == 1).all()
    np.testing.assert_array_equal(arrays[output], expected)


@pytest.mark.parametrize("name", NOMINAL_HARDWARE)
def test_defaults_and_starts_are_valid(name):
    target = Target(NOMINAL_HARDWARE[name], 1)
    large = [
        tunery.Conv(direction=way, batch=128, in_channels=3, out_channels=64, input=(224, 224), kernel=7, stride=2)
        for way in DIRECTIONS
    ]
    large += [tunery.Matmul(src_shape=(m, 1 << 16), weights_shape=(1 << 16, m), src_type="bf16") for m in (1, 1 << 16)]
    small = [problem for problem, _ in cases("bf16").values()]
    for problem in large + small[list(NOMINAL_HARDWARE).index(name) :: len(NOMINAL_HARDWARE)]:
        solver = registry.solvers_for(problem, target)[0]
        assert solver.starts(problem, target)[0] == solver.default(problem, target)
        for config in solver.starts(problem, target):
            solver.validate(problem, target, config)
            assert all(0 < launch.count < 2**31 for launch in solver.launches(problem, target, config))


@pytest.mark.parametrize("name", NOMINAL_HARDWARE)
def test_the_cases_configs_are_valid_on_real_gpus(name):
    target = Target(NOMINAL_HARDWARE[name], 1)
    for problem, changes in cases("bf16").values():
        choice = choice_for(problem, target, changes)
        if name == "cuda:90" or takes(problem, target, changes):
            registry.find_solver(choice.solver, problem, target).validate(problem, target, choice.config)


# Defaults of the first release on Hopper: dot, tile_m, tile_n, tile_k, warps and split.
@pytest.mark.parametrize(
    ("line", "values"),
    [
        (
            "--conv --dir=BWD_W --dt=bf16 --stag=axb --wtag=axb --dtag=axb mb128ic128oc256ih14kh3ph0",
            "bf16 128 128 64 4 7",
        ),
        ("--conv --dir=BWD_W --stag=axb --wtag=axb --dtag=axb mb128ic128oc256ih14kh3ph0", "f32 128 128 16 8 7"),
        ("--ip --dir=FWD_I --dt=bf16 mb4096ic768oc768", "bf16 128 256 64 8 1"),
    ],
)
def test_a_config_of_the_first_release_is_valid_means_the_same_and_is_tried_early(line, values):
    (problem,), (dot, *numbers) = parse(line), values.split()
    old = dict(zip(("tile_m", "tile_n", "tile_k", "warps", "split"), map(int, numbers), strict=True))
    old |= {"dot": dot, "stages": 3, "sum": "two_pass", "band": 8}
    (solver,) = registry.solvers_for(problem, HOPPER)
    solver.validate(problem, HOPPER, old)
    first, *_ = launches = solver.launches(problem, HOPPER, old)
    assert launches == solver.launches(problem, HOPPER, solver.completed(old))
    program = first.program
    assert (len(program.totals), program.turns, program.lefts[0].hoisted, first.descriptors) == (1, 1, False, ())
    assert solver.starts(problem, HOPPER).index(solver.completed(old)) == (dot == "f32")


def test_strict_takes_no_product_that_is_less_accurate_than_f32():
    strict = tunery.Matmul(src_shape=(64, 64), weights_shape=(64, 64))
    assert set(GpuGemm().space(strict, HOPPER)["dot"]) == {"f32", "bf16x6"}
    assert set(GpuGemm().space(replace(strict, fpmath="tf32"), HOPPER)["dot"]) == {"f32", "bf16x6", "bf16x3", "tf32"}


def test_a_tensor_past_32_bits_gets_wide_offsets_in_every_launch():
    for problem in past_32_bits():
        choice = registry.default_choice(problem, HOPPER)
        launches = registry.find_solver(choice.solver, problem, HOPPER).launches(problem, HOPPER, choice.config)
        assert all(launch.program.tiling.wide_offsets and launch.count < 2**31 for launch in launches)


@pytest.mark.parametrize(
    "line", ["--pool --dir=BWD_D mb2ic3ih4kh2", "--softmax --dir=BWD_D 3x5", "--lnorm --dir=BWD_DW --flags=CH 3x5"]
)
def test_gradients_that_only_gpus_run_are_read_only_for_them(line):
    (problem,) = parse(f"--engine=gpu {line}")
    assert list(parse(str(problem))) == [problem] and problem.direction != "fwd"
    assert registry.solvers_for(problem, HOPPER) and not registry.solvers_for(problem, local_target(1))
    assert "add --engine=gpu" in parse(f"{line}\n--softmax 3x5").skipped[0].reason


def test_quantization_inside_the_sums_is_refused():
    layer = tunery.Matmul(src_shape=(4, 8), weights_shape=(8, 4), src_type="u8")
    padded = tunery.Conv(batch=1, in_channels=2, out_channels=2, input=(4,), kernel=3, padding=1, src_type="u8")
    for problem in (
        replace(layer, zero_points=(Quantization("weights"),)),
        replace(layer, zero_points=(Quantization("src", 2),)),
        replace(layer, src_type="f16", scales=(Quantization("weights", 1),)),
        replace(padded, zero_points=(Quantization("src"),)),
        replace(padded, src_layout="aBx8b"),
    ):
        with pytest.raises(Unsupported, match="no solver"):
            registry.default_choice(problem, HOPPER)


def test_a_gpu_solvers_revision_makes_only_gpu_results_stale(monkeypatch):
    monkeypatch.setattr(hardware, "require", lambda _: SimpleNamespace(__version__="3.6.1"))
    cpu, gpu = registry.toolchain(), registry.toolchain("cuda")
    monkeypatch.setattr(GpuGemm, "revision", 99)
    assert registry.toolchain() == cpu
    assert registry.toolchain("cuda").solver_set != gpu.solver_set
    assert (gpu.compiler, gpu.compiler_version) == ("triton-3.6", "3.6.1")


def test_the_cpu_imports_neither_triton_nor_pytorch():
    script = """if True:
        import sys, tunery, tunery.workers.main, tunery.workers.child
        from tunery.native import kernel, machine, registry
        problem, target = tunery.Eltwise(shape=(3,)), machine.local_target()
        tunery.Client().close()
        kernel.build_kernel(problem, target, registry.default_choice(problem, target))
        print({"torch", "triton"} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def pretend(monkeypatch, *, hip=None, interpret=False, **card):
    modules = {"torch": mock.Mock(__version__="2"), "triton": mock.Mock()}
    modules["triton"].knobs.runtime.interpret = interpret
    modules["torch"].version.hip = hip
    modules["torch"].cuda.device_count.return_value = 2
    properties = SimpleNamespace(name="Card", multi_processor_count=60, L2_cache_size=1 << 20, uuid="u", **card)
    modules["torch"].cuda.get_device_properties.return_value = properties
    monkeypatch.setattr(hardware, "require", modules.get)


def test_a_card_is_described_by_its_properties(monkeypatch):
    pretend(monkeypatch, major=9, minor=0, shared_memory_per_block_optin=232448)
    nvidia = local_gpu(" CUDA:1")
    assert (nvidia.hardware.device, nvidia.hardware.isa, nvidia.torch_device) == ("cuda", "sm90", "cuda:1")
    assert (hardware.units(nvidia.hardware), nvidia.hardware.l1_bytes) == (60, 232448)
    for name, message in [("cuda:2", "sees 2 GPUs"), ("cuda:x", "use cpu, or cuda:N"), ("tpu", "use cpu, or cuda:N")]:
        with pytest.raises(Error, match=message):
            local_gpu(name)
    with pytest.raises(Error, match="no thread count"):
        nvidia.target(threads=4)
    pretend(monkeypatch, hip="7.0", gcnArchName="gfx942:sramecc+:xnack-")
    assert (local_gpu("cuda").hardware.device, local_gpu("hip:0").hardware.isa) == ("hip", "gfx942")


def test_the_interpreter_is_its_own_class_even_beside_a_card(monkeypatch):
    pretend(monkeypatch, interpret=True, major=9, minor=0, shared_memory_per_block_optin=232448)
    assert local_gpu("cuda:0").hardware.name.startswith("triton-interpreter")


def test_a_missing_triton_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(Error, match=r"install tunery\[gpu\]"):
        tunery.Client(device="cuda:0")
