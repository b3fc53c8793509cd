"""Small ONNX models, and their comparison with ONNX Runtime."""

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
onnxruntime.disable_telemetry_events()

MICROSOFT = {"domain": "com.microsoft"}
_RANDOM = np.random.default_rng(0)


def node(op_type, inputs, outputs, **attributes):
    """Names are separated by spaces, and - stands for an input that is left out."""
    names = ([name.strip("-") for name in text.split()] for text in (inputs, outputs))
    return onnx.helper.make_node(op_type, *names, f"makes {outputs}", **attributes)


def floats(*shape):
    return _RANDOM.standard_normal(shape).astype("f4")


def integers(dtype, low, high, *shape):
    return _RANDOM.integers(low, high, shape).astype(dtype)


def model(nodes, inputs, outputs="y", opset=17, **constants):
    """An input is a shape, or a type and a shape. A constant is an array, a list of int64, or a shape for weights."""
    typed = {name: given if isinstance(given, tuple) else ("f4", given) for name, given in inputs.items()}
    arrays = {
        key: floats(*each) / 4 if isinstance(each, tuple) else np.asarray(each) for key, each in constants.items()
    }
    graph = onnx.helper.make_graph(
        nodes,
        "graph",
        [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
            for name, (dtype, shape) in typed.items()
        ],
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs.split()],
        [onnx.numpy_helper.from_array(array, key) for key, array in arrays.items()],
    )
    opsets = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid("com.microsoft", 1)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)


def reference(proto):
    return onnxruntime.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"])


def assert_agrees(session, expected, **feed):
    for got, want in zip(session.run(None, feed), expected.run(None, feed), strict=True):
        assert (got.shape, got.dtype, got.flags.c_contiguous) == (want.shape, want.dtype, True)
        assert np.linalg.norm(got - want) <= 1e-5 * np.linalg.norm(want)
