"""An ONNX graph with every shape that can be known.

Exporters compute shapes with ordinary operators, which ONNX's own inference does not follow far. So nodes are inferred
one at a time, and those with small constant results are evaluated. Weights in other files are never opened.
"""

import contextlib
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tunery.primitives import checks
from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.readers.collector import one_line
from tunery.readers.reader import Source

Node = Any

_TYPES = {onnx.TensorProto.FLOAT: "f32", onnx.TensorProto.BFLOAT16: "bf16", onnx.TensorProto.FLOAT16: "f16"}
_SMALL = 64  # elements
_EVALUATED = {
    *("Add", "Cast", "CastLike", "Ceil", "Concat", "Constant", "ConstantOfShape", "Div", "Equal", "Expand", "Floor"),
    *("Gather", "Identity", "Max", "Min", "Mod", "Mul", "Neg", "Range", "ReduceProd", "Reshape", "Slice", "Split"),
    *("Sqrt", "Squeeze", "Sub", "Transpose", "Unsqueeze", "Where"),
}


class Graph:
    def __init__(self, stream: IO[bytes], source: Source) -> None:
        model = _load(stream, source.name)
        graph = model.graph
        self.nodes: list[Node] = list(graph.node)
        self.constants = {tensor.name for tensor in graph.initializer}
        self.inputs = {value.name for value in graph.input} - self.constants
        self.readers: dict[str, list[Node | None]] = defaultdict(list)  # None stands for the model's caller
        self._opsets = {entry.domain.removeprefix("ai.onnx"): entry.version for entry in model.opset_import}
        self._values: dict[str, Any] = {}
        _fix_dimensions(graph, self.inputs, source)
        self._types = {value.name: value.type for value in (*graph.value_info, *graph.output, *graph.input)}
        for tensor in graph.initializer:
            self._types[tensor.name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
            if math.prod(tensor.dims) <= _SMALL and tensor.data_location != tensor.EXTERNAL:
                with contextlib.suppress(ValueError, TypeError, KeyError):
                    self._values[tensor.name] = numpy_helper.to_array(tensor)
        for node in self.nodes:
            self._visit(node)
        for value in graph.output:
            self.readers[value.name].append(None)

    @property
    def opset(self) -> int:
        return int(self._opsets.get("", 0))

    def shape(self, name: str) -> tuple[int, ...]:
        shape = _known_shape(self._types.get(name))
        if shape is None:
            raise Unsupported("a shape depends on data, or on an operator that ONNX does not define")
        return shape

    def type(self, name: str) -> str:
        self.shape(name)
        if (element := self._types[name].tensor_type.elem_type) not in _TYPES:
            raise Unsupported("only float32, bfloat16 and float16 are read from ONNX")
        return _TYPES[element]

    def value(self, name: str) -> list[Any]:
        if name not in self._values:
            raise Unsupported("a parameter of the operator is computed at run time")
        return list(self._values[name].ravel().tolist())

    def _visit(self, node: Node) -> None:
        inputs = list(filter(None, node.input))
        for name in inputs:
            self.readers[name].append(node)
        if not kind(node):
            return
        # The onnx package has many kinds of error for a malformed node, which then only lacks its shapes.
        with contextlib.suppress(Exception):
            self._infer(node, inputs)
            self._evaluate(node, inputs)
        has_body = any(attribute.HasField("g") for attribute in node.attribute)
        if (self.constants.issuperset(inputs) and not has_body) or kind(node) == "Shape":
            self.constants.update(node.output)

    def _infer(self, node: Node, inputs: list[str]) -> None:
        data = {name: numpy_helper.from_array(self._values[name], name) for name in inputs if name in self._values}
        inferred = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.op_type, self.opset),
            node,
            {name: self._types[name] for name in inputs},
            data,
            opset_imports=[helper.make_opsetid("", self.opset)],
        )
        for name, found in inferred.items():
            if _known_shape(found) is not None or name not in self._types:
                self._types[name] = found

    def _evaluate(self, node: Node, inputs: list[str]) -> None:
        if kind(node) == "Shape":
            given = attributes(node)
            shape = self.shape(inputs[0])[given.get("start") : given.get("end")]
            self._values[node.output[0]] = np.array(shape, np.int64)
        elif kind(node) in _EVALUATED and all(math.prod(self.shape(name)) <= _SMALL for name in node.output):
            if any(attribute.t.data_location == onnx.TensorProto.EXTERNAL for attribute in node.attribute):
                return
            feed = {name: self._values[name] for name in inputs}
            with np.errstate(all="raise"):
                results = ReferenceEvaluator(node, opsets={"": self.opset}).run(None, feed)
            self._values.update(zip(node.output, map(np.asarray, results), strict=True))


def kind(node: Node | None) -> str:
    """The operator's name, if it is a standard one."""
    return str(node.op_type) if node is not None and node.domain in ("", "ai.onnx") else ""


def attributes(node: Node) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def _load(stream: IO[bytes], name: str) -> Any:
    try:
        model = onnx.load_model_from_string(stream.read())
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
    except (DecodeError, RuntimeError, onnx.checker.ValidationError):
        raise InvalidProblem(f"{name} is not an ONNX model, or is cut short") from None
    if not model.graph.node:
        raise InvalidProblem(f"{name} is not an ONNX model, or has no operators")
    return model


def _fix_dimensions(graph: Any, inputs: set[str], source: Source) -> None:
    """An open dimension without a name goes by its tensor and axis, as `input:0`."""
    sizes: Mapping[str, int] = {name: checks.integer(name, size) for name, size in source.dimensions.items()}
    missing: dict[str, None] = {}
    for value in (*graph.input, *graph.value_info, *graph.output):
        for axis, dimension in enumerate(value.type.tensor_type.shape.dim):
            name = dimension.dim_param or f"{value.name}:{axis}"
            if dimension.dim_value <= 0 and name in sizes:
                dimension.dim_value = sizes[name]
            elif dimension.dim_value <= 0 and value.name in inputs:
                missing[name] = None
    if missing:
        flags = " ".join(f"--dim {name}=SIZE" for name in missing)
        raise InvalidProblem(one_line(f"{source.name} has dynamic dimensions; fix them with {flags} (or dimensions=)"))


def _known_shape(found: Any) -> tuple[int, ...] | None:
    if found is None or not found.tensor_type.HasField("shape"):
        return None
    dimensions = found.tensor_type.shape.dim
    known = all(dimension.HasField("dim_value") and dimension.dim_value >= 0 for dimension in dimensions)
    return tuple(dimension.dim_value for dimension in dimensions) if known else None
