"""What holds for every kernel that streams memory."""

import numpy as np
import pytest

from tests.checks.problems import DRAWS, random_problem
from tests.native.streaming import BUILDS, assert_right_everywhere, default_kernel
from tunery.native import tensors
from tunery.native.kernel import build_kernel
from tunery.native.registry import default_choice
from tunery.primitives.attributes import Binary
from tunery.primitives.binary import BinaryOp
from tunery.primitives.eltwise import Eltwise, Softmax
from tunery.primitives.group_norm import GroupNorm
from tunery.primitives.layouts import CHANNEL_LAYOUTS
from tunery.primitives.movement import Concat, Reorder, Split
from tunery.primitives.norm import LRN, BatchNorm, LayerNorm
from tunery.primitives.pool import Pool
from tunery.primitives.reduction import Reduction

TARGET = BUILDS[-1]


def problems(batch, layout):
    shape = (batch, 19, 6, 7)
    return [
        Eltwise(shape=shape, algorithm="logistic", layout=layout),
        Eltwise(shape=shape, layout=layout, post_ops=(Binary("add", mask=2),)),
        *(Softmax(shape=shape, axis=axis, layout=layout) for axis in range(4)),
        Pool(batch=batch, channels=19, input=shape[2:], kernel=2, layout=layout),
        *(BatchNorm(shape=shape, layout=layout, direction=way, scale=True) for way in ("fwd", "bwd_weights")),
        *(LRN(shape=shape, layout=layout, within=within) for within in (False, True)),
        LayerNorm(shape=shape),
        Reorder(shape=shape, src_layout=layout, dst_layout="aBx16b", dst_type="bf16"),
        Concat(shapes=(shape, shape), src_layouts=(layout,), dst_type="f16"),
        Split(shape=shape, sizes=(5, 14), layout=layout),
        BinaryOp(shapes=(shape, (19, 1, 1)), algorithm="div", src_layouts=layout),
        Reduction(src_shape=shape, dst_shape=(batch, 19, 1, 1), src_layout=layout),
        GroupNorm(shape=shape, groups=1, layout=layout),
    ]


@pytest.mark.parametrize("layout", CHANNEL_LAYOUTS)
def test_scratch_does_not_grow_with_the_batch(layout):
    for small, large in zip(problems(1 << 12, layout), problems(1 << 18, layout), strict=True):
        assert default_kernel(large, TARGET).scratch_bytes <= default_kernel(small, TARGET).scratch_bytes, large


def test_a_small_problem_takes_one_thread_and_a_large_one_all():
    for small, large in zip(problems(1, "axb"), problems(1024, "axb"), strict=True):
        assert default_choice(small, TARGET).config["threads"] == 1
        assert default_choice(large, TARGET).config["threads"] == TARGET.threads


@pytest.mark.parametrize("layout", ["aBx8b", "aBx16b"])
def test_block_padding_is_neither_trusted_nor_left(layout):
    random = np.random.default_rng(0)
    for problem in problems(2, layout):
        kernel = build_kernel(problem, TARGET, default_choice(problem, TARGET))
        values = {name: random.uniform(1, 2, spec.shape).astype(spec.dtype) for name, spec in problem.inputs.items()}
        outcomes = []
        for padding in (0, np.nan):
            arrays = {name: kernel.empty(name) for name in problem.tensors}
            for name, tensor in arrays.items():
                tensors.storage(tensor)[...] = padding
                if name in values:
                    tensor[...] = values[name]
            kernel.bind(**arrays)()
            outcomes.append([tensors.storage(arrays[name]).tobytes() for name in problem.outputs])
        assert outcomes[0] == outcomes[1], problem


@pytest.mark.parametrize("op", [op for op in DRAWS if not random_problem(op, 0).flops])
def test_random_problems(op):
    for seed in range(25):
        assert_right_everywhere(random_problem(op, seed))
