"""Symbolic sizes and views agree with integers and with NumPy."""

import math
import operator

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tunery.graph.sizes import shape_at, size_at, symbol
from tunery.graph.views import Buffer, View, strides_of

A, B = symbol("a"), symbol("b")
values = st.fixed_dictionaries({"a": st.integers(1, 5), "b": st.integers(1, 5)})
trees = st.recursive(
    st.sampled_from(["a", "b", 1, 2, 6]),
    lambda inner: st.tuples(
        st.sampled_from([operator.add, operator.sub, operator.mul, operator.floordiv]), inner, inner
    ),
    max_leaves=6,
)


def evaluate(tree, leaves):
    return (
        tree[0](evaluate(tree[1], leaves), evaluate(tree[2], leaves)) if type(tree) is tuple else leaves.get(tree, tree)
    )


@given(trees, values)
def test_arithmetic_commutes_with_substitution(tree, given):
    try:
        expected = evaluate(tree, given)
    except ZeroDivisionError:
        return
    assert size_at(evaluate(tree, {"a": A, "b": B}), given) == expected


def test_equal_sizes_compare_equal():
    assert (A + 1) * B * 64 == 64 * B + B * (A * 64)
    assert (A * B * 384) // (12 * A) == 32 * B
    assert A - A + 3 == 3
    assert (A + 1) // 2 != A // 2


@given(st.data(), values)
def test_a_view_sees_what_numpy_sees(data, given):
    factors = data.draw(st.lists(st.sampled_from([1, 2, 3, A, B, A + 1]), min_size=1, max_size=4))
    view = View.of(Buffer(tuple(factors), "f32", "abx"))
    memory = np.arange(math.prod(shape_at(factors, given)))
    axes = data.draw(st.permutations(range(len(factors))))
    expected = memory.reshape(shape_at(factors, given)).transpose(axes)
    view = view.permuted(axes)
    assert all(
        a == b or size == 1
        for a, b, size in zip(strides_of(view.layout, view.shape), view.strides, view.shape, strict=True)
    )
    cut = data.draw(st.integers(0, len(factors)))
    shape = (math.prod(view.shape[:cut]), 1, math.prod(view.shape[cut:]))
    reshaped = view.reshaped(shape)
    assert reshaped or list(axes) != sorted(axes)
    if reshaped:
        strides = [stride * memory.itemsize for stride in shape_at(reshaped.strides, given)]
        seen = np.lib.stride_tricks.as_strided(memory, shape_at(shape, given), strides)
        assert seen.ravel().tolist() == expected.ravel().tolist()
        assert reshaped.reshaped(view.shape).layout == view.layout
