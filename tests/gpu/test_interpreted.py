"""The kernels, and the way to them, in Triton's interpreter."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import tunery
from tests.gpu.assertions import assert_matches_float64
from tests.gpu.cases import cases, choice_for
from tests.gpu.draws import DRAWS, draw
from tests.gpu.processes import interpreted
from tunery.native.gpu import builder
from tunery.native.gpu.hardware import INTERPRETER_HARDWARE, NOMINAL_HARDWARE
from tunery.native.gpu.programs import Formula
from tunery.native.kernel import build_kernel
from tunery.native.registry import find_solver
from tunery.primitives.attributes import Activation, Quantization, Sum
from tunery.primitives.errors import Error, InvalidTensor, Unsupported
from tunery.primitives.target import Target
from tunery.workers.devices.registry import open_device

CASES = cases("f16")
TARGET = Target(INTERPRETER_HARDWARE, 1)
MATMUL = tunery.Matmul(src_shape=(5, 7), weights_shape=(7, 3))


def kernel_for(problem, changes=(), target=TARGET):
    return build_kernel(problem, target, choice_for(problem, target, dict(changes)))


def verdict_on(problem, kernel):
    return open_device("cuda:0").bench(problem, TARGET).check(kernel, exact=True)


@pytest.mark.parametrize("name", CASES)
@interpreted
def test_matches_float64(name):
    problem, changes = CASES[name]
    assert_matches_float64(problem, choice_for(problem, TARGET, changes))


@pytest.mark.parametrize("kind", DRAWS)
@interpreted
def test_a_random_config_matches_float64(kind):
    assert_matches_float64(*draw(kind, 1, TARGET))


@pytest.mark.parametrize(
    "name",
    ["conv bwd_weights grouped and dilated", "pieces in boxes", "descriptors fwd", "softmax fwd log in chunks"],
)
@interpreted
def test_offsets_of_64_bits_give_the_same_results(name):
    problem, changes = CASES[name]
    with mock.patch.object(builder, "WIDE_ELEMENTS", 1):
        assert_matches_float64(problem, choice_for(problem, TARGET, changes))


@interpreted
def test_six_products_are_f32_in_accuracy_and_special_values_and_three_are_not():
    from tests.gpu.split_products import faults

    assert faults(TARGET, "cpu") == []
    assert "on signed terms" in faults(TARGET, "cpu", "bf16x3")[0]


@interpreted
def test_the_watch_sees_stray_missing_and_racing_stores():
    from tests.gpu.memory import watched
    from tunery.native.gpu.plan import GpuPlan

    problem = tunery.Matmul(src_shape=(5, 20), weights_shape=(20, 3), weights_layout="ab")
    choice, arrays = (
        choice_for(problem, TARGET, {"split": 2}),
        {n: kernel_for(problem).empty(n) for n in problem.tensors},
    )
    first, second = find_solver(choice.solver, problem, TARGET).launches(problem, TARGET, choice.config)
    all_in_one_place = replace(second.program, source=replace(second.program.source, offset=Formula()))
    for launches, message in [
        ([replace(first, count=3)], "outside the launch's tensors"),
        ([replace(first, count=1), second], "read before it is written"),
        ([first, replace(second, program=all_in_one_place, count=2)], "stored twice"),
    ]:
        with pytest.raises(Exception, match=message), watched():
            GpuPlan(launches, TARGET.hardware, None).bind(arrays, None)()


@interpreted
def test_the_check_sees_a_wrong_kernel():
    assert not verdict_on(MATMUL, kernel_for(replace(MATMUL, post_ops=(Activation("relu"),)))).correct


@interpreted
def test_every_solver_goes_from_a_request_to_a_stored_winner_to_a_kernel():
    import torch

    conv = tunery.Conv(direction="bwd_weights", batch=2, in_channels=3, out_channels=5, input=(5, 4), kernel=2)
    gelu = tunery.Eltwise(shape=(3, 37), algorithm="gelu_erf")
    with tunery.Client(device="cuda:0") as client:
        client.tune([conv, MATMUL, gelu], seconds=0.1).wait()
    with tunery.Client(device="cuda:0") as client, tunery.Client() as cpu:
        answers = client.lookup_many([conv, MATMUL, gelu])
        assert [answer.solver for answer in answers] == ["gpu_implicit_gemm", "gpu_gemm", "gpu_eltwise"]
        assert {(answer.match, answer.toolchain.compiler[:7]) for answer in answers} == {("exact", "triton-")}
        assert {answer.target.hardware.device for answer in client.results()} == {"interpreter"}
        assert cpu.lookup(MATMUL).match == "default"
        kernels = [client.kernel(problem) for problem in (conv, MATMUL, gelu)]

    torch.manual_seed(0)
    formulas = (
        lambda src, diff_dst: torch.nn.grad.conv2d_weight(src, (5, 3, 2, 2), diff_dst),
        lambda src, weights: src @ weights,
        lambda src: torch.nn.functional.gelu(src),
    )
    for kernel, formula in zip(kernels, formulas, strict=True):
        given = {name: torch.randn(spec.shape) for name, spec in kernel.inputs.items()}
        expected = formula(**{name: tensor.double() for name, tensor in given.items()})
        torch.testing.assert_close(kernel(**given).double(), expected, rtol=1e-5, atol=1e-5)


@interpreted
def test_the_baseline_runs_beside_a_kernel():
    with mock.patch.dict("os.environ", TUNERY_BASELINE="on"):
        library, timers = open_device("cuda:0").bench(MATMUL, TARGET).baseline(kernel_for(MATMUL))
    assert library.startswith("PyTorch") and list(timers) == ["eager", "eager linear"]
    assert all(timer(1) > 0 for timer in timers.values())


@interpreted
def test_only_replays_lie_between_the_timing_events():
    """With stand-ins for the device, which says that each turn of two calls took 3 ms."""
    from tunery.workers.devices.gpu_bench import GraphTimer

    log = mock.MagicMock()
    log.Event().elapsed_time.return_value = 3.0
    names = ("CUDAGraph", "Event", "Stream", "current_device", "current_stream", "graph", "stream", "synchronize")
    with mock.patch.multiple("torch.cuda", **{name: getattr(log, name) for name in names}):
        timer = GraphTimer([log.first, log.second], log.flush)
        steps = [name for name, _, _ in log.mock_calls if name in ("first", "second", "graph")]
        assert steps == ["first", "second", "graph", "first", "second"]
        log.reset_mock()
        assert timer(3) == 1500
    turn = ["flush", "Event().record", "CUDAGraph().replay", "Event().record"]
    assert [name for name, _, _ in log.mock_calls if name != "Event"][:9] == [*turn, *turn, "synchronize"]


@interpreted
def test_a_call_converts_layouts_and_fills_in_defaults():
    import torch

    kernel = kernel_for(replace(MATMUL, post_ops=(Sum(),), scales=(Quantization("src", value=2.0),)))
    src, weights, dst = torch.ones(7, 5).T, torch.arange(22.0)[1:].view(7, 3).requires_grad_(), torch.ones(3, 5).T
    assert kernel(src=src, weights=weights, dst=dst) is dst
    assert torch.equal(dst, 2 * src @ weights + 1)
    assert torch.equal(kernel(src=src, weights=weights, dst=0 * dst, src_scales=3), 3 * src @ weights)


@interpreted
def test_a_bound_call_keeps_the_weights_and_reads_the_rest():
    kernel = kernel_for(MATMUL)
    src, weights, dst = kernel.empty("src").fill_(1), kernel.empty("weights").T.contiguous().T, kernel.empty("dst")
    run = kernel.bind(src=src, weights=weights.fill_(1), dst=dst)
    src.fill_(2)
    weights.fill_(5)
    run()
    assert dst.unique().tolist() == [14]


@interpreted
def test_unfit_tensors_are_refused_by_name():
    import torch

    kernel = kernel_for(MATMUL)
    good = {name: kernel.empty(name) for name in ("src", "weights", "dst")}
    for change, message in [
        ({"src": np.ones((5, 7), np.float32)}, "src must be a torch.Tensor"),
        ({"src": torch.ones(5, 7, device="meta")}, "src must be on cpu"),
        ({"src": torch.ones(5, 7).half()}, "src must have dtype"),
        ({"src": torch.ones(7, 5)}, "src must have shape"),
        ({"src": torch.ones(7, 5).T}, "src has strides"),
        ({"src": torch.ones(36)[1:].view(5, 7)}, "src is not aligned"),
        ({"dst": good["src"].flatten()[4:19].view(5, 3)}, "dst overlaps src"),
        ({"dst": None}, "dst is missing"),
        ({"bias": good["dst"]}, "no tensor 'bias'"),
    ]:
        with pytest.raises(InvalidTensor, match=message):
            kernel.bind(**good | change)


@interpreted
def test_an_activation_runs_in_place_and_keeps_its_limits():
    import torch

    x = torch.tensor([-torch.inf, -200, 0, 200, torch.inf, torch.nan])
    kernel_for(tunery.Eltwise(shape=(6,), algorithm="logistic"))(src=x, dst=x)
    np.testing.assert_array_equal(x.numpy(), [0, 0, 0.5, 1, 1, np.nan])


@interpreted
def test_the_interpreter_stands_in_for_no_gpu_and_no_bf16():
    with pytest.raises(Error, match="while TRITON_INTERPRET is set"):
        from tunery.native.gpu.compiler import compile_launch

        compile_launch(None, NOMINAL_HARDWARE["cuda:90"])
    with pytest.raises(Unsupported, match="no solver runs this matmul on triton-interpreter"):
        kernel_for(tunery.Matmul(src_shape=(5, 7), weights_shape=(7, 3), src_type="bf16"))
