"""`tunery.autotune` and `tunery.patch_triton` in Triton's interpreter."""

import functools
import warnings
from types import SimpleNamespace

import pytest

import tunery
from tests.gpu.processes import interpreted
from tunery.native.gpu.hardware import INTERPRETER


def run_once(call, quantiles):
    """Triton's own timer needs a GPU."""
    call()
    return [1.0] * 3


def autotune_with(client):
    return functools.partial(tunery.autotune, client=client, seconds=0.02)


@interpreted
def test_each_feature_gives_tritons_results(address):
    import torch
    import triton
    from triton.runtime.autotuner import Autotuner

    from tests.autotuning import kernels

    expected = kernels.features(triton.autotune, do_bench=run_once)
    with tunery.Client(address, timeout=60) as client, warnings.catch_warnings():
        warnings.simplefilter("error", tunery.ServiceWarning)
        torch.testing.assert_close(kernels.features(autotune_with(client)), expected)
        assert len(list(client.results())) == len(expected) - 1  # pruning leaves one config, and nothing to tune
        earlier = triton.autotune(kernels.configs(), ["n"], do_bench=run_once)(kernels.add_up)
        with pytest.MonkeyPatch.context() as patches:
            patches.setattr(Autotuner, "run", Autotuner.run)
            tunery.patch_triton(client=client, seconds=0.02)
            torch.testing.assert_close(kernels.features(triton.autotune), expected)
            assert len(list(client.results())) == len(expected) - 1
            assert kernels.launch(earlier, torch.ones(7), torch.ones(1)).item() == 8  # with no reset_to_zero
        assert [each.microseconds for each in client.results() if "n=7" in each.problem.arguments] == [1000]


@interpreted
def test_a_config_that_is_fastest_and_wrong_never_wins(address):
    import torch
    from triton.runtime.autotuner import Autotuner

    from tests.autotuning import kernels

    x = torch.arange(100, dtype=torch.float16)
    for reference in (None, lambda x, out: out.copy_(2 * x)):
        with tunery.Client(address, timeout=60) as client:
            kernel = kernels.planted(autotune_with(client), reference=reference)
            with pytest.warns(tunery.ServiceWarning, match="wrong, and never used: BLOCK=1024 LAZY=True"):
                assert torch.equal(kernels.launch(kernel, x, torch.zeros_like(x)), 2 * x)
            assert isinstance(kernel, Autotuner) and kernel.best_config in kernel.configs[1:]
            assert kernel.cache == {(100, "torch.float16", "torch.float16"): kernel.best_config}
            assert list(kernel.configs_timings) == [kernel.best_config] and kernel.nargs is None


@interpreted
def test_tuning_leaves_tensors_and_autograd_as_one_launch_would(address):
    import torch

    from tests.autotuning import kernels

    with tunery.Client(address, timeout=60) as client:
        whole = torch.ones(3, 50, requires_grad=True).clone()
        version = whole._version
        kernels.launch(autotune_with(client)(kernels.configs(), ["n"])(kernels.scale), whole[1], whole[1])
        assert whole.sum(1).tolist() == [50, 100, 50] and whole._version == version
        checked = autotune_with(client)(kernels.configs(), ["n"], reference=lambda x, out: out.copy_(2 * x))
        assert kernels.launch(checked(kernels.scale), whole[0], torch.zeros(50)).grad_fn is None

        @tunery.tunable({"way": [0, 1]}, client=client, seconds=0.02)
        def halve(x, *, way):
            return x.mul_(0.5) if way else x.div_(2)

        assert halve(torch.ones(4, 2, dtype=torch.bfloat16).T).sum() == 4
        with torch.inference_mode():
            assert halve(torch.ones(6)).sum() == 3
        with torch.no_grad():
            assert halve(torch.ones(8, requires_grad=True)).sum() == 4


@interpreted
def test_a_kernel_over_heuristics_is_known_by_their_code_and_its_own():
    import triton

    from tests.autotuning import kernels
    from tunery.autotuning.identity import digest_of

    two = {"FACTOR": lambda arguments: 2}
    three = {"FACTOR": lambda arguments: 3}
    pairs = [(two, kernels.scale), (three, kernels.scale), (two, kernels.add_up)]
    assert len({digest_of(triton.heuristics(values)(kernel)) for values, kernel in pairs}) == 3


