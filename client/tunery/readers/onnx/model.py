"""An ONNX graph with every shape that can be known, in terms of its inputs' open dimensions.

Exporters compute shapes with ordinary operators, which ONNX's own inference does not follow far. So operators are
inferred one at a time, and those with small results are evaluated. Large weights are never read.
"""

import contextlib
import math
import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tunery.graph.constants import Array
from tunery.graph.sizes import Shape, Size, is_static, shape_at
from tunery.primitives.errors import Unsupported
from tunery.readers.onnx.assumptions import Assumptions
from tunery.readers.onnx.dimensions import Dimensions, declared_shape
from tunery.readers.onnx.protos import STANDARD, Operator, attributes, in_order, kind, may_be_zero_points, names_read
from tunery.readers.onnx.shapes import EXTENSIONS, RULES, Site, has_disputed_padding
from tunery.readers.onnx.spellings import SPELLINGS
from tunery.readers.onnx.spellings.spelling import Spelling
from tunery.readers.onnx.values import VALUES

_TYPES = {
    onnx.TensorProto.FLOAT: "f32",
    onnx.TensorProto.BFLOAT16: "bf16",
    onnx.TensorProto.FLOAT16: "f16",
    onnx.TensorProto.INT8: "s8",
    onnx.TensorProto.UINT8: "u8",
}
_OTHER_TYPES = {number: name.lower() for name, number in onnx.TensorProto.DataType.items()}
_SMALL = 64  # elements
_ROUNDS = 4


