"""Two spellings of a computation are equal, and its key stays what stored results were filed under."""

import dataclasses

import numpy as np
import pytest

from tests.primitives.samples import BNORM, CONCAT, CONV, DECONV, FUSED, INT8, IP, LNORM, MATMUL, POOL, RELU, SOFTMAX
from tunery.primitives.attention import Attention
from tunery.primitives.attributes import Activation, Binary, Quantization, Sum
from tunery.primitives.binary import BinaryOp
from tunery.primitives.conv import Conv
from tunery.primitives.group_norm import GroupNorm
from tunery.primitives.movement import Reorder, Split
from tunery.primitives.norm import LRN, BatchNorm
from tunery.primitives.reduction import Reduction
from tunery.primitives.registry import PROBLEM_TYPES
from tunery.primitives.rotary import Rotary


@pytest.mark.parametrize(
    ("problem", "one", "other"),
    [
        (CONV, {"padding_end": 0}, {"padding_end": 1}),
        (CONV, {"kernel": 1, "dilation": 3}, {"kernel": 1}),
        (CONV, {"kernel": 9, "stride": 5}, {"kernel": 9, "stride": 1}),
        (CONV, {"input": [np.int64(8), 8], "batch": np.int32(2)}, {}),
        (CONV, {"src_layout": "nhwc", "weights_layout": "ohwi"}, {"src_layout": "acdb", "weights_layout": "axb"}),
        (CONV, {"in_channels": 1, "src_layout": "axb"}, {"in_channels": 1, "src_layout": "abx"}),
        (CONV, {"direction": "bwd_data", "bias_type": "f32"}, {"direction": "bwd_data"}),
        (CONV, {"accumulation": "f32"}, {}),
        (CONV, {"src_type": "f32", "weights_type": "f32", "dst_type": "f32"}, {}),
        (CONV, {"post_ops": [Activation("tanh", 3, 4), Sum(dtype="f32")]}, {"post_ops": (Activation("tanh"), Sum())}),
        (CONV, {"post_ops": (Binary("add", mask=2, layout="axb"),)}, {"post_ops": (Binary("add", mask=2),)}),
        (MATMUL, {"weights_shape": (1, 4, 5)}, {}),
        (MATMUL, {"bias_mask": 7}, {}),
        (MATMUL, {"bias_type": "f32", "bias_mask": 4}, {"bias_type": "f32"}),
        (INT8, {"accumulation": "s32", "fpmath": "bf16"}, {}),
        (
            INT8,
            {"scales": (Quantization("dst"), Quantization("src"))},
            {"scales": (Quantization("src"), Quantization("dst"))},
        ),
        (RELU, {"from_dst": True, "beta": 2, "alpha": -0.0}, {}),
        (RELU, {"alpha": 0.1}, {"alpha": float(np.float32(0.1))}),
        (RELU, {"algorithm": "clip_v2", "beta": 6}, {"algorithm": "clip", "beta": 6}),
        (SOFTMAX, {"axis": -1}, {"axis": 2}),
        (POOL, {"algorithm": "avg_include_padding"}, {"algorithm": "avg_exclude_padding"}),
        (BNORM, {"training": True}, {}),
        (BNORM, {"direction": "bwd_weights"}, {"direction": "bwd_data", "shift": True}),
        (CONCAT, {"src_layouts": "acb"}, {"src_layouts": ("axb", "axb"), "dst_layout": "axb"}),
    ],
)
def test_spellings_of_one_computation_are_equal(problem, one, other):
    one, other = dataclasses.replace(problem, **one), dataclasses.replace(problem, **other)
    assert (one, hash(one), one.key, str(one)) == (other, hash(other), other.key, str(other))


@pytest.mark.parametrize(
    ("problem", "changes"),
    [
        (CONV, {"padding_end": 2}),
        (CONV, {"algorithm": "direct"}),
        (CONV, {"src_layout": "abx"}),
        (CONV, {"accumulation": "relaxed"}),
        (CONV, {"fpmath": "bf16"}),
        (CONV, {"bias_type": "f32"}),
        (DECONV, {"padding_end": 0}),
        (FUSED, {"post_ops": FUSED.post_ops[::-1]}),
        (INT8, {"scales": (Quantization("weights", mask=4),)}),
        (INT8, {"scales": ()}),
        (RELU, {"alpha": 0.5}),
        (BatchNorm(shape=(2, 3)), {"training": True}),
    ],
)
def test_other_computations_have_other_keys(problem, changes):
    changed = dataclasses.replace(problem, **changes)
    assert changed != problem
    assert changed.key != problem.key


