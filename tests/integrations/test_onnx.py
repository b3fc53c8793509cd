"""Workloads from ONNX models."""

import json
import subprocess
import sys

import numpy as np
import pytest

import tunery

onnx = pytest.importorskip("onnx")
node = onnx.helper.make_node

RELU = tunery.Activation("relu")
IMAGES = {"src_layout": "nhwc", "dst_layout": "nhwc"}


@pytest.fixture
def save(tmp_path):
    """Constants are given as a shape for weights, or as an array."""

    def write(nodes, shape, opset=17, name="model.onnx", external=False, **constants):
        arrays = {key: np.ones(given, "f4") if isinstance(given, tuple) else given for key, given in constants.items()}
        graph = onnx.helper.make_graph(
            nodes,
            "graph",
            [onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
            [onnx.helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, None)],
            [onnx.numpy_helper.from_array(array, key) for key, array in arrays.items()],
        )
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])
        onnx.save(model, tmp_path / name, save_as_external_data=external, location="weights")
        return tmp_path / name

    return write


@pytest.fixture
def residual(save):
    nodes = [
        node("Conv", ["x", "stem"], ["a"], "stem", strides=[2, 2], auto_pad="SAME_UPPER"),
        node("BatchNormalization", ["a", "c", "c", "c", "c"], ["b"]),
        node("Relu", ["b"], ["y0"]),
    ]
    for i in range(2):
        nodes.append(node("Conv", [f"y{i}", "block", "c"], [f"d{i}"], pads=[1, 1, 1, 1]))
        nodes += [node("Add", [f"y{i}", f"d{i}"], [f"e{i}"]), node("Relu", [f"e{i}"], [f"y{i + 1}"])]
    nodes += [
        node("MaxPool", ["y2"], ["f"], kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
        node("Erf", ["f"], ["g"]),
    ]
    return save(nodes, ["batch", 3, 10, None], external=True, stem=(8, 3, 3, 3), block=(8, 8, 3, 3), c=(8,))


def test_layers_are_fused_and_counted_without_their_weights(residual):
    (residual.parent / "weights").unlink()
    workload = tunery.read(residual, dimensions={"batch": 2, "x:3": 10})
    conv = {"batch": 2, "out_channels": 8, "kernel": 3, "bias_type": "f32", **IMAGES}
    stem = conv | {"in_channels": 3, "input": (10, 10), "stride": 2, "padding_end": 1, "src_layout": "nchw"}
    added = (tunery.Binary("add", mask=15, layout="nhwc"), RELU)
    assert dict(workload.counts) == {
        tunery.Conv(**stem, post_ops=(RELU,)): 1,
        tunery.Conv(**conv, in_channels=8, input=(5, 5), padding=1, post_ops=added): 2,
        tunery.Pool(batch=2, channels=8, input=(5, 5), kernel=2, stride=2, padding_end=1, layout="nhwc"): 1,
    }
    assert workload.names[workload[0]] == "stem"
    assert [(entry.text, entry.count) for entry in workload.skipped] == [("Erf", 1)]


def test_dynamic_dimensions_are_named_and_fixed_on_the_command_line(residual):
    def describe(*flags):
        command = [sys.executable, "-m", "tunery.cli", "describe", "--json", residual, *flags]
        return subprocess.run(command, capture_output=True, text=True)

    refused = describe("--dim", "bach=1")
    assert refused.returncode
    assert "--dim batch=SIZE --dim x:3=SIZE" in refused.stderr
    assert "mb7" in json.dumps(json.loads(describe("--dim", "batch=7", "--dim", "x:3=10").stdout))


def test_shapes_that_the_graph_computes_and_gelu_spelled_out(save):
    nodes = [
        node("Shape", ["x"], ["shape"]),
        node("Div", ["shape", "divisors"], ["halved"]),
        node("Concat", ["rest", "halved"], ["target"], axis=0),
        node("Reshape", ["x", "target"], ["tokens"]),
        node("MatMul", ["tokens", "w"], ["a"]),
        node("Add", ["bias", "a"], ["b"]),
        node("Div", ["b", "root"], ["c"]),
        node("Erf", ["c"], ["d"]),
        node("Add", ["d", "one"], ["e"]),
        node("Mul", ["b", "e"], ["f"]),
        node("Mul", ["f", "half"], ["g"]),
        node("Softmax", ["g"], ["h"]),
    ]
    numbers = {name: np.array(value, "f4") for name, value in {"root": 2**0.5, "one": 1, "half": 0.5}.items()}
    path = save(nodes, ["n", 12], 11, divisors=np.array([1, 2]), rest=np.array([-1]), w=(6, 4), bias=(4,), **numbers)
    workload = tunery.read(path, dimensions={"n": 5})
    plain = {"src_layout": "ab", "dst_layout": "ab", "bias_type": "f32", "post_ops": (tunery.Activation("gelu_erf"),)}
    assert list(workload) == [
        tunery.InnerProduct(batch=10, in_channels=6, out_channels=4, **plain),
        tunery.Softmax(shape=(2, 20)),
    ]
    assert not workload.skipped


def test_a_result_with_two_readers_is_not_fused(save):
    nodes = [node("Gemm", ["x", "w"], ["a"], transB=1), node("Tanh", ["a"], ["b"]), node("Add", ["a", "b"], ["c"])]
    linear, tanh, added = tunery.read(save(nodes, [2, 3], w=(4, 3)))
    assert added == tunery.BinaryOp(shapes=((2, 4), (2, 4)))
    assert (linear.out_channels, linear.post_ops, tanh) == (4, (), tunery.Eltwise(shape=(2, 4), algorithm="tanh"))


def test_a_transposed_convolution(save):
    nodes = [node("ConvTranspose", ["x", "w"], ["a"], strides=[2], pads=[1, 1], output_padding=[1], group=2)]
    (problem,) = tunery.read(save(nodes, [1, 4, 5], name="MODEL.ONNX", w=(4, 3, 3)))
    assert (problem.op, problem.outputs["dst"].shape, problem.padding_end) == ("deconv", (1, 6, 10), (0,))


def test_malformed_and_unknown_operators_are_listed(save):
    nodes = [node("Softmax", ["x"], ["a"]), node("Conv", ["x"], ["b"]), node("Conv", ["x"], ["c"], domain="other")]
    workload = tunery.read(save(nodes, [1, 2, 3]))
    assert (len(workload), len(workload.skipped)) == (1, 2)


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs", slice(40)])
def test_what_is_not_a_model_is_refused(content, residual):
    residual.write_bytes(content if isinstance(content, bytes) else residual.read_bytes()[content])
    with pytest.raises(tunery.InvalidProblem, match="not an ONNX model"):
        tunery.read(residual)


@pytest.mark.parametrize("opset", [11, 13, 18])
def test_shape_arithmetic_at_each_opset(opset, save):
    axes = {"axes": [0]} if opset < 13 else {}
    nodes = [
        node("Shape", ["x"], ["shape"]),
        node("Gather", ["shape", "one"], ["length"]),
        node("Unsqueeze", ["length", "zero"][: 2 - len(axes)], ["rows"], **axes),
        node("Concat", ["rows", "width"], ["flat_shape"], axis=0),
        node("Reshape", ["x", "flat_shape"], ["flat"]),
        node("MatMul", ["flat", "w"], ["y"]),
    ]
    path = save(nodes, [1, 5, 4], opset, one=np.array(1), zero=np.array([0]), width=np.array([4]), w=(4, 3))
    assert [problem.outputs["dst"].shape for problem in tunery.read(path)] == [(5, 3)]


def test_a_lost_shape_is_blamed_on_the_operator_that_lost_it(save):
    nodes = [
        node("Mystery", ["x"], ["a"], "first", domain="other"),
        node("Cast", ["a"], ["b"], to=1),
        node("MatMul", ["b", "w"], ["c"]),
    ]
    reasons = {entry.text: entry.reason for entry in tunery.read(save(nodes, [2, 3], w=(3, 3))).skipped}
    assert "Mystery 'first'" in reasons["MatMul"]


@pytest.mark.parametrize("opset", [11, 18, 22])
def test_ceil_mode_starts_no_window_past_the_input(opset, save):
    pool = node("MaxPool", ["x"], ["a"], kernel_shape=[2, 2], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1)
    (problem,) = tunery.read(save([pool], [1, 2, 5, 6], opset))
    assert problem.outputs["dst"].shape == (1, 2, 3, 4)


@pytest.mark.parametrize("size", [0, "past"])
def test_a_dimension_of_zero(size, save):
    nodes = [node("Concat", ["x", "new"], ["a"], axis=0), node("Softmax", ["a"], ["b"]), node("Relu", ["x"], ["c"])]
    path = save(nodes, [size, 3], new=(2, 3))
    assert list(tunery.read(path, dimensions={"past": 0})) == [tunery.Softmax(shape=(2, 3))]


def test_names_that_are_not_utf8(save):
    path = save([node("Relu", ["x"], ["mid@1"], "caf@"), node("Erf", ["mid@1"], ["y"])], ["n@", 3])
    path.write_bytes(path.read_bytes().replace(b"@", b"\xe9"))
    workload = tunery.read(path, dimensions={"n\\xe9": 2})
    assert list(workload.names.values()) == ["caf\\xe9"]