class Model:
    """Shapes hold where the `assumptions` do. `believed` has shapes for what inference cannot tell."""

    def __init__(self, proto: Any, dimensions: Dimensions, believed: Mapping[str, Shape]) -> None:
        graph = proto.graph
        self.proto, self.dimensions, self.assumptions = proto, dimensions, Assumptions()
        self.operators: list[Operator] = []
        self.producers: dict[str, int] = {}  # which of the operators computes each tensor
        self.weights = {tensor.name: tensor for tensor in graph.initializer}
        self.inputs = [value.name for value in graph.input if value.name not in self.weights]
        self.outputs = [value.name for value in graph.output]
        self.opset: int = next((each.version for each in proto.opset_import if each.domain in STANDARD), 0)
        self.conditions: dict[str, None] = {}  # tensors that must be all true for the `operators` to be the model's
        self._believed = believed
        self._spelled: dict[Hashable, str] = {}
        self._declared = {value.name: value.type for value in (*graph.value_info, *graph.output, *graph.input)}
        self._types: dict[str, Any] = {name: self._declared[name] for name in self.inputs}
        self._shapes: dict[str, Shape] = {}
        self._arrays: dict[str, Array] = {}
        self._tokens: dict[Size, str] = {}  # the name under which ONNX's inference passes each symbolic size along
        self._sizes: dict[str, Size] = {}  # by their tokens
        self._lost_at: dict[str, str] = {}  # for a tensor without a shape, the first operator that had none
        for name, shape in dimensions.shapes.items():
            self._define(name, self.element(name), shape)
        for name, tensor in self.weights.items():
            self._define(name, tensor.data_type, tuple(tensor.dims))
            if math.prod(tensor.dims) <= _SMALL and tensor.data_location != tensor.EXTERNAL:
                with contextlib.suppress(ValueError, TypeError, KeyError):
                    self._arrays[name] = _numeric(numpy_helper.to_array(tensor))
        for original in in_order(graph.node):
            for operator in self._spelled_out(original):
                self._visit(operator)

    def has_shape(self, name: str) -> bool:
        return name in self._shapes

    def shape(self, name: str) -> Shape:
        if name not in self._shapes:
            cause = f", since that of a result of {self._lost_at[name]} is not" if name in self._lost_at else ""
            raise Unsupported(f"a shape is not known beforehand{cause}")
        return self._shapes[name]

    def element(self, name: str) -> int:
        """ONNX's number for a tensor's type, or 0."""
        return int(self._types[name].tensor_type.elem_type) if name in self._types else 0

    def type(self, name: str) -> str:
        self.shape(name)
        return _TYPES.get(self.element(name)) or _OTHER_TYPES.get(self.element(name), "an unknown type")

    def value_info(self, name: str) -> Any:
        if name not in self._types:
            raise Unsupported(f"the type of {name} is not known")
        return helper.make_value_info(name, self._types[name])

    def has_array(self, name: str) -> bool:
        return name in self._arrays

    def has_value(self, name: str) -> bool:
        """Whether it is known, and the same at all sizes."""
        return name in self._arrays and self._arrays[name].dtype != object

    def array(self, name: str) -> Array:
        """Of objects if it holds symbolic sizes."""
        if name not in self._arrays:
            raise Unsupported("a parameter of the operator is computed at run time")
        return self._arrays[name]

    def value(self, name: str) -> list[Any]:
        if not self.has_value(name):
            raise Unsupported("a parameter of the operator is computed at run time")
        return list(self._arrays[name].ravel().tolist())

    def is_zero(self, name: str) -> bool:
        """Whether these zero points are known to be 0. Those in another file count as 0 until they are read."""
        if self.has_value(name):
            return not self._arrays[name].any()
        tensor = self.weights.get(name)
        if name in self.producers:
            operator = self.operators[self.producers[name]]
            if kind(operator) in ("Cast", "Identity"):
                return self.is_zero(operator.input[0])
            tensor = attributes(operator).get("value") if kind(operator) == "Constant" else None
        if tensor is None or not may_be_zero_points(tensor):
            return False
        return tensor.data_location == tensor.EXTERNAL or not numpy_helper.to_array(tensor).any()

    def site(self, operator: Operator) -> Site:
        return Site(operator, attributes(operator), self.shape, self.array, self.assumptions)

    def _define(self, name: str, element: int, shape: Shape) -> None:
        tokens = self._tokens
        dimensions = [
            each if isinstance(each, int) else tokens.setdefault(each, f"tunery:{len(tokens)}") for each in shape
        ]
        self._sizes |= {each: size for each, size in zip(dimensions, shape, strict=True) if isinstance(each, str)}
        self._types[name], self._shapes[name] = helper.make_tensor_type_proto(element, dimensions), shape

    def _spelled_out(self, operator: Operator) -> list[Operator]:
        if kind(operator) in SPELLINGS and self.opset >= 11:
            with contextlib.suppress(Exception):
                spelling = Spelling(self.site(operator), self.element, self._spelled)
                operators = spelling.finish(SPELLINGS[kind(operator)](spelling))
                self.conditions |= dict.fromkeys(spelling.conditions)
                return operators
        return [operator]

    def _visit(self, operator: Operator) -> None:
        """The onnx package and the rules have many kinds of error for an operator, which then only lacks its shapes."""
        self.producers |= dict.fromkeys(filter(None, operator.output), len(self.operators))
        self.operators.append(operator)
        for step in (self._infer, self._apply_rule, self._doubt, self._believe, self._evaluate):
            with contextlib.suppress(Exception):
                step(operator)
        cause = next((self._lost_at[name] for name in operator.input if name in self._lost_at), None)
        for name in filter(None, operator.output):
            if name not in self._shapes:
                self._lost_at[name] = cause or f"{operator.op_type} {operator.name or name!r}"

    def _infer(self, operator: Operator) -> None:
        if operator.domain not in STANDARD:
            return
        data = {name: numpy_helper.from_array(self._arrays[name]) for name in operator.input if self.has_value(name)}
        inferred = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(operator.op_type, self.opset),
            operator,
            {name: self._types[name] for name in names_read(operator) if name in self._types},
            data,
            opset_imports=[helper.make_opsetid("", self.opset)],
        )
        for name, found in inferred.items():
            self._types[name] = found
            shape = [
                each.dim_value
                if each.HasField("dim_value") and each.dim_value >= 0
                else self._sizes.get(each.dim_param)
                for each in found.tensor_type.shape.dim
            ]
            if found.tensor_type.HasField("shape") and None not in shape:
                self._shapes[name] = tuple(size for size in shape if size is not None)

    def _apply_rule(self, operator: Operator) -> None:
        inputs = list(filter(None, operator.input))
        if kind(operator) in EXTENSIONS and operator.output[0] not in self._types:
            rule, sources = EXTENSIONS[kind(operator)]
            for name, source in zip(operator.output, sources, strict=False):
                element = onnx.TensorProto.INT32 if source is None else self.element(operator.input[source])
                if name and element:
                    self._types[name] = helper.make_tensor_type_proto(element, None)
        elif kind(operator) in RULES and (any(map(self._is_symbolic, inputs)) or attributes(operator).get("ceil_mode")):
            # Runtimes never start a window past the input's end, but ONNX's inference counts one before opset 22.
            rule = RULES[kind(operator)]
        else:
            return
        for name, shape in zip(operator.output, rule(self.site(operator)), strict=False):
            if self.element(name):
                self._define(name, self.element(name), shape)

    def _is_symbolic(self, name: str) -> bool:
        return not is_static(self._shapes.get(name, ())) or self.has_array(name) != self.has_value(name)

    def _doubt(self, operator: Operator) -> None:
        for name in filter(self.element, operator.output) if has_disputed_padding(operator) else ():
            self._shapes.pop(name, None)
            self._types[name] = helper.make_tensor_type_proto(self.element(name), None)

    def _believe(self, operator: Operator) -> None:
        for name in operator.output:
            element = self.element(name) or (name in self._declared and self._declared[name].tensor_type.elem_type)
            if name in self._believed and name not in self._shapes:
                self._define(name, element, self._believed[name])
            elif element and name not in self._types:
                self._types[name] = helper.make_tensor_type_proto(element, None)

    def _evaluate(self, operator: Operator) -> None:
        name = operator.output[0]
        if kind(operator) not in VALUES or not is_static(self.shape(name)):
            return
        shape, dtype = shape_at(self.shape(name), {}), helper.tensor_dtype_to_np_dtype(self.element(name))
        if math.prod(shape) <= _SMALL:
            with np.errstate(all="raise"):
                array = np.asarray(VALUES[kind(operator)](self.site(operator))).reshape(shape)
                if is_static(array.flat):
                    self._arrays[name] = _numeric(array.astype(dtype))
                elif dtype in (np.int32, np.int64):
                    self._arrays[name] = array


