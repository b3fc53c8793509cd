"""An ONNX graph with every shape that can be known.

Exporters compute shapes with ordinary operators, which ONNX's own inference does not follow far. So nodes are inferred
one at a time, and those with small constant results are evaluated. Weights in other files are never opened.
"""

import contextlib
import math
from collections.abc import Iterable, Mapping, Sequence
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

Operator = Any  # ONNX calls it a node

_STANDARD = ("", "ai.onnx")

_TYPES = {onnx.TensorProto.FLOAT: "f32", onnx.TensorProto.BFLOAT16: "bf16", onnx.TensorProto.FLOAT16: "f16"}
_OTHER_TYPES = {number: name.lower() for name, number in onnx.TensorProto.DataType.items()}
_SMALL = 64  # elements
_EVALUATED = {
    *("Add", "Cast", "CastLike", "Ceil", "Concat", "Constant", "ConstantOfShape", "Div", "Equal", "Expand", "Floor"),
    *("Gather", "Identity", "Max", "Min", "Mod", "Mul", "Neg", "Range", "ReduceProd", "Reshape", "Slice", "Split"),
    *("Sqrt", "Squeeze", "Sub", "Transpose", "Unsqueeze", "Where"),
}


class Model:
    def __init__(self, stream: IO[bytes], source: Source) -> None:
        model = _load(stream, source.name)
        graph = model.graph
        self.operators: list[Operator] = list(graph.node)
        self.weights = [tensor.name for tensor in graph.initializer]
        stored = set(self.weights)
        self.inputs = [value.name for value in graph.input if value.name not in stored]
        self.outputs = [value.name for value in graph.output]
        self.opset: int = next((each.version for each in model.opset_import if each.domain in _STANDARD), 0)
        self._values: dict[str, Any] = {}
        self._lost_at: dict[str, str] = {}  # for a tensor without a shape, the first operator that had none
        _fix_dimensions(graph, set(self.inputs), source)
        self._types = {value.name: value.type for value in (*graph.value_info, *graph.output, *graph.input)}
        for tensor in graph.initializer:
            self._types[tensor.name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
            if math.prod(tensor.dims) <= _SMALL and tensor.data_location != tensor.EXTERNAL:
                with contextlib.suppress(ValueError, TypeError, KeyError):
                    self._values[tensor.name] = numpy_helper.to_array(tensor)
        for operator in self.operators:
            self._visit(operator)

    def shape(self, name: str) -> tuple[int, ...]:
        shape = _known_shape(self._types.get(name))
        if shape is None:
            cause = f", since that of a result of {self._lost_at[name]} is not" if name in self._lost_at else ""
            raise Unsupported(f"a shape is not known beforehand{cause}")
        return shape

    def type(self, name: str) -> str:
        self.shape(name)
        element = self._types[name].tensor_type.elem_type
        return _TYPES.get(element) or _OTHER_TYPES.get(element, "an unknown type")

    def has_value(self, name: str) -> bool:
        return name in self._values

    def value(self, name: str) -> list[Any]:
        if name not in self._values:
            raise Unsupported("a parameter of the operator is computed at run time")
        return list(self._values[name].ravel().tolist())

    def _visit(self, operator: Operator) -> None:
        inputs = list(filter(None, operator.input))
        # The onnx package has many kinds of error for a malformed operator, which then only lacks its shapes.
        with contextlib.suppress(Exception):
            if kind(operator):
                self._infer(operator, inputs)
                self._evaluate(operator, inputs)
        cause = next((self._lost_at[name] for name in inputs if name in self._lost_at), None)
        for name in operator.output:
            if _known_shape(self._types.get(name)) is None:
                self._lost_at[name] = cause or f"{operator.op_type} {operator.name or name!r}"

    def _infer(self, operator: Operator, inputs: list[str]) -> None:
        data = {name: numpy_helper.from_array(self._values[name], name) for name in inputs if name in self._values}
        inferred = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(operator.op_type, self.opset),
            operator,
            {name: self._types[name] for name in inputs},
            data,
            opset_imports=[helper.make_opsetid("", self.opset)],
        )
        for name, found in inferred.items():
            if _known_shape(found) is not None or name not in self._types:
                self._types[name] = found
                if attributes(operator).get("ceil_mode"):
                    self._drop_empty_windows(operator, found.tensor_type.shape.dim[2:])

    def _drop_empty_windows(self, operator: Operator, outputs: Any) -> None:
        """Runtimes never start a window past the input's end, but ONNX's inference counts one before opset 22."""
        given = attributes(operator)
        sizes = self.shape(operator.input[0])[2:]
        strides, pads = given.get("strides", [1] * len(sizes)), given.get("pads", [0] * len(sizes))
        for output, size, stride, pad in zip(outputs, sizes, strides, pads, strict=False):
            output.dim_value -= (output.dim_value - 1) * stride >= size + pad

    def _evaluate(self, operator: Operator, inputs: list[str]) -> None:
        if kind(operator) == "Shape":
            given = attributes(operator)
            shape = self.shape(inputs[0])[given.get("start") : given.get("end")]
            self._values[operator.output[0]] = np.array(shape, np.int64)
        elif kind(operator) in _EVALUATED and all(math.prod(self.shape(name)) <= _SMALL for name in operator.output):
            if any(attribute.t.data_location == onnx.TensorProto.EXTERNAL for attribute in operator.attribute):
                return
            feed = {name: self._values[name] for name in inputs}
            # Given a bare operator, the evaluator ignores the opset and takes the latest.
            graph = helper.make_graph([operator], "", _untyped(feed), _untyped(operator.output))
            with np.errstate(all="raise"):
                results = ReferenceEvaluator(graph, opsets={"": self.opset}).run(None, feed)
            self._values.update(zip(operator.output, map(np.asarray, results), strict=True))