def lose_the_device(client, accident, survivals, message):
    """Launches on a stand-in for a GPU, on which one config faults or hangs after so many launches."""
    import torch
    import triton

    from tests.autotuning import kernels

    launches = []

    def is_idle(*_):
        if len(launches) > survivals and accident == "fault":
            raise RuntimeError("an illegal memory access was encountered")
        return len(launches) <= survivals

    def launch():
        listed = [triton.Config({"BLOCK": 16}, pre_hook=launches.append), *kernels.configs()]
        kernel = autotune_with(client)(listed, ["n"], timeout=0.02)(kernels.scale)
        return kernels.launch(kernel, torch.ones(9), torch.zeros(9))

    event = SimpleNamespace(record=id, query=is_idle, elapsed_time=lambda end: 1.0)
    for _ in range(2 if client.bundle else 1):  # with no server to keep the trial, it counts as a death
        launches.clear()
        with pytest.MonkeyPatch.context() as patches, pytest.raises(tunery.TuningFailed, match=message):
            patches.setattr("tunery.autotuning.session._GPUS", [INTERPRETER])
            patches.setattr("tunery.autotuning.stream.Stream._cache_filler", torch.empty(1))
            for name, stand_in in {"Event": lambda **_: event, "synchronize": is_idle, "current_stream": id}.items():
                patches.setattr(torch.cuda, name, stand_in)
            launch()
    with pytest.warns(tunery.ServiceWarning, match="fatal, and never used: BLOCK=16"):
        assert launch().tolist() == [2] * 9
    assert len(launches) == survivals + 1


@pytest.mark.parametrize("accident", ["fault", "hang"])
@pytest.mark.parametrize("survivals", [0, 4])
@interpreted
def test_a_config_that_takes_the_device_is_named_and_spared_the_next_process(address, accident, survivals):
    cause = "faulted the device.*illegal memory access" if accident == "fault" else "busy for over 0.02 s"
    with tunery.Client(address, timeout=60) as client:
        lose_the_device(client, accident, survivals, f"lost its device to BLOCK=16 .*{cause}")


@interpreted
def test_a_config_that_takes_the_device_is_spared_without_a_server_too(tmp_path):
    tunery.write_bundle([], tmp_path / "empty.json")
    with warnings.catch_warnings(action="ignore"), tunery.Client(bundle=tmp_path / "empty.json") as client:
        lose_the_device(client, "fault", 0, "lost its device to BLOCK=16")


@interpreted
def test_torch_compile_is_given_the_stored_winner_alone(address):
    import torch
    import triton
    from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table

    from tests.autotuning import kernels

    class Traced(Exception):
        pass

    def backend(graph, inputs):
        (launch,) = (node for node in graph.graph.nodes if "kernel_idx" in node.kwargs)
        raise Traced(kernel_side_table.get_kernel(launch.kwargs["kernel_idx"]).configs)

    def compiled_configs(kernel, length, dynamic):
        torch.compiler.reset()
        program = torch.compile(
            lambda x: kernels.launch(kernel, x + 1, x), backend=backend, dynamic=dynamic, fullgraph=True
        )
        with pytest.raises(torch._dynamo.exc.BackendCompilerFailed) as caught:
            program(torch.ones(length))
        return caught.value.inner_exception.args[0]

    with tunery.Client(address, timeout=60) as client, pytest.MonkeyPatch.context() as patches:
        patches.setattr("torch.utils._triton.has_triton", lambda: True)  # it asks for a GPU
        options = {"prune_configs_by": {"early_config_prune": lambda listed, named, **keywords: listed[:3]}}
        eager, traced = (kernels.planted(autotune_with(client), **options) for _ in range(2))
        traced.fn = triton.JITFunction(traced.base_fn)  # PyTorch traces no interpreted kernel
        with pytest.warns(tunery.ServiceWarning, match="wrong, and never used"):
            kernels.launch(eager, torch.ones(100), torch.ones(100))
        for dynamic in (False, True):
            assert compiled_configs(traced, 100, dynamic) == [eager.best_config]
        with pytest.warns(tunery.ServiceWarning, match="no winner is stored, so Inductor tunes it"):
            assert len(compiled_configs(traced, 90, False)) == 3
