"""The callable kernel: what it accepts, converts and refuses, and how it behaves under threads and forks."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.native.harness import SUPPORTED_TARGETS, sample_choices
from tunery.native.kernel import build_kernel
from tunery.native.registry import default_choice
from tunery.native.tensors import Blocked
from tunery.primitives.attributes import Binary, Quantization, Sum
from tunery.primitives.conv import Conv
from tunery.primitives.eltwise import Eltwise
from tunery.primitives.errors import InvalidTensor
from tunery.primitives.matmul import Matmul
from tunery.primitives.movement import Split
from tunery.primitives.norm import BatchNorm
from tunery.workers.reference import evaluate

TARGET = SUPPORTED_TARGETS[-1]
CONV = Conv(
    batch=2,
    in_channels=5,
    out_channels=9,
    input=(6, 7),
    kernel=3,
    bias_type="f32",
    src_layout="axb",
    dst_layout="axb",
    algorithm="direct",
)


def kernel_for(problem):
    return build_kernel(problem, TARGET, default_choice(problem, TARGET))


def integers(problem, seed=0):
    random = np.random.default_rng(seed)
    return {name: random.integers(1, 9, spec.shape).astype(spec.dtype) for name, spec in problem.inputs.items()}


def placed(kernel, values):
    arrays = {name: kernel.empty(name) for name in kernel.problem.tensors}
    for name, array in values.items():
        arrays[name][...] = array
    return arrays


def misaligned(array):
    copy = np.ndarray(array.shape, array.dtype, np.zeros(array.nbytes + 1, np.uint8), 1)
    copy[...] = array
    return copy


def read_only(array):
    return np.broadcast_to(array, array.shape)


ARRANGEMENTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "strided": lambda array: array.repeat(2, -1)[..., ::2],
    "misaligned": misaligned,
    "blocked": lambda array: Blocked.from_array(array, "A" + "bcd"[: array.ndim - 1] + "4a"),
}


@pytest.mark.parametrize("arrange", [*ARRANGEMENTS.values(), read_only], ids=[*ARRANGEMENTS, "read-only"])
def test_a_call_takes_inputs_in_any_arrangement(arrange):
    values = integers(CONV)
    result = kernel_for(CONV)(**{name: arrange(array) for name, array in values.items()})
    assert np.array_equal(result, evaluate(CONV, values)["dst"])
    assert result.transpose(0, 2, 3, 1).flags.c_contiguous


@pytest.mark.parametrize("arrange", ARRANGEMENTS.values(), ids=ARRANGEMENTS)
def test_a_call_adds_to_the_dst_that_it_is_given(arrange):
    problem = replace(CONV, post_ops=(Sum(),))
    values = integers(problem) | {"dst": np.arange(360, dtype=np.float32).reshape(2, 9, 4, 5)}
    wanted, dst = evaluate(problem, values)["dst"], arrange(values["dst"].copy())
    assert kernel_for(problem)(**values | {"dst": dst}) is dst
    assert np.array_equal(np.asarray(dst), wanted)


@pytest.mark.parametrize(
    "arrange", [*ARRANGEMENTS.values(), lambda w: np.broadcast_to(w[:1], w.shape)], ids=[*ARRANGEMENTS, "broadcast"]
)
def test_bind_packs_weights_of_any_strides_once(arrange):
    kernel, values = kernel_for(CONV), integers(CONV)
    arrays = placed(kernel, values) | {"weights": arrange(values["weights"])}
    wanted = evaluate(CONV, arrays)["dst"]
    run = kernel.bind(**arrays)
    values["weights"][...] = 0
    run()
    assert np.array_equal(arrays["dst"], wanted)


def test_a_bound_call_reads_src_afresh_and_keeps_its_arrays_alive():
    kernel = kernel_for(CONV)
    arrays = placed(kernel, integers(CONV))
    run, src, dst = kernel.bind(**arrays), arrays["src"], arrays["dst"]
    src *= 3
    wanted = evaluate(CONV, arrays)["dst"]
    del kernel, arrays, src
    gc.collect()
    litter = [np.full(size, np.nan, np.float32) for size in range(1, 600)]
    run()
    assert np.array_equal(dst, wanted), len(litter)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"src": None}, "src is missing"),
        ({"input": np.zeros(1)}, "this conv has no tensor 'input'; it has src, weights, bias, dst"),
        ({"src": np.zeros((2, 5, 6, 7))}, "src must have dtype float32, not float64"),
        ({"bias": np.zeros(9, ">f4")}, "bias must have dtype float32, not >f4"),
        ({"src": np.zeros((2, 6, 7, 5), np.float32)}, "src must have shape (2, 5, 6, 7), not (2, 6, 7, 5)"),
        ({"bias": np.zeros((9, 1), np.float32)}, "bias must have shape (9,), not (9, 1)"),
        ({"bias": [0.0] * 9}, "bias must be a NumPy array, not a list"),
        ({"bias": 0.0}, "bias must be a NumPy array, not a float"),
        ({"dst": read_only(np.zeros((2, 9, 4, 5), np.float32))}, "dst is an output, but the array is read-only"),
    ],
)
def test_a_wrong_array_is_refused_by_name(changes, message):
    kernel = kernel_for(CONV)
    for call in (kernel, kernel.bind):
        with pytest.raises(InvalidTensor) as refusal:
            call(**placed(kernel, {}) | changes)
        assert str(refusal.value) == message


@pytest.mark.parametrize("arrange", [np.ascontiguousarray, *ARRANGEMENTS.values()], ids=["plain", *ARRANGEMENTS])
@pytest.mark.parametrize("name", ["src", "dst"])
def test_bind_refuses_another_layout(name, arrange):
    kernel = kernel_for(CONV)
    arrays = placed(kernel, {})
    with pytest.raises(InvalidTensor, match=f"^{name} must be in layout acdb but is .*kernel.empty"):
        kernel.bind(**arrays | {name: arrange(arrays[name])})


def test_a_sum_post_op_needs_dst():
    with pytest.raises(InvalidTensor, match="dst is missing: the sum post-op adds to it"):
        kernel_for(replace(CONV, post_ops=(Sum(),)))(**integers(CONV))


def test_values_in_the_descriptor_stand_in_for_tensors():
    scales, zero_points = (Quantization("src", value=0.5),), (Quantization("src", value=2),)
    problem = Matmul(
        src_shape=(1, 1), weights_shape=(1, 1), src_type="u8", dst_type="f32", scales=scales, zero_points=zero_points
    )
    kernel, arrays = kernel_for(problem), {"src": np.array([[10]], np.uint8), "weights": np.array([[3]], np.int8)}
    assert kernel(**arrays).item() == 12
    assert kernel(**arrays, src_scales=2, src_zero_points=np.array([4], np.int32)).item() == 36


@pytest.mark.parametrize("name", ["src_zero_points", "weights_zero_points"])
@pytest.mark.parametrize("value", [256, -256, -(2**31)])
def test_a_zero_point_that_would_cost_exactness_is_refused(name, value):
    zero_points = (Quantization("src", value=0), Quantization("weights", value=0))
    problem = Matmul(src_shape=(1, 1), weights_shape=(1, 1), src_type="u8", zero_points=zero_points)
    with pytest.raises(InvalidTensor, match=f"^{name} of an int8 product must be between -255 and 255, not {value}$"):
        kernel_for(problem)(**integers(problem) | {name: value})


def test_leading_axes_of_size_one_may_be_left_out():
    problem = Matmul(src_shape=(2, 3, 4), weights_shape=(1, 4, 5), bias_type="f32")
    values = integers(problem)
    result = kernel_for(problem)(src=values["src"], weights=values["weights"][0], bias=values["bias"][0, 0])
    assert np.array_equal(result, values["src"] @ values["weights"] + values["bias"])


def test_several_outputs_come_as_a_named_tuple():
    problem = BatchNorm(shape=(2, 1), training=True, epsilon=0)
    result = kernel_for(problem)(src=np.array([[1], [5]], np.float32))
    assert result._fields == ("dst", "mean", "variance")
    assert [array.ravel().tolist() for array in result] == [[-1, 1], [3], [4]]


@pytest.mark.parametrize("post_ops", [(), (Sum(2), Binary("mul", mask=3), Sum())])
def test_an_activation_runs_in_place(post_ops):
    problem = Eltwise(shape=(70, 300), algorithm="linear", alpha=2, beta=1, post_ops=post_ops)
    for choice in sample_choices(problem, TARGET):
        x = integers(problem)["src"]
        arrays = dict.fromkeys(problem.tensors, x)
        wanted = evaluate(problem, arrays)["dst"]
        build_kernel(problem, TARGET, choice)(**arrays)
        assert np.array_equal(x, wanted)


def test_other_overlaps_are_refused():
    line = np.zeros(32, np.float32)
    square = line[:16].reshape(4, 4)
    for problem, arrays in [
        (Eltwise(shape=(16,)), {"src": line[:16], "dst": line[15:31]}),
        (Matmul(src_shape=(4, 4), weights_shape=(4, 4)), {"src": square, "weights": square.copy(), "dst": square}),
        (Split(shape=(32,), sizes=(16, 16), axis=0), {"src": line.copy(), "dst_0": line[:16], "dst_1": line[8:24]}),
    ]:
        with pytest.raises(InvalidTensor, match=r"^dst\w* overlaps"):
            kernel_for(problem)(**arrays)


def test_threads_share_a_kernel():
    problem = replace(CONV, input=(20, 20), src_layout="abx", dst_layout="abx")
    kernels = [build_kernel(problem, TARGET, choice) for choice in sample_choices(problem, TARGET, 2)]

    def is_right(seed):
        values = integers(problem, seed)
        return np.array_equal(kernels[seed % len(kernels)](**values), evaluate(problem, values)["dst"])

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(60)))


# Prints a digest of many threaded kernels' outputs on real data, first in this process and then in a fork of it.
DIGESTS = """
import hashlib, os
from dataclasses import replace
import numpy as np
from tests.checks.problems import DRAWS, random_problem
from tests.native.harness import SUPPORTED_TARGETS, sample_choices
from tunery.native.kernel import build_kernel
from tunery.workers.check import Checker

target, calls = replace(SUPPORTED_TARGETS[-1], threads=5), []
for problem in (random_problem(op, seed) for op in DRAWS for seed in range(4)):
    checker = Checker(problem)
    for choice in sample_choices(problem, target, 6)[-6:]:
        if choice.config["threads"] > 2:
            calls.append((checker, build_kernel(problem, target, choice)))

def report():
    digest = hashlib.sha256()
    for checker, kernel in calls:
        arrays = checker.timing_arrays(kernel)
        kernel.bind(**arrays)()
        for name in kernel.outputs:
            digest.update(np.asarray(arrays[name]).tobytes())
    print(len(calls), digest.hexdigest(), flush=True)

report()
if os.fork() == 0:
    report()
    os._exit(0)
os.wait()
"""


def test_a_smaller_team_and_a_forked_child_give_the_same_bits():
    reports = []
    for limit in ("5", "2"):
        environment = {**os.environ, "OMP_THREAD_LIMIT": limit}
        root = Path(__file__).parents[2]
        reports += subprocess.check_output([sys.executable, "-c", DIGESTS], env=environment, cwd=root).splitlines()
    assert reports == [reports[0]] * 4
    assert int(reports[0].split()[0]) > 50