@pytest.mark.parametrize(
    ("problem", "changes"),
    [
        (INT8, {"scales": (Quantization("src", value=2.0),)}),
        (INT8, {"scales": (Quantization("src"),)}),
        (BNORM, {"epsilon": 0.5}),
        (LNORM, {"epsilon": 0.5}),
    ],
)
def test_values_that_cannot_affect_speed_share_a_key(problem, changes):
    changed = dataclasses.replace(problem, **changes)
    assert changed != problem
    assert changed.key == problem.key


# Databases and bundles hold these. A change here loses users' results unless KEY_VERSION rises with a migration.
PINNED_KEYS = {
    CONV: "1-a979718e4c50b790cece7196dcd21504",
    FUSED: "1-279f99932cc6b61b924468f58d3263e2",
    DECONV: "1-54d77528ac1fcf73216900c233cea7a8",
    MATMUL: "1-569cdb4a7514d12af6e81b0e50b60796",
    INT8: "1-288433f39a186caeb24ff8a3215b33cb",
    IP: "1-2a8ce4d5e63625d842426370ac0db1ca",
    RELU: "1-72b6cadf4e4bcce67b2b4f73f2b7819b",
    SOFTMAX: "1-41867b4685852db35280bcd74f668a5c",
    POOL: "1-72dc422904d43e6052e4dd765222d32b",
    BNORM: "1-cf201e18dd5297a9c2fdd937aecb254e",
    LNORM: "1-3c6ca38a8bb0b426301d6cecd055decb",
    LRN(shape=(2, 3, 4, 4)): "1-a51c81c4648c86a478c3a18a2edc91da",
    CONCAT: "1-2347e4df09fdfd8d5ca288360f251f57",
    Split(shape=(2, 8, 4), sizes=(3, 5)): "1-c0383fff8ebfef7f8c38da927f68cdfc",
    Reorder(shape=(2, 3, 4), dst_layout="aBc8b", dst_type="s8"): "1-26bf2f7459a44983cf9d4efa54a197e6",
    BinaryOp(shapes=((2, 3, 4), (3, 1))): "1-f1113f1a8310779d92df4942a796efb7",
    Reduction(src_shape=(2, 3, 4), dst_shape=(2, 1, 4)): "1-24e0bca52ee3475a31ed0f27c2fac045",
    GroupNorm(shape=(2, 8, 4), groups=2): "1-4664943de07310d01f0cd2c9be16f1db",
    Attention(heads=2, queries=3, width=8): "1-2964dbb0a94a2ebcc0190b8dcf75304a",
    Rotary(shape=(2, 3, 4, 8)): "1-c3058b5c14781c72943d5724fcbef5c5",
}


def test_keys_are_stable():
    assert {problem.op for problem in PINNED_KEYS} == set(PROBLEM_TYPES)
    assert {problem: problem.key for problem in PINNED_KEYS} == PINNED_KEYS


def described(tensors):
    return {name: spec.shape for name, spec in tensors.items()}


def test_tensors_of_each_direction():
    src, weights, dst = (2, 4, 8, 8), (8, 2, 3, 3), (2, 8, 4, 4)
    forward, data, gradient = (
        dataclasses.replace(CONV, groups=2, bias_type="f32", direction=direction) for direction in Conv.directions
    )
    assert described(forward.tensors) == {"src": src, "weights": weights, "bias": (8,), "dst": dst}
    assert described(data.tensors) == {"diff_dst": dst, "weights": weights, "diff_src": src}
    assert described(gradient.inputs) == {"src": src, "diff_dst": dst}
    assert described(gradient.outputs) == {"diff_weights": weights, "diff_bias": (8,)}
    assert [problem.reduction for problem in (forward, data, gradient)] == [2 * 9, 4 * 9, 2 * 16]
    assert forward.flops == 2 * (2 * 8 * 16) * (2 * 9)


def test_tensors_of_attributes():
    assert FUSED.reads_dst
    assert FUSED.inputs["post_0"].shape == (1, 8, 1, 1)
    assert (INT8.inputs["src_scales"].shape, INT8.inputs["src_scales"].default) == ((), 0.5)
    grouped = dataclasses.replace(MATMUL, weights_type="s8", scales=(Quantization("weights", 6, groups=(2, 1)),))
    assert grouped.inputs["weights_scales"].shape == (2, 5)


def test_a_transposed_convolution_crops_by_its_padding():
    assert DECONV.output == (15, 15)
    assert dataclasses.replace(DECONV, padding_end=0).output == (16, 16)
