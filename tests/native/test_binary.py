"""Binary operations, on every path through the kernel."""

import numpy as np
import pytest

from tests.native.streaming import BUILDS, assert_right_everywhere, default_kernel, isa_name
from tunery import Activation, BinaryOp, InvalidTensor
from tunery.primitives.attributes import BINARY_ALGORITHMS, Binary, Quantization
from tunery.primitives.binary import COMPARISONS

NUMPY_NAMES = {"sub": "subtract", "mul": "multiply", "div": "divide", "min": "minimum", "max": "maximum"}
NUMPY_NAMES |= {"ge": "greater_equal", "gt": "greater", "le": "less_equal", "lt": "less"}
NUMPY_NAMES |= {"eq": "equal", "ne": "not_equal"}


@pytest.mark.parametrize("target", BUILDS, ids=isa_name)
@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_every_pair_of_special_values_gives_numpys_result(target, dtype):
    for algorithm in BINARY_ALGORITHMS + COMPARISONS:
        problem = BinaryOp(shapes=((7, 1), (7,)), algorithm=algorithm, src_types=dtype)
        values = np.array([np.nan, -np.inf, -2, 0, 0.5, 2, np.inf], problem.inputs["src_0"].dtype)
        with np.errstate(all="ignore"):
            wanted = getattr(np, NUMPY_NAMES.get(algorithm, algorithm))(*np.ix_(*[values.astype(np.float32)] * 2))
        got = default_kernel(problem, target)(src_0=values[:, None], src_1=values[None])
        np.testing.assert_array_equal(got.astype(np.float32), wanted, algorithm)


@pytest.mark.parametrize("shapes", [((3, 70, 41),) * 2, ((3, 70, 41), (70, 1)), ((3, 1, 1), (70, 41)), ((), (5000,))])
@pytest.mark.parametrize(
    "fields",
    [{}, {"src_types": "f16", "src_layouts": "x"}, {"post_ops": (Activation("relu"),)}, {"src_types": ("u8", "f32")}],
    ids=str,
)
def test_either_source_may_broadcast(shapes, fields):
    assert_right_everywhere(BinaryOp(shapes=shapes, algorithm="sub", **fields))


@pytest.mark.parametrize("shapes", [((3, 70, 41),) * 2, ((3, 70, 41), (41,))], ids=str)
@pytest.mark.parametrize("mask", [0, 0b10])
def test_sums_of_bytes(shapes, mask):
    scales = (Quantization("src_0"), Quantization("src_1"))
    assert_right_everywhere(
        BinaryOp(shapes=shapes, src_types="u8", scales=scales, post_ops=(Binary("add", mask=mask),))
    )


@pytest.mark.parametrize("post_ops", [(), (Activation("relu"),)])
@pytest.mark.parametrize("overwritten", ["src_0", "src_1"])
def test_the_result_may_overwrite_a_source(post_ops, overwritten):
    kernel = default_kernel(BinaryOp(shapes=((9, 999),) * 2, algorithm="sub", post_ops=post_ops), BUILDS[-1])
    arrays = dict(zip(kernel.inputs, np.random.default_rng(0).random((2, 9, 999), np.float32), strict=True))
    wanted = kernel(**arrays)
    np.testing.assert_array_equal(kernel(**arrays, dst=arrays[overwritten]), wanted)


def test_the_result_may_not_overwrite_a_source_that_broadcasts():
    dst = np.ones((4, 8), np.float32)
    with pytest.raises(InvalidTensor, match="dst overlaps src_1"):
        default_kernel(BinaryOp(shapes=((4, 8), (8,))), BUILDS[-1])(src_0=dst.copy(), src_1=dst[:1], dst=dst)
