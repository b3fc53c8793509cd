"""The rotary embedding, and appending to a cache."""

import mmap

import numpy as np
import pytest

from tests.native.harness import _mprotect
from tests.native.streaming import BUILDS, assert_right_everywhere, default_kernel
from tunery import Concat, Rotary
from tunery.native.registry import default_choice, find_solver


def test_rotary_turns_each_pair_in_place():
    src = np.array([[[[1, 2, 3, 4]]]], np.float32)
    cos, sin = np.array([[0, 1, 0, 1], [1, 0, 1, 0]], np.float32)
    default_kernel(Rotary(shape=src.shape), BUILDS[-1])(src=src, cos=cos, sin=sin, dst=src)
    assert src.ravel().tolist() == [-3, 2, 1, 4]


def append(batch, heads, old, new, width, layout="acbd", src_type="f32"):
    shapes = (batch, heads, old, width), (batch, heads, new, width)
    return Concat(shapes=shapes, axis=2, src_type=src_type, src_layouts=("cabd", layout), dst_layout="cabd")


@pytest.mark.parametrize("layout", ["abcd", "acbd", "cabd"])
@pytest.mark.parametrize("sizes", [(1, 1, 1, 1, 16), (1, 3, 7, 1, 64), (2, 3, 1, 5, 17), (3, 1, 4, 2, 32)], ids=str)
def test_appending(sizes, layout):
    problem = append(*sizes, layout, "bf16" if layout == "abcd" else "f32")
    assert default_choice(problem, BUILDS[-1]).solver == "append"
    assert_right_everywhere(problem)


def test_a_cache_that_is_in_place_is_not_touched():
    old = mmap.PAGESIZE // 256
    problem, target = append(2, 2, old, 3, 16), BUILDS[-1]
    cache = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.float32).reshape(-1, 2, 2, 16)
    new = np.random.default_rng(0).random((2, 3, 2, 16), np.float32)
    plan = find_solver("append", problem, target).plan(problem, target, {"threads": target.threads})
    arrays = {"src_0": cache, "src_1": new, "dst": cache}
    assert _mprotect(cache.ctypes.data, mmap.PAGESIZE, 0) == 0
    try:
        plan.bind(arrays, plan.pack(arrays))()
    finally:
        _mprotect(cache.ctypes.data, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
    np.testing.assert_array_equal(cache[old : old + 3], new.transpose(1, 0, 2, 3))
    assert not cache[old + 3 :].any()
