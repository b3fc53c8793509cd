"""Attention and the rotary embedding as single operators, with a past that begins empty."""

import numpy as np
import pytest

from tests.integrations.onnx_models import MICROSOFT, assert_agrees, floats, integers, model, node
from tunery.runtime.packing import packed_bytes

HEADS, KV_HEADS, WIDTH = 4, 2, 16
PAST = dict.fromkeys(("past_key", "past_value"), ["batch", KV_HEADS, "past", WIDTH])  # noqa: RUF024
ANGLES = {"cos": (40, WIDTH // 2), "sin": (40, WIDTH // 2)}
PROJECTIONS = {"wq": (32, HEADS * WIDTH), "wk": (32, KV_HEADS * WIDTH), "wv": (32, KV_HEADS * WIDTH)}
PROJECT = [node("MatMul", f"x w{name}", name) for name in "qkv"]


def past(batch, tokens):
    return {name: floats(batch, KV_HEADS, tokens, WIDTH) for name in PAST}


def grouped(is_packed=False, **attributes):
    operands = f"{'qkv - -' if is_packed else 'q k v'} past_key past_value last total"
    operands += " cos sin" * attributes.get("do_rotary", 0)
    nodes = [
        node("Gather", "table ids", "x"),
        *([node("MatMul", "x packed", "qkv")] if is_packed else PROJECT),
        node("GroupQueryAttention", operands, "y key value", num_heads=4, kv_num_heads=2, **attributes, **MICROSOFT),
    ]
    inputs = {"ids": ("i8", ["batch", "length"]), "last": ("i4", ["batch"]), "total": ("i4", []), **PAST}
    return model(nodes, inputs, "y key value", table=(50, 32), packed=(32, 8 * WIDTH), **ANGLES, **PROJECTIONS)


def step(lengths, before, new):
    sizes = {"last": np.int32(lengths) - 1, "total": np.array(max(lengths), "i4")}
    return {"ids": integers("i8", 0, 50, len(lengths), new), **sizes, **past(len(lengths), before)}


@pytest.mark.parametrize(
    "attributes", [{}, {"do_rotary": 1, "is_packed": True}, {"do_rotary": 1, "local_window_size": 3, "scale": 0.4}]
)
def test_a_prompt_and_the_tokens_after_it_share_the_weights(attributes, sessions, native):
    ours, theirs = sessions(grouped(**attributes))
    packed = packed_bytes()
    for batch, before, new in [(2, 0, 5), (2, 5, 1), (1, 6, 3), (1, 0, 1)]:
        assert_agrees(ours, theirs, **step([before + new] * batch, before, new))
    assert [region.count("attention") for region in native] == [1] * 4
    assert native[0].count("rotary") == 2 * attributes.get("do_rotary", 0)
    assert ours._compiled._whole is None and packed_bytes() <= packed


@pytest.mark.parametrize(("lengths", "before", "new"), [([4, 6], 5, 1), ([4], 9, 1), ([3], 9, 3)])
def test_padding_and_a_cache_with_room_go_to_onnx_runtime(lengths, before, new, sessions, native):
    ours, theirs = sessions(grouped(do_rotary=1))
    assert_agrees(ours, theirs, **step(lengths, before, new))
    assert not native


@pytest.mark.parametrize("attributes", [{"softcap": 2.0}, {"do_rotary": 1, "rotary_interleaved": 1}])
def test_other_kinds_of_grouped_attention_stay_with_onnx_runtime(attributes, sessions, native):
    assert_agrees(*sessions(grouped(**attributes)), **step([4], 3, 1))
    assert native and not any("attention" in region for region in native)


@pytest.mark.parametrize(("mask", "is_causal"), [("?", 0), ("f4", 1), (None, 1)])
def test_the_standard_operators(mask, is_causal, sessions, native):
    operands = f"rq rk v {'mask' if mask else '-'} past_key past_value"
    heads = {"q_num_heads": HEADS, "kv_num_heads": KV_HEADS}
    nodes = [
        *PROJECT,
        node("RotaryEmbedding", "q cos sin positions", "rq", num_heads=HEADS),
        node("RotaryEmbedding", "k positions cos sin", "rk", **MICROSOFT),
        node("Attention", operands, "y key value", is_causal=is_causal, **heads),
    ]
    inputs = {"x": ["batch", "length", 32], "positions": ("i8", ["batch", "length"]), **PAST}
    inputs |= {"mask": (mask, ["batch", 1, "length", "total"])} if mask else {}
    ours, theirs = sessions(model(nodes, inputs, "y key value", 23, **ANGLES, **PROJECTIONS))
    for before in (0, 4):
        feed = {"x": floats(2, 3, 32), "positions": integers("i8", 0, 40, 2, 3), **past(2, before)}
        given = floats(2, 1, 3, before + 3)
        given[0, 0, 1] = -np.inf
        assert_agrees(ours, theirs, **feed, **({"mask": given > -1 if mask == "?" else given} if mask else {}))
    assert [(region.count("rotary"), region.count("attention")) for region in native] == [(2, 1)] * 2
