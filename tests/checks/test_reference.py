"""The float64 reference against definitions written another way: scalar loops, adjoints and finite differences."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

from tests.checks.problems import random_problem
from tunery.primitives.attributes import ACTIVATIONS, Activation, Binary, Quantization, Sum
from tunery.primitives.conv import Conv
from tunery.primitives.eltwise import GRADIENTS_FROM_DST, Eltwise, Softmax
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.movement import Concat, Reorder, Split
from tunery.primitives.norm import LRN, BatchNorm, LayerNorm
from tunery.primitives.pool import POOL_ALGORITHMS, Pool
from tunery.workers.reference import evaluate, stored

PLAIN = {"src_type": "f32", "weights_type": "f32", "dst_type": "f32", "post_ops": (), "scales": (), "zero_points": ()}


def normal(problem):
    random = np.random.default_rng(0)
    return {name: random.standard_normal(spec.shape) for name, spec in problem.inputs.items()}


def assert_close(actual, wanted, tolerance=1e-12):
    np.testing.assert_allclose(actual, wanted, rtol=tolerance, atol=tolerance)


def window_pairs(problem, dense):
    """(position, tap, position * stride + tap * dilation - padding) for every position and tap."""
    for position, tap in itertools.product(np.ndindex(dense), np.ndindex(problem.kernel)):
        axes = zip(position, tap, problem.stride, problem.dilation, problem.padding, strict=True)
        yield position, tap, tuple(p * stride + t * step - padding for p, t, stride, step, padding in axes)


def inside(position, sizes):
    return all(0 <= index < size for index, size in zip(position, sizes, strict=True))


def numeric_gradient(function, x, step=1e-6):
    gradient = np.zeros_like(x)
    for index in np.ndindex(x.shape):
        nudge = np.zeros_like(x)
        nudge[index] = step
        gradient[index] = (function(x + nudge) - function(x - nudge)) / (2 * step)
    return gradient


@pytest.mark.parametrize("op", ["conv", "deconv"])
@pytest.mark.parametrize("seed", range(12))
def test_convolution_is_its_definition(op, seed):
    problem = replace(random_problem(op, seed), direction="fwd", bias_type="f32", **PLAIN)
    given = normal(problem)
    weights = given["weights"].reshape(problem.groups, -1, *given["weights"].shape[1:])
    src = given["src"].reshape(problem.batch, problem.groups, -1, *problem.input)
    dst = np.zeros((problem.batch, *weights.shape[:2], *problem.output))
    for near, tap, far in window_pairs(problem, problem.input if problem.transposed else problem.output):
        read, written = (near, far) if problem.transposed else (far, near)
        if inside(read, problem.input) and inside(written, problem.output):
            dst[..., *written] += np.einsum("ngc,goc->ngo", src[..., *read], weights[..., *tap])
    wanted = dst.reshape(problem.shapes["dst"]) + given["bias"].reshape(-1, *[1] * len(problem.input))
    assert_close(evaluate(problem, given)["dst"], wanted)


@pytest.mark.parametrize("op", ["conv", "deconv", "ip"])
@pytest.mark.parametrize("seed", range(12))
def test_gradients_are_the_adjoints_of_the_forward_pass(op, seed):
    forward = replace(random_problem(op, seed), direction="fwd", bias_type="f32", **PLAIN)
    given = normal(forward) | {"diff_dst": np.random.default_rng(1).standard_normal(forward.shapes["dst"])}
    loss = np.vdot(evaluate(forward, given)["dst"], given["diff_dst"])
    gradients = evaluate(replace(forward, direction="bwd_data"), given)
    gradients |= evaluate(replace(forward, direction="bwd_weights"), given)
    shares = {name: np.vdot(gradients[f"diff_{name}"], given[name]) for name in ("src", "weights", "bias")}
    assert_close([shares["src"] + shares["bias"], shares["weights"] + shares["bias"]], loss, 1e-9)


def test_inner_product_reduces_every_axis_after_the_first():
    problem = InnerProduct(batch=2, in_channels=3, out_channels=4, input=(2, 5))
    given = normal(problem)
    assert_close(evaluate(problem, given)["dst"], np.einsum("nchw,ochw->no", given["src"], given["weights"]))


def test_int8_attributes_apply_in_order():
    problem = Matmul(
        src_shape=(1, 2),
        weights_shape=(2, 2),
        src_type="u8",
        bias_type="f32",
        scales=(Quantization("src", value=0.5), Quantization("weights", 2), Quantization("dst", value=4)),
        zero_points=(Quantization("src", value=10), Quantization("weights", value=1), Quantization("dst", value=3)),
        post_ops=(Sum(2, 1, "s8"), Activation("relu", 0.5, scale=3), Binary("sub", mask=2)),
    )
    given = {"src": [[12, 7]], "weights": [[3, -1], [0, 5]], "weights_scales": [2, 4], "bias": [1, 2]}
    # Sums 7 and -16; scaled 7 and -32; with bias 8 and -30; with the old 5 and -6, 16 and -44; then 48 and -66.
    result = evaluate(problem, given | {"dst": [[5, 250]], "post_0": [8, -2]})
    assert result["dst"].tolist() == [[13, -13]]


def test_padding_is_not_shifted_by_the_zero_point():
    problem = Conv(
        batch=1,
        in_channels=1,
        out_channels=1,
        input=(2,),
        kernel=3,
        padding=1,
        src_type="u8",
        zero_points=(Quantization("src", value=5),),
    )
    assert evaluate(problem, {"src": [6, 8], "weights": [100, 10, 1]})["dst"].ravel().tolist() == [13, 130]


def test_grouped_scales_dequantize_the_weights():
    grouped = (Quantization("weights", 3, groups=(2, 1)),)
    problem = Matmul(src_shape=(1, 4), weights_shape=(4, 1), weights_type="s8", scales=grouped, zero_points=grouped)
    given = {
        "src": [1, 10, 100, 1000],
        "weights": [1, 2, 3, 4],
        "weights_scales": [2, 3],
        "weights_zero_points": [0, 2],
    }
    assert evaluate(problem, given)["dst"].item() == 2 + 40 + 300 + 6000


@pytest.mark.parametrize(
    ("algorithm", "alpha", "beta", "wanted"),
    [
        ("relu", 0.25, 0, [-0.25, 2]),
        ("logistic", 0, 0, [0.2689414214, 0.8807970780]),
        ("gelu_erf", 0, 0, [-0.1586552539, 1.9544997361]),
        ("gelu_tanh", 0, 0, [-0.1588080094, 1.9545976941]),
        ("tanh", 0, 0, [-0.7615941560, 0.9640275801]),
        ("swish", 2, 0, [-0.1192029220, 1.9640275801]),
        ("elu", 2, 0, [-1.2642411177, 2]),
        ("hardswish", 0.25, 0.625, [-0.375, 2]),
        ("clip", -0.5, 1.5, [-0.5, 1.5]),
        ("linear", 3, 1, [-2, 7]),
        ("exp", 0, 0, [0.3678794412, 7.3890560989]),
    ],
)
def test_activation_values(algorithm, alpha, beta, wanted):
    problem = Eltwise(shape=(2,), algorithm=algorithm, alpha=alpha, beta=beta)
    assert_close(evaluate(problem, {"src": [-1, 2]})["dst"], wanted, 1e-9)


@pytest.mark.parametrize("algorithm", ACTIVATIONS)
def test_activation_gradients_are_derivatives(algorithm):
    x = np.linspace(-6.01, 6.02, 50)
    forward = Eltwise(shape=x.shape, algorithm=algorithm, alpha=0.3, beta=0.6)
    wanted = numeric_gradient(lambda x: 2 * evaluate(forward, {"src": x})["dst"].sum(), x)
    given = {"src": x, "dst": evaluate(forward, {"src": x})["dst"], "diff_dst": np.full_like(x, 2)}
    for from_dst in {False, algorithm in GRADIENTS_FROM_DST}:
        backward = replace(forward, algorithm=algorithm, direction="bwd_data", from_dst=from_dst)
        assert_close(evaluate(backward, given)["diff_src"], wanted, 1e-6)


def test_the_two_clips_differ_at_their_upper_end():
    given = {"src": [0, 3, 6], "diff_dst": [1, 1, 1]}
    for algorithm, wanted in (("clip", [0, 1, 1]), ("clip_v2", [0, 1, 0])):
        problem = Eltwise(shape=(3,), algorithm=algorithm, beta=6, direction="bwd_data")
        assert evaluate(problem, given)["diff_src"].tolist() == wanted


@pytest.mark.parametrize("log", [False, True])
def test_softmax(log):
    result = evaluate(Softmax(shape=(2, 1), axis=0, log=log), {"src": [1000, 1000 + math.log(3)]})["dst"]
    assert_close(np.exp(result) if log else result, [[0.25], [0.75]])


@pytest.mark.parametrize("seed", range(20))
def test_pooling_is_its_definition(seed):
    problem: Pool = random_problem("pool", seed)
    src = normal(problem)["src"]
    result = evaluate(problem, {"src": src})["dst"]
    for position, pairs in itertools.groupby(window_pairs(problem, problem.output), key=lambda pair: pair[0]):
        seen = np.array([src[..., *far] for _, _, far in pairs if inside(far, problem.input)])
        divisor = len(seen) if problem.algorithm == "avg_exclude_padding" else math.prod(problem.kernel)
        assert_close(result[..., *position], seen.max(0) if problem.algorithm == "max" else seen.sum(0) / divisor)


def test_batch_norm_and_its_gradients():
    forward = BatchNorm(shape=(3, 2, 4), training=True, scale=True, shift=True, relu=True, epsilon=0.25)
    given = normal(forward)
    src, saved = given["src"], evaluate(forward, given)
    assert_close([saved["mean"], saved["variance"]], [src.mean((0, 2)), src.var((0, 2))])
    standard = (src - saved["mean"][:, None]) / np.sqrt(saved["variance"][:, None] + 0.25)
    assert_close(saved["dst"], np.maximum(standard * given["scale"][:, None] + given["shift"][:, None], 0))
    assert np.array_equal(saved["workspace"], saved["dst"] > 0)
    given |= saved | {"diff_dst": np.random.default_rng(1).standard_normal(src.shape)}
    for problem in (forward, replace(forward, global_stats=True)):
        gradients = evaluate(replace(problem, direction="bwd_weights"), given)
        for name in ("src", "scale", "shift"):

            def loss(x, problem=problem, name=name):
                return np.vdot(evaluate(problem, given | {name: x})["dst"], given["diff_dst"])

            assert_close(gradients[f"diff_{name}"], numeric_gradient(loss, given[name]), 1e-6)


@pytest.mark.parametrize(
    "forward",
    [
        *(Softmax(shape=(3, 4, 2), axis=1, log=log) for log in (False, True)),
        *(
            Pool(batch=1, channels=2, input=(5, 4), kernel=(3, 2), stride=(2, 1), padding=1, algorithm=algorithm)
            for algorithm in POOL_ALGORITHMS
        ),
        *(LayerNorm(shape=(2, 2, 3), training=True, scale=True, shift=True, rms=rms) for rms in (False, True)),
    ],
    ids=str,
)
def test_a_gradient_is_that_of_its_forward_pass(forward):
    backward, given = replace(forward, direction=forward.directions[-1]), normal(forward)
    given |= evaluate(forward, given)
    given["diff_dst"] = np.random.default_rng(1).standard_normal(given["dst"].shape)
    for name, gradient in evaluate(backward, given).items():

        def loss(x, name=name):
            return np.vdot(evaluate(forward, given | {name.removeprefix("diff_"): x})["dst"], given["diff_dst"])

        assert_close(gradient, numeric_gradient(loss, given[name.removeprefix("diff_")]), 1e-6)


def test_layer_norm():
    problem = LayerNorm(shape=(1, 2), training=True, scale=True, shift=True, epsilon=0)
    given = {"src": [1, 7], "scale": [2, 5], "shift": [10, 20]}
    for rms, wanted in (
        (False, {"dst": [[8, 25]], "mean": 4, "variance": 9}),
        (True, {"dst": [[10.4, 27]], "variance": 25}),
    ):
        result = evaluate(replace(problem, rms=rms), given)
        assert result.keys() == wanted.keys()
        for name in wanted:
            assert_close(result[name], wanted[name])


@pytest.mark.parametrize(("within", "size"), [(False, 3), (False, 4), (True, 3), (True, 9)])
def test_lrn_and_its_gradient(within, size):
    problem = LRN(shape=(1, 5, 3, 4), size=size, alpha=0.5, beta=0.75, k=2, within=within)
    src, diff_dst = normal(replace(problem, direction="bwd_data")).values()
    dst, reach = evaluate(problem, {"src": src})["dst"], (size - 1) // 2
    for index in np.ndindex(src.shape):
        spans = (0, 0, reach, reach) if within else (0, reach, 0, 0)
        window = src[tuple(slice(max(0, at - span), at + span + 1) for at, span in zip(index, spans, strict=True))]
        assert_close(dst[index], src[index] * (2 + 0.5 / size ** (1 + within) * (window**2).sum()) ** -0.75)
    wanted = numeric_gradient(lambda x: np.vdot(evaluate(problem, {"src": x})["dst"], diff_dst), src)
    gradient = evaluate(replace(problem, direction="bwd_data"), {"src": src, "diff_dst": diff_dst})["diff_src"]
    assert_close(gradient, wanted, 1e-6)


def test_movement():
    concat = Concat(shapes=((1, 1), (1, 2)), scales=(Quantization("src_1", value=2),))
    assert evaluate(concat, {"src_0": [1], "src_1": [2, 3]})["dst"].tolist() == [[1, 4, 6]]
    parts = evaluate(Split(shape=(1, 3), sizes=(2, 1)), {"src": [1, 2, 3]})
    assert [part.tolist() for part in parts.values()] == [[[1, 2]], [[3]]]
    reorder = Reorder(
        shape=(2, 1),
        scales=(Quantization("src", 1), Quantization("dst", value=2)),
        zero_points=(Quantization("src", value=1), Quantization("dst", value=100)),
        post_ops=(Sum(0.5),),
    )
    assert evaluate(reorder, {"src": [3, 5], "src_scales": [1, 10], "dst": [4, 8]})["dst"].tolist() == [[102], [122]]


@pytest.mark.parametrize(
    ("type_name", "values", "wanted"),
    [
        ("s8", [0.5, 1.5, -2.5, 127.5, -1e9], [0, 2, -2, 127, -128]),
        ("u8", [-0.6, 254.5, math.inf], [0, 254, 255]),
        ("s32", [2**31, -1e30, 2**24 + 1], [2**31 - 1, -(2**31), 2**24 + 1]),
        ("bf16", [1 + 2**-8, 1 + 3 * 2**-8, 1e-39, 3.4e38], [1, 1 + 2**-6, 0, math.inf]),
        ("f16", [65519, 65520, 2**-24], [65504, math.inf, 2**-24]),
    ],
)
def test_storing_rounds_to_even_and_saturates(type_name, values, wanted):
    assert stored(np.array(values), type_name).astype(np.float64).tolist() == wanted
