import itertools
from dataclasses import replace

import pytest

from tunery import Attention, InvalidProblem, Rotary, parse

PROBLEM = Attention(batch=2, heads=4, kv_heads=2, queries=3, keys=5, width=16)


def test_two_spellings_of_one_computation_are_equal():
    assert Attention(heads=2, queries=3, width=16) == Attention(heads=2, kv_heads=2, queries=3, keys=3, width=16)
    assert replace(PROBLEM, scale=0.25, nan_if_hidden=True) == PROBLEM
    assert replace(PROBLEM, keys=3, causal="bottom_right") == replace(PROBLEM, keys=3, causal=True)
    assert replace(PROBLEM, queries=1, causal="bottom_right", query_layout="acbd") == replace(PROBLEM, queries=1)
    assert replace(PROBLEM, mask_shape=(3, 5)) == replace(PROBLEM, mask_shape=(1, 1, 3, 5), mask_type="f32")
    assert parse("--ATTENTION --causal=TOP_LEFT 1x2x3x16")[0] == Attention(heads=2, queries=3, width=16, causal=True)


def test_the_scale_is_outside_the_key():
    assert replace(PROBLEM, scale=3).key == PROBLEM.key != replace(PROBLEM, causal=True).key


@pytest.mark.parametrize("causal", ["", "top_left", "bottom_right"])
def test_flops_count_the_visible_pairs(causal):
    for queries, keys in itertools.product(range(1, 6), repeat=2):
        offset = {"": keys, "top_left": 0, "bottom_right": keys - queries}[causal]
        pairs = sum(key <= query + offset for query in range(queries) for key in range(keys))
        assert Attention(heads=1, queries=queries, keys=keys, width=8, causal=causal).flops == 4 * 8 * pairs


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"kv_heads": 3}, "3 kv_heads do not divide 4 heads"),
        ({"mask_shape": (2, 2, 3, 5)}, "does not broadcast"),
        ({"mask_type": "u8"}, "needs a mask_shape"),
        ({"mask_shape": (5,), "mask_type": "bf16"}, "use one of f32, u8"),
        ({"key_layout": "abdc"}, "width must be innermost"),
        ({"causal": "lower"}, "use one of top_left, bottom_right"),
    ],
)
def test_a_mistake_is_named(fields, message):
    with pytest.raises(InvalidProblem, match=message):
        replace(PROBLEM, **fields)


@pytest.mark.parametrize(
    "line",
    ["--attention 2x4x3x16:1x4x3x16", "--attention 4x3x16", "--rotary 2x3x4x8:1x3x4x8", "--rotary 2x3x4x7"],
)
def test_shapes_that_do_not_fit_are_refused(line):
    with pytest.raises(InvalidProblem, match=r"(?i)width"):
        parse(line)


def test_angles_of_one_item_are_not_batched():
    assert Rotary(shape=(1, 2, 3, 4), batched_angles=True) == Rotary(shape=(1, 2, 3, 4))
