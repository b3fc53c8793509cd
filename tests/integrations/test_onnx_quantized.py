"""Quantized models run on integer kernels."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import tunery
from tests.integrations.onnx_models import MICROSOFT, assert_agrees, floats, integers, model, node, onnx, reference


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


@pytest.mark.parametrize("channels", [(), (192,)], ids=str)
def test_quantized_attention_is_no_further_from_floats(channels, sessions, native):
    values, scales, bias = integers("i1", -63, 64, 64, 192), np.float32(1 + abs(floats(*channels))) / 600, floats(192)
    given, inputs = {"num_heads": 4, "scale": 0.4, **MICROSOFT}, {"x": ["n", "t", 64], "mask": ("i4", ["n", "t"])}
    nodes = [_DYNAMIC, node("QAttention", "bytes w b step scales mask offset zero", "y", **given)]
    quantized = model(nodes, inputs, w=values, b=bias, scales=scales, zero=np.zeros(channels, "i1"))
    in_floats = reference(model([node("Attention", "x w b mask", "y", **given)], inputs, w=values * scales, b=bias))
    feed = {"x": floats(2, 9, 64), "mask": np.int32(np.arange(9) < [[9], [4]])}
    feed["x"][0] *= 4  # which coarsens ONNX Runtime's one scale for the other item too
    ours, theirs, exact = (session.run(None, feed)[0][1] for session in (*sessions(quantized), in_floats))
    assert np.linalg.norm(ours - exact) <= np.linalg.norm(theirs - exact) < 0.1 * np.linalg.norm(exact)
    assert native == [["ip", "ip", "ip", "attention"]]


def test_quantized_embeddings_keep_their_shapes(sessions, native):
    names = "ids - words places - gain shift - step step - step step zero zero - zero zero"
    nodes = [node("QEmbedLayerNormalization", names, "a lengths", **MICROSOFT), node("MatMul", "a w", "y")]
    shapes = {"words": (50, 32), "places": (16, 32), "gain": (32,), "shift": (32,)}
    tables = {name: integers("u1", 0, 256, *shape) for name, shape in shapes.items()}
    proto = model(nodes, {"ids": ("i4", ["n", "t"])}, w=(32, 8), step=np.float32(0.01), zero=np.uint8(128), **tables)
    assert_agrees(*sessions(proto), ids=integers("i4", 0, 50, 2, 7))
    assert native == [["ip"]]


class Static:
    """Writes a model as a static quantizer does. Weights have 7 bits, so that ONNX Runtime's sums do not saturate."""

    def __init__(self, dtype="u1", per_channel=True):
        self.dtype, self.per_channel = np.dtype(dtype), per_channel
        self.nodes, self.constants = [], {}

    def constant(self, array):
        self.constants[name := f"c{len(self.constants)}"] = array
        return name

    def __call__(self, op_type, *inputs, **attributes):
        self.nodes.append(node(op_type, " ".join(inputs), name := f"t{len(self.nodes)}", **attributes))
        return name

    def encoding(self, scale, zero_point):
        """The zero point counts from the type's least value."""
        return self.constant(np.float32(scale)), self.constant(self.dtype.type(zero_point + np.iinfo(self.dtype).min))

    def rounded(self, tensor, scale=0.03, zero_point=120):
        encoding = self.encoding(scale, zero_point)
        return self("DequantizeLinear", self("QuantizeLinear", tensor, *encoding), *encoding)

    def integers(self, *shape, axis=0):
        channels = shape[axis : axis + 1] * self.per_channel
        scales = np.float32((1 + np.abs(floats(*channels))) / 60 / np.sqrt(np.prod(shape) / shape[axis]))
        return tuple(map(self.constant, (integers("i1", -63, 64, *shape), scales, np.zeros(channels, "i1"))))

    def weights(self, *shape, axis=0):
        return self("DequantizeLinear", *self.integers(*shape, axis=axis), axis=axis)

    def conv(self, tensor, inputs, outputs, taps=1, **attributes):
        weights = self.weights(outputs, inputs, taps, taps)
        return self("Conv", tensor, weights, self.constant(floats(outputs) / 4), pads=[taps // 2] * 4, **attributes)

    def model(self, shape, opset=17):
        return model(self.nodes, {"x": shape}, self.nodes[-1].output[0], opset, **self.constants)


def assert_within_steps(ours, theirs, x, step, most=1, share=0.02):
    (got,), (want,) = (session.run(None, {"x": x}) for session in (ours, theirs))
    steps = np.rint(np.abs(got - want) / step)
    assert len(np.unique(want)) > 8
    assert got.shape == want.shape and steps.max() <= most and (steps > 0).mean() <= share


@pytest.mark.parametrize(("dtype", "per_channel"), [("u1", True), ("i1", True), ("i1", False)])
def test_a_static_residual_network_is_one_region_of_integers(dtype, per_channel, tmp_path, sessions, native):
    op = Static(dtype, per_channel)
    stem = op.rounded(op.conv(op.rounded("x"), 3, 16, 3, strides=[2, 2]), 0.02, 0)
    block = op.rounded(op("MaxPool", stem, kernel_shape=[3, 3], pads=[1] * 4), 0.02, 0)
    for scale in (0.04, 0.05):
        block = op.rounded(op("Add", block, op.rounded(op.conv(block, 16, 16, 3), scale)), scale, 0)
    pooled = op.rounded(op("Flatten", op.rounded(op("GlobalAveragePool", block), 0.04, 0)), 0.04, 0)
    op.rounded(op("Gemm", pooled, op.weights(40, 16), transB=1), 0.1)
    proto = op.model(["n", 3, 12, 12])
    assert_within_steps(*sessions(proto), floats(2, 3, 12, 12), 0.1, share=0.3)
    assert native == [
        ["reorder", "conv", "pool", *["conv", "binary"] * 2, "reorder", "pool", "reorder", "ip", "reorder"]
    ]
    onnx.save(proto, tmp_path / "model.onnx")
    workload = tunery.read(tmp_path / "model.onnx", dimensions={"n": 1})
    products = [
        (each.src_type, each.weights_type, each.dst_type, workload.counts[each]) for each in workload if each.flops
    ]
    assert products == [("u8", "s8", "u8", count) for count in (1, 2, 1)]
    assert not workload.skipped


@pytest.mark.parametrize(("dtype", "is_image", "zero_points"), [("u1", True, (7, 128, 0)), ("i1", False, (0, 200, 77))])
@pytest.mark.parametrize(
    ("step", "has_sum", "relu", "layers"),
    [(0.02, 1, 0, 2), (0.02, 1, 1, 2), (0.02, 0, 1, 2), (0.003, 0, 1, 1), (0, 1, 1, 1)],
)
def test_what_follows_a_product_rounds_where_the_model_does(
    step, has_sum, relu, layers, dtype, is_image, zero_points, untuned, native
):
    op, shape = Static(dtype), [2, 20, 5, 20]
    src = op.rounded("x", 0.0217, zero_points[0])
    weights = op.weights(20, 20, 3, 3) if is_image else op.weights(20, 20, axis=1)
    result = op("Conv", src, weights, pads=[1] * 4) if is_image else op("MatMul", src, weights)
    result = op.rounded(result, step, zero_points[2 if step == 0.003 else 1]) if step else result
    result = op("Add", result, src) if has_sum else result
    op.rounded(op("Relu", result) if relu else result, 0.003, zero_points[2])
    proto = op.model(shape, 21)
    ours = tunery.InferenceSession(proto.SerializeToString(), **untuned)
    assert_within_steps(ours, ReferenceEvaluator(proto), floats(*shape), 0.003, most=7, share=0.01)
    assert [each for each in native.pop() if each != "reorder"] == ["conv" if is_image else "ip", "binary"][:layers]


@pytest.mark.parametrize(("dtype", "opset"), [("u1", 12), ("u1", 17), ("i1", 17)])
def test_operators_on_quantized_tensors(dtype, opset, sessions, native):
    op = Static(dtype)
    given, hidden, last = op.encoding(0.03, 120), op.encoding(0.04, 100), op.encoding(0.05, 130)
    bias = op.constant(integers("i4", -999, 999, 16))
    a = op("QLinearConv", op("QuantizeLinear", "x", *given), *given, *op.integers(16, 3, 3, 3), *hidden, bias)
    a = op("MaxPool", a, kernel_shape=[2, 2])
    b = op("QLinearConv", a, *hidden, *op.integers(16, 1, 3, 3), *given, group=16, pads=[1] * 4)
    c = op("QLinearAdd", a, *hidden, b, *given, *last, **MICROSOFT)
    d = op("Flatten", op("QLinearGlobalAveragePool", c, *last, *hidden, **MICROSOFT))
    e = op("QGemm", d, *hidden, *op.integers(16, 16), bias, *given, transB=1, **MICROSOFT)
    op("DequantizeLinear", op("QLinearMatMul", e, *given, *op.integers(16, 40, axis=1), *last), *last)
    assert_within_steps(*sessions(op.model(["n", 3, 9, 9], opset)), floats(3, 3, 9, 9), 0.05, most=2, share=0.5)
    head = ["reorder", "pool", "reorder", "ip", "ip", "reorder"]
    assert native == [["reorder", "conv", "pool", "conv", "binary", *head]]


@pytest.mark.parametrize(("dtype", "zero_point"), [("u1", 128), ("u1", 90), ("i1", -7), ("i1", 0)])
def test_zero_points_of_many_channels_in_another_file(dtype, zero_point, tmp_path, untuned, native):
    op, columns = Static(), 1100
    values = integers(dtype, zero_point - 60, zero_point + 60, 8, columns)
    parts = values, np.full(columns, 0.01, "f4"), np.full(columns, zero_point, dtype)
    op.rounded(op("Relu", op("MatMul", op.rounded("x"), op("DequantizeLinear", *map(op.constant, parts)))))
    expected = ReferenceEvaluator(op.model([3, 8], 21))
    for name, external in (("one.onnx", False), ("two.onnx", True)):
        onnx.save(op.model([3, 8]), tmp_path / name, save_as_external_data=external)
        assert_within_steps(tunery.InferenceSession(tmp_path / name, **untuned), expected, floats(3, 8), 0.03)
    assert native == [["reorder", "ip", "reorder"]] * 2
    product = next(problem for problem in tunery.read(tmp_path / "one.onnx") if problem.flops)
    assert ("weights_zero_points" in product.inputs) == (zero_point != 0)


def test_integers_pass_to_and_from_onnx_runtime(sessions, native):
    op = Static("i1")
    encoding = op.encoding(0.03, 120)
    a = op("QuantizeLinear", op.conv(op.rounded(op("Softsign", "x"), 0.01), 8, 8), *encoding)
    b = op("DequantizeLinear", op("DepthToSpace", a, blocksize=2), *encoding)
    op("Softplus", op.rounded(op.conv(b, 2, 8, 3)))
    proto = op.model([1, 8, 4, 4])
    assert_within_steps(sessions(proto)[0], reference(proto), floats(1, 8, 4, 4), 0.03)
    assert native == [["reorder", "conv", "reorder"], ["conv", "reorder"]]