def kind(operator: Operator) -> str:
    """The operator's name, if it is a standard one."""
    return str(operator.op_type) if operator.domain in _STANDARD else ""


def attributes(operator: Operator) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in operator.attribute}


def _untyped(names: Iterable[str]) -> list[Any]:
    return [helper.make_empty_tensor_value_info(name) for name in names]


def _decode_names(message: Any) -> None:
    """Protobuf hands out text that is not UTF-8 as bytes. Escapes keep different names apart."""
    for field in message.DESCRIPTOR.fields:
        if field.type == field.TYPE_MESSAGE:
            value = getattr(message, field.name)
            for child in value if isinstance(value, Sequence) else [value] * message.HasField(field.name):
                _decode_names(child)
        elif field.type == field.TYPE_STRING:
            value = getattr(message, field.name)
            if isinstance(value, bytes):
                setattr(message, field.name, value.decode(errors="backslashreplace"))
            elif not isinstance(value, str):
                value[:] = [
                    each.decode(errors="backslashreplace") if isinstance(each, bytes) else each for each in value
                ]


def _load(stream: IO[bytes], name: str) -> Any:
    try:
        model = onnx.load_model_from_string(stream.read())
        _decode_names(model)
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
    except (DecodeError, RuntimeError, onnx.checker.ValidationError):
        raise InvalidProblem(f"{name} is not an ONNX model, or is cut short") from None
    if not model.graph.node:
        raise InvalidProblem(f"{name} is not an ONNX model, or has no operators")
    return model


def _fix_dimensions(graph: Any, inputs: set[str], source: Source) -> None:
    """An open dimension without a name goes by its tensor and axis, as `input:0`."""
    sizes: Mapping[str, int] = {name: checks.integer(name, size, 0) for name, size in source.dimensions.items()}
    missing: dict[str, None] = {}
    for value in (*graph.input, *graph.value_info, *graph.output):
        for axis, dimension in enumerate(value.type.tensor_type.shape.dim):
            name = dimension.dim_param or f"{value.name}:{axis}"
            is_open = not dimension.HasField("dim_value") or dimension.dim_value < 0
            if name in sizes and (is_open or dimension.dim_value == 0):
                dimension.dim_value = sizes[name]
            elif is_open and value.name in inputs:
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
