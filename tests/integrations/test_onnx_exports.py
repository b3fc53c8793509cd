"""What exporters, optimizers and quantizers write runs in our kernels, and agrees with ONNX Runtime."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tunery
from tests.integrations.onnx_models import MICROSOFT, assert_agrees, floats, integers, model, node, onnx, reference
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
        node("MatMul", "x w", "both"),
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
    ours, theirs = sessions(model(nodes, inputs, "rotated y", w=(16, 32), **indices))
    assert_agrees(ours, theirs, x=floats(2, 5, 16), cos=floats(5, 8), sin=floats(5, 8))
    assert native == [["ip", "ip", "rotary"]]


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("zero_points", ["-", "zero"])
def test_weights_in_blocks(bits, zero_points, sessions, native):
    product = node("MatMulNBits", f"x w scales {zero_points}", "y", K=96, N=24, bits=bits, block_size=32, **MICROSOFT)
    weights = {"w": integers("u1", 0, 256, 24, 3, 4 * bits), "zero": integers("u1", 0, 256, 24, -(-3 * bits // 8))}
    assert_agrees(*sessions(model([product], {"x": ["n", 96]}, scales=(24, 3), **weights)), x=floats(5, 96))
    assert native == [["ip"]]


def test_dequantized_weights_stay_integers(tmp_path, untuned, native):
    nodes = [node("DequantizeLinear", "w scales", "matrix", axis=0), node("Gemm", "x matrix", "y", transB=1)]
    w, scales, x = integers("i1", -128, 128, 24, 64), floats(24), floats(5, 64)
    onnx.save(model(nodes, {"x": [5, 64]}, w=w, scales=scales), tmp_path / "model.onnx")
    assert [problem.weights_type for problem in tunery.read(tmp_path / "model.onnx")] == ["s8"]
    (y,) = tunery.InferenceSession(tmp_path / "model.onnx", **untuned).run(None, {"x": x})
    np.testing.assert_allclose(y, x @ (w * scales[:, None]).T, rtol=1e-4, atol=1e-2)
    assert native == [["ip"]]


_DYNAMIC = node("DynamicQuantizeLinear", "x", "bytes step offset")


@pytest.mark.parametrize(("dtype", "depth", "columns"), [("i1", 64, ()), ("u1", 64, (24,)), ("i1", 40, (24,))])
@pytest.mark.parametrize(
    "nodes",
    [
        [
            _DYNAMIC,
            node("MatMulInteger", "bytes w offset zero", "sums"),
            node("Cast", "sums", "a", to=1),
            node("Mul", "step scales", "both"),
            node("Mul", "a both", "y"),
        ],
        [_DYNAMIC, node("MatMulIntegerToFloat", "bytes w step scales offset zero", "y", **MICROSOFT)],
        [node("DynamicQuantizeMatMul", "x w scales zero", "y", **MICROSOFT)],
    ],
)
def test_dynamic_int8_is_no_further_from_floats(nodes, dtype, depth, columns, sessions, native):
    w, zero, scales = integers(dtype, 0, 60, depth, 24), integers(dtype, 20, 40, *columns), floats(*columns)
    ours, theirs = sessions(model(nodes, {"x": ["n", depth]}, w=w, zero=zero, scales=scales))
    x = floats(50, depth)
    exact = x @ ((w.astype("f4") - zero) * scales)
    assert np.linalg.norm(ours.run(None, {"x": x})[0] - exact) <= np.linalg.norm(theirs.run(None, {"x": x})[0] - exact)
    assert native == [["ip"]]


def test_static_int8_stays_with_onnx_runtime_and_is_not_read_as_floats(tmp_path, sessions, native):
    nodes = [
        node("QuantizeLinear", "x step", "bytes"),
        node("DequantizeLinear", "bytes step", "rounded"),
        node("DequantizeLinear", "w step", "matrix"),
        node("MatMul", "rounded matrix", "y"),
    ]
    proto = model(nodes, {"x": [4, 32]}, w=integers("i1", -60, 60, 32, 8), step=np.float32(0.02))
    assert_agrees(*sessions(proto), x=floats(4, 32))
    onnx.save(proto, tmp_path / "model.onnx")
    workload = tunery.read(tmp_path / "model.onnx")
    assert not native and not workload
    assert "MatMul: it is quantized" in [entry.reason for entry in workload.skipped]
