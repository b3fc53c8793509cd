"""What exporters, optimizers and quantizers write runs in our kernels, and agrees with ONNX Runtime."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.integrations.onnx_models import MICROSOFT, assert_agrees, floats, model, node, onnx, reference
from tunery.graph.overwriting import overwritten
from tunery.graph.sizes import shape_at
from tunery.readers.onnx.model import infer

TOKENS = {"x": ["batch", "length", 16]}
_INDICES = st.sampled_from([0, 1, 2, 5, 40, -1, -3, -40, 2**63 - 1, -(2**63)])


@settings(max_examples=60)
@given(start=_INDICES, end=_INDICES, step=st.integers(1, 3), stride=st.integers(1, 3), ceil=st.booleans())
def test_symbolic_shapes_are_right_wherever_their_assumptions_hold(start, end, step, stride, ceil):
    nodes = [
        node("Slice", "x start end axis step", "cut"),
        node("Concat", "cut x", "joined", axis=2),
        node("MaxPool", "joined", "pooled", kernel_shape=[2], strides=[stride], pads=[1, 1], ceil_mode=ceil),
        node("Shape", "pooled", "shape"),
        node("Min", "shape cap", "capped"),
        node("ConstantOfShape", "capped", "y"),
    ]
    proto = model(nodes, {"x": [1, 2, "n"]}, "cut pooled y", start=[start], end=[end], axis=[2], step=[step], cap=[30])
    inferred, expected = infer(proto), reference(proto)
    for length in (1, 2, 3, 7, 12, 41, 90):
        if inferred.has_shape("y") and inferred.assumptions.hold({"n": length}):
            shapes = [each.shape for each in expected.run(None, {"x": floats(1, 2, length)})]
            assert [shape_at(inferred.shape(name), {"n": length}) for name in inferred.outputs] == shapes


def test_sizes_that_break_an_assumption_go_to_onnx_runtime(sessions, native):
    nodes = [
        node("Slice", "x zero cap zero", "capped"),
        node("MatMul", "capped w", "a"),
        node("Add", "a other", "y"),
    ]
    ours, theirs = sessions(model(nodes, {"x": [None, 8], "other": [None, 8]}, w=(8, 8), zero=[0], cap=[32]))
    assert_agrees(ours, theirs, x=floats(5, 8), other=floats(5, 8))
    assert native == [["ip"]]
    assert_agrees(ours, theirs, x=floats(5, 8), other=floats(1, 8))
    assert_agrees(ours, theirs, x=floats(40, 8), other=floats(32, 8))
    assert_agrees(ours, theirs, x=floats(1, 8), other=floats(3, 8))
    assert len(native) == 1


def test_a_declared_shape_is_not_trusted(sessions):
    nodes = [node("MatMul", "x w", "a"), node("Compress", "a keep", "b", axis=0), node("MatMul", "b w", "y")]
    proto = model(nodes, {"x": [3, 8], "keep": ("?", [3])}, w=(8, 8))
    proto.graph.value_info.append(onnx.helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, [3, 8]))
    assert_agrees(*sessions(proto), x=floats(3, 8), keep=np.array([True, False, True]))


@pytest.mark.parametrize(
    "last",
    [
        node("ConvTranspose", "a w", "y", strides=[2, 2], output_padding=[1, 0], auto_pad="SAME_UPPER"),
        node("ConvTranspose", "a w", "y", strides=[3, 2], output_padding=[1, 1], output_shape=[15, 12]),
        node("MaxPool", "a", "y", kernel_shape=[2, 3], dilations=[1, 2], auto_pad="SAME_LOWER"),
    ],
)
def test_padding_that_onnx_runtime_derives_in_its_own_way(last, sessions, native):
    proto = model([node("Conv", "x w", "a"), last], {"x": ["n", 4, 7, 8]}, w=(4, 4, 3, 3))
    assert_agrees(*sessions(proto), x=floats(2, 4, 7, 8))
    assert native == [["conv"]]


@pytest.mark.parametrize(
    ("read", "outputs", "count"), [("b", "y", 2), ("a", "y", 1), ("b", "y a", 1), ("b", "y d", 0)], ids=str
)
@pytest.mark.parametrize("weights", [(24, 24, 3, 3), (24, 1, 3, 3)], ids=str)
def test_a_result_overwrites_only_a_residual_that_is_spent(read, outputs, count, weights, sessions):
    def conv(names, result):
        return node("Conv", f"{names} w", result, pads=[1] * 4, group=24 // weights[1])

    nodes = [conv("x", "a"), conv("a", "b"), conv(read, "c"), node("Add", "c a", "d")]
    nodes += [conv("d", "e"), conv("e", "f"), node("Add", "f d", "g"), conv("g", "y")]
    ours, theirs = sessions(model(nodes, {"x": ["n", 24, 17, 19]}, outputs, w=weights))
    assert_agrees(ours, theirs, x=floats(2, 24, 17, 19))
    assert len(overwritten(*ours._compiled.usual.pipeline.regions)) == count


def test_images_of_any_size(sessions, native):
    nodes = [
        node("FusedConv", "x w b", "a", strides=[2, 2], pads=[1] * 4, activation="Relu", **MICROSOFT),
        node("Resize", "a - scales", "up"),
        node("FusedConv", "up v b up", "c", pads=[1] * 4, activation="Clip", activation_params=[0.0, 1.0], **MICROSOFT),
        node("MaxPool", "c", "y", kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_UPPER"),
        node("GlobalAveragePool", "y", "d"),
        node("Flatten", "d", "e"),
        node("FusedGemm", "e head", "scores", transB=1, activation="Tanh", **MICROSOFT),
    ]
    weights = {"w": (8, 3, 3, 3), "v": (8, 8, 3, 3), "b": (8,), "head": (5, 8), "scales": np.float32([1, 1, 2, 2])}
    ours, theirs = sessions(model(nodes, {"x": ["n", 3, "height", "width"]}, "y scores", **weights))
    for shape in [(1, 3, 12, 12), (2, 3, 9, 14)]:
        assert_agrees(ours, theirs, x=floats(*shape))
    assert native == [["conv"], ["conv", "pool", "pool", "ip"]] * 2


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize("mask", [["batch"], ["batch", "length"]])
def test_an_optimized_encoder_is_one_region(mask, opset, sessions, native):
    nodes = [
        node("Attention", "x qkv qkv_bias mask", "a", num_heads=2, **MICROSOFT),
        node("MatMul", "a w", "b"),
        node("SkipLayerNormalization", "b x scale shift bias", "c - - total", epsilon=1e-5, **MICROSOFT),
        node("FusedMatMul", "c w", "d", transB=1, alpha=0.5, **MICROSOFT),
        node("BiasGelu", "d bias", "e", **MICROSOFT),
        node("MatMul", "e w", "f"),
        node("FastGelu", "f bias", "g", **MICROSOFT),
        node("MultiHeadAttention", "g e c - mask", "h", num_heads=4, scale=0.3, **MICROSOFT),
        node("SkipSimplifiedLayerNormalization", "h total scale", "i", epsilon=1e-5, **MICROSOFT),
        node("QuickGelu", "i", "j", **MICROSOFT),
        node("SimplifiedLayerNormalization", "j scale", "y"),
    ]
    weights = {"qkv": (16, 48), "qkv_bias": (48,), "w": (16, 16), "scale": (16,), "shift": (16,), "bias": (16,)}
    ours, theirs = sessions(model(nodes, TOKENS | {"mask": ("i4", mask)}, "y total", opset, **weights))
    lengths = np.int32([7, 3])
    given = lengths if len(mask) == 1 else (np.arange(7) < lengths[:, None]).astype("i4")
    assert_agrees(ours, theirs, x=floats(2, 7, 16), mask=given)
    (region,) = native
    assert region.count("attention") == 2


def test_a_split_projection_with_a_rotary_embedding(sessions, native):
    nodes = [
        node("MatMul", "x w", "product"),
        node("Add", "bias product", "both"),
        node("Split", "both", "query y", axis=-1),
        node("Reshape", "query heads", "a"),
        node("Transpose", "a", "q", perm=[0, 2, 1, 3]),
        node("Slice", "q zero half last", "first"),
        node("Slice", "q half end last", "second"),
        node("Neg", "second", "negated"),
        node("Concat", "negated first", "turned", axis=-1),
        node("Mul", "q cos", "b"),
        node("Mul", "turned sin", "c"),
        node("Add", "b c", "rotated"),
    ]
    indices = {"heads": [0, 0, 2, 8], "zero": [0], "half": [4], "end": [2**63 - 1], "last": [-1]}
    inputs = TOKENS | {"cos": ["length", 8], "sin": ["length", 8]}
    ours, theirs = sessions(model(nodes, inputs, "rotated y", w=(16, 32), bias=(32,), **indices))
    assert_agrees(ours, theirs, x=floats(2, 5, 16), cos=floats(5, 8), sin=floats(5, 8))
    assert native == [["ip", "ip", "rotary"]]
