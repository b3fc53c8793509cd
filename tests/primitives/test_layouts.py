"""Tags, checked against the addresses that NumPy gives."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.strategies import layouts
from tunery.primitives.errors import InvalidProblem
from tunery.primitives.layouts import canonical_layout, parse_layout
from tunery.primitives.problem import TensorSpec


@pytest.mark.parametrize(
    ("tag", "rank", "letters"),
    [
        ("abx", 1, "a"),
        ("x", 1, "a"),
        ("axb", 2, "ab"),
        ("axb", 5, "acdeb"),
        ("xba", 4, "cdba"),
        ("nwc", 3, "acb"),
        ("NHWC", 4, "acdb"),
        ("nCdhw8c", 5, "aBcde8b"),
        ("aBx16b", 4, "aBcd16b"),
        ("hwio", 4, "cdba"),
        ("OIhw4i16o4i", 4, "ABcd4b16a4b"),
        ("aB1b", 2, "ab"),
    ],
)
def test_spellings(tag, rank, letters):
    assert parse_layout(tag, rank).tag == letters


@pytest.mark.parametrize("tag", ["", "any", "abc", "abcc", "abce", "abcd16b", "aBcd16a", "aBcd0b", "nchw16", "a b c d"])
def test_malformed_tags(tag):
    with pytest.raises(InvalidProblem, match="layout"):
        parse_layout(tag, 4)


def test_a_blocked_layout_is_padded_to_whole_blocks():
    layout, shape = parse_layout("aBcd16b", 4), (2, 17, 3, 5)
    assert layout.storage_shape(shape) == (2, 2, 3, 5, 16)
    assert layout.strides(shape) == (480, 240, 80, 16)
    assert TensorSpec(shape, "bf16", "aBx16b").nbytes == 2 * 960


def addresses(tag, shape):
    order = ["abcde".index(letter) for letter in tag]
    return np.arange(math.prod(shape)).reshape([shape[axis] for axis in order]).transpose(np.argsort(order))


@given(st.lists(st.integers(1, 3), min_size=1, max_size=5).map(tuple), st.data())
def test_plain_tags_are_canonically_equal_exactly_where_addresses_are(shape, data):
    one, other = (data.draw(layouts(len(shape), blocked=False)) for _ in range(2))
    same = np.array_equal(addresses(one, shape), addresses(other, shape))
    assert (canonical_layout(one, shape) == canonical_layout(other, shape)) == same
    assert np.array_equal(addresses(canonical_layout(one, shape), shape), addresses(one, shape))
    by_strides = np.tensordot(parse_layout(one, len(shape)).strides(shape), np.indices(shape), 1)
    assert np.array_equal(by_strides, addresses(one, shape))
