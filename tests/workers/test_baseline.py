"""PyTorch must do the same work as the kernel that it is timed beside."""

import numpy as np
import pytest

from tunery.native.kernel import build_kernel
from tunery.native.registry import default_choice
from tunery.readers import parse
from tunery.workers.check import Checker
from tunery.workers.reference import evaluate, reference_for
from tunery.workers.reference.data import Sampler
from tunery.workers.task import Task
from tunery.workers.tuner import tune

torch = pytest.importorskip("torch")
torch_baseline = pytest.importorskip("tunery.native.torch_baseline")

SHAPE = "mb2ic8ih9oc12kh3ph1"
LINES = [
    *(f"--conv --dir={direction} {SHAPE}" for direction in ("FWD_B", "BWD_D", "BWD_W", "BWD_WB")),
    *(f"--deconv --dir={direction} g2mb2ic8ih5oc12oh10kh3sh2ph1" for direction in ("FWD_B", "BWD_D")),
    "--conv --stag=abx --dtag=abx --wtag=abx g2mb1ic8iw20oc4kw3sw2dw1pw2",
    "--conv mb1ic4id6oc4kd3sd2pd1",
    *(
        f"--conv --attr-post-ops={post_ops} {SHAPE}"
        for post_ops in ("relu", "sum+relu", "sum:0.5+gelu_erf", "clip:0:6+add:f32:per_oc+linear:2:1:3", "max:f32+tanh")
    ),
    f"--conv --dt=bf16 --attr-post-ops=relu {SHAPE}",
    *(f"--ip --dir={direction} mb3ic20oc7" for direction in ("FWD_B", "BWD_D", "BWD_WB")),
    "--ip --attr-post-ops=swish:1 mb3ic4ih3oc7",
    "--matmul --bia-dt=f32 --bia_mask=4 --attr-post-ops=gelu_tanh 2x5x9:1x9x7",
    "--matmul --wtag=acb --bia-dt=f32 --bia_mask=2 --attr-post-ops=sum 2x5x9:2x9x7",
    *(
        f"--eltwise --alg={algorithm} --alpha={alpha} --beta=0.5 5x33"
        for algorithm, alpha in [
            ("relu", 0.1),
            ("elu", 2),
            ("swish", 2),
            ("hardswish", 0.2),
            ("hardswish", 1 / 6),
            ("exp", 0),
        ]
    ),
    *(
        f"--eltwise --dir=BWD_D --alg={algorithm} --alpha={int(algorithm == 'swish')} --beta=0 5x33"
        for algorithm in ("relu", "logistic", "logistic_dst", "tanh", "gelu_erf", "gelu_tanh", "swish")
    ),
    "--softmax --axis=1 --alg=logsoftmax 3x7x5",
    *(f"--pool --alg={algorithm} mb2ic5ih9kh3sh2ph1" for algorithm in ("max", "avg_p", "avg_np")),
    "--bnorm --dir=FWD_I --flags=GCHR mb2ic5ih4",
    "--lnorm --dir=FWD_I --flags=CH 3x20",
    "--concat --axis=1 2x3x4:2x5x4",
    "--reorder --stag=abx --dtag=axb 2x3x4x5",
    *(f"--binary --alg={algorithm} --attr-post-ops=linear:2:1 2x1x4:2x3x1" for algorithm in ("div", "max", "ge")),
    *(f"--reduction --alg={algorithm} --p=2 4x3x5:1x3x1" for algorithm in ("sum", "mean", "min", "norm_lp_sum")),
    "--gnorm --dir=FWD_I --tag=axb --flags=CH --attr-post-ops=swish:1 g2mb2ic6ih4",
    *(f"--attention --causal={corner} --tag=acbd 2x4x5x8:2x2x9x8" for corner in ("none", "top_left", "bottom_right")),
    "--attention --scale=0.5 2x4x5x8:2x4x40x8:2x1x1x40",
    "--rotary --stag=acbd 2x3x5x8:2x1x5x8",
]


@pytest.mark.parametrize("line", LINES)
def test_every_way_gives_the_kernels_result(line, target):
    (problem,) = parse(line)
    kernel = build_kernel(problem, target, default_choice(problem, target))
    arrays = Checker(problem).timing_arrays(kernel)
    ways = torch_baseline.ways(problem)
    assert "eager" in ways

    def copies():
        return {name: np.copy(array, order="K") for name, array in arrays.items()}

    expected = copies()
    kernel(**expected)
    for name, way in ways.items():
        try:
            outputs = way({name: torch_baseline.as_tensor(array) for name, array in copies().items()})()
        except RuntimeError:
            if name == "frozen" and problem.src_type == "bf16":  # it needs a processor with bf16
                continue
            raise
        for tensor, output in zip(problem.outputs, outputs if isinstance(outputs, tuple) else [outputs], strict=True):
            want = expected[tensor].astype(np.float32)
            tolerance = 2e-2 if problem.outputs[tensor].type == "bf16" else 1e-4
            assert np.linalg.norm(output.float().numpy().reshape(want.shape) - want) <= tolerance * np.linalg.norm(want)


@pytest.mark.parametrize(
    "line",
    [
        *(f"--softmax --dir=BWD_D --alg={algorithm} 3x7x5" for algorithm in ("softmax", "logsoftmax")),
        *(f"--pool --dir=BWD_D --alg={algorithm} mb2ic5ih9kh3sh2ph1" for algorithm in ("max", "avg_p", "avg_np")),
        "--pool --dir=BWD_D --tag=axb mb2ic5id4kd2sd2",
        *(f"--bnorm --dir={way} --flags=CHR --tag=axb mb2ic5ih4" for way in ("FWD_D", "BWD_D", "BWD_DW")),
        *(f"--lnorm --dir={way} --flags=CH 2x3x20" for way in ("FWD_D", "BWD_D", "BWD_DW")),
        "--bnorm --dir=BWD_DW --flags=H mb2ic5ih4",
        "--lnorm --dir=BWD_DW --flags=H 3x20",
    ],
)
def test_the_ways_of_training_give_the_references_result(line):
    (problem,) = parse(f"--engine=gpu {line}")
    arrays, _ = reference_for(problem).prepare(Sampler(np.random.default_rng(0), False, {}))
    expected = evaluate(problem, arrays)
    arrays |= {name: np.zeros(spec.shape, spec.dtype) for name, spec in problem.outputs.items()}
    outputs = torch_baseline.ways(problem)["eager"]({name: torch.tensor(array) for name, array in arrays.items()})()
    names = ["dst"] if "dst" in expected else list(problem.outputs)
    for name, output in zip(names, outputs if isinstance(outputs, tuple) else [outputs], strict=True):
        np.testing.assert_allclose(output.numpy(), expected[name], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("line", ["--conv --dt=u8:s8:u8 " + SHAPE, "--conv mb1ic4ih8oc4oh8kh2ph0", "--lrn mb1ic8ih4"])
def test_there_is_no_baseline_for_what_pytorch_lacks(line):
    assert torch_baseline.ways(*parse(line)) == {}


def test_the_baseline_is_stored_with_the_winner(process, target, monkeypatch):
    monkeypatch.delenv("TUNERY_BASELINE")
    answer = tune(Task(*parse(f"--conv {SHAPE}"), target, 0.05), process, lambda trial: None).answer
    assert answer.baseline == torch_baseline.LIBRARY and answer.baseline_microseconds > 0


def test_the_baseline_can_be_switched_off(process, target):
    answer = tune(Task(*parse(f"--conv {SHAPE}"), target, 0.05), process, lambda trial: None).answer
    assert answer.baseline is None and answer.baseline_microseconds is None