def _numeric(array: Array) -> Array:
    if not re.fullmatch(r"bool|b?float(16|32|64)|u?int(8|16|32|64)", array.dtype.name):
        raise TypeError("NumPy would not compute with it as ONNX does")
    return array


def infer(proto: Any, fixed: Mapping[str, int] | None = None) -> Model:
    """With `fixed` sizes, the shapes that the file declares count too. They may be wrong, so such a model is not run.

    Where inputs turn out to share a size under two names, it starts again with one, so that their layers can fuse.
    """
    graph = proto.graph
    declared = [each for each in (*graph.value_info, *graph.output) if each.type.tensor_type.HasField("shape")]
    shapes = {} if fixed is None else {each.name: declared_shape(each, fixed) for each in declared}
    believed = {name: shape for name, shape in shapes.items() if is_static(shape)}
    model = Model(proto, Dimensions.of(graph, fixed or {}), believed)
    for _ in range(_ROUNDS):
        dimensions, used = model.dimensions, set[str]()
        for name, size in model.assumptions.solutions(list(reversed(dimensions.places))):
            others = {str(each) for factors, _ in (() if isinstance(size, int) else size.terms) for each in factors}
            if name not in used and others <= dimensions.places.keys():
                dimensions = dimensions.replaced(name, size)
                used |= {name, *others}
        if not used:
            break
        model = Model(proto, dimensions, believed)
    return model
