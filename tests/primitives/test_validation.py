"""Impossible problems are invalid, and possible ones without a kernel are unsupported."""

import dataclasses

import pytest

from tests.primitives.samples import BNORM, CONCAT, CONV, INT8, IP, LNORM, MATMUL, POOL, RELU, SOFTMAX
from tunery.primitives.attributes import Activation, Binary, Quantization, Sum
from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.movement import Reorder, Split


@pytest.mark.parametrize(
    ("problem", "changes", "message"),
    [
        (CONV, {"batch": 0}, "batch must be between 1 and"),
        (CONV, {"batch": 2.0}, "batch must be an integer"),
        (CONV, {"groups": 3}, "3 groups do not divide"),
        (CONV, {"kernel": 11}, "leaves no output"),
        (CONV, {"stride": (1, 1, 1)}, "one value for each of the 2 spatial axes"),
        (CONV, {"direction": "bwd_data", "post_ops": (Sum(),)}, "only to the forward"),
        (CONV, {"post_ops": Activation("relu")}, "post_ops must be a sequence"),
        (CONV, {"post_ops": (Binary("add", mask=16),)}, "past its 4 axes"),
        (CONV, {"accumulation": "s32"}, "needs an integer source"),
        (CONV, {"src_layout": "abc"}, "does not fit a tensor with 4 axes"),
        (MATMUL, {"weights_shape": (3, 5)}, "4 columns but weights have 3 rows"),
        (MATMUL, {"weights_shape": (3, 4, 5)}, "do not broadcast"),
        (INT8, {"scales": (Quantization("dst", value=0),)}, "cannot be 0"),
        (INT8, {"scales": (Quantization("src"),) * 2}, "given twice"),
        (INT8, {"scales": (Quantization("weights", 4, 0.5),)}, "cannot have one value"),
        (INT8, {"zero_points": (Quantization("src", value=0.5),)}, "must be an integer"),
        (RELU, {"alpha": 1e39}, "finite in f32"),
        (RELU, {"alpha": 10**400}, "finite in f32"),
        (RELU, {"algorithm": "clip", "alpha": 1}, "alpha <= beta"),
        (SOFTMAX, {"axis": 3}, "axis must be between -3 and 2"),
        (BNORM, {"epsilon": -1}, "cannot be negative"),
        (CONCAT, {"shapes": ((2, 3, 4), (2, 3, 5))}, "only along axis 1"),
        (CONCAT, {"shapes": None}, "shapes must be a sequence"),
        (Split(shape=(2, 8), sizes=(8,)), {"sizes": (3, 4)}, "do not add up"),
        *((problem, {"layout": "any"}, "pass its producer's layout") for problem in (RELU, SOFTMAX, POOL, BNORM)),
    ],
)
def test_invalid(problem, changes, message):
    with pytest.raises(InvalidProblem, match=message) as raised:
        dataclasses.replace(problem, **changes)
    assert not isinstance(raised.value, Unsupported)


@pytest.mark.parametrize(
    ("problem", "changes", "message"),
    [
        (CONV, {"src_type": "f64"}, "src type 'f64'"),
        (CONV, {"src_type": "u8", "direction": "bwd_data"}, "conv bwd_data with types u8:f32:f32"),
        (CONV, {"src_layout": "aBcd4b"}, "src in layout aBcd4b"),
        (IP, {"weights_layout": "AB16b16a"}, "use any"),
        (INT8, {"scales": (Quantization("src", mask=2),)}, "src_scales with mask 2"),
        (RELU, {"algorithm": "mish"}, "activation 'mish'"),
        (RELU, {"algorithm": "gelu_erf", "direction": "bwd_data", "from_dst": True}, "cannot be taken from dst"),
        (POOL, {"direction": "bwd_weights"}, "pool direction"),
        (CONV, {"batch": 2**20, "in_channels": 2**20}, "the limit is 2\\^40"),
        (CONV, {"post_ops": (Sum(),) * 33}, "limit of 32"),
        (POOL, {"padding": 2}, "wholly in the padding"),
        (LNORM, {"layout": "ba"}, "lnorm in layout ba"),
        (Reorder(shape=(2,)), {"post_ops": (Activation("relu"),)}, "no post-op but one sum"),
    ],
)
def test_unsupported(problem, changes, message):
    with pytest.raises(Unsupported, match=message):
        dataclasses.replace(problem, **changes)
