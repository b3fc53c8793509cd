"""What is asked of ONNX's messages everywhere."""

import graphlib
from collections.abc import Iterator, Sequence
from typing import Any

from onnx import helper

Operator = Any  # ONNX calls it a node

STANDARD = ("", "ai.onnx")
MICROSOFT = "com.microsoft"

_MOST_CHANNELS = 1 << 20


def kind(operator: Operator) -> str:
    """The operator's name, after its domain unless that is the standard one."""
    return str(operator.op_type) if operator.domain in STANDARD else f"{operator.domain}.{operator.op_type}"


def attributes(operator: Operator) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in operator.attribute}


def may_be_zero_points(tensor: Any) -> bool:
    """Of signed weights. These are read with the graph, since they decide which kernels can run a layer."""
    return tensor.data_type == tensor.INT8 and len(tensor.dims) == 1 and tensor.dims[0] <= _MOST_CHANNELS


def bodies(operator: Operator) -> Iterator[Any]:
    """The graphs inside an If, a Loop or the like."""
    for attribute in operator.attribute:
        yield from attribute.graphs
        if attribute.HasField("g"):
            yield attribute.g


def names_read(operator: Operator) -> Iterator[str]:
    """Bodies read the tensors around them too. Their own names are among these."""
    yield from filter(None, operator.input)
    for body in bodies(operator):
        yield from (value.name for value in body.output)
        for inner in body.node:
            yield from names_read(inner)


def in_order(operators: Sequence[Operator]) -> Sequence[Operator]:
    """Each after those that it reads. ONNX asks for that, but ONNX Runtime does not, and graph editors neglect it."""
    producers = {name: at for at, operator in enumerate(operators) for name in operator.output if name}
    sources = [{producers[name] for name in names_read(operator) if name in producers} for operator in operators]
    if all(source < at for at, own in enumerate(sources) for source in own):
        return operators
    try:
        return [operators[at] for at in graphlib.TopologicalSorter(dict(enumerate(sources))).static_order()]
    except graphlib.CycleError:  # a body's own tensor may share its name with a later one
        return operators
