"""Problems as messages. Fields have the same names on both sides, so one walk over the descriptor serves all ops."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from tunery.primitives.attributes import Activation, Binary, Quantization, Sum
from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.problem import Problem
from tunery.primitives.registry import STORED_TYPES
from tunery.primitives.wire.fields import MAX_NAME, enum_name, enum_number
from tunery.proto import problems_pb2

MAX_PROBLEM_BYTES = 1 << 17

_POST_OPS = {"sum": Sum, "activation": Activation, "binary": Binary}
# Base classes in Python, and nested messages on the wire.
_BASES = ("contraction", "window")


def problem_to_proto(problem: Problem) -> problems_pb2.Problem:
    op: dict[str, Any] = {problem.op: _encode(problem, problems_pb2.Problem.DESCRIPTOR, problem.op)}
    return problems_pb2.Problem(**op)


def problem_from_proto(message: problems_pb2.Problem) -> Problem:
    if message.ByteSize() > MAX_PROBLEM_BYTES:
        raise InvalidProblem(f"a problem of {message.ByteSize()} bytes is past the limit of {MAX_PROBLEM_BYTES}")
    problem: Problem = _decode_one_of(message, STORED_TYPES)
    return problem


def _encode(value: object, parent: Any, name: str) -> dict[str, Any]:
    """The field `name` of the message type `parent`, as the dict that its constructor takes."""
    descriptor = parent.fields_by_name[name].message_type
    if descriptor.name == "Shape":
        return {"extents": value}
    if descriptor.name == "PostOp":
        kind = type(value).__name__.lower()
        return {kind: _encode(value, descriptor, kind)}
    encoded: dict[str, Any] = {}
    for field in descriptor.fields:
        if field.name in _BASES:
            encoded[field.name] = _encode(value, descriptor, field.name)
        elif (given := getattr(value, field.name)) is None:
            continue
        elif field.message_type:
            encoded[field.name] = [_encode(entry, descriptor, field.name) for entry in given]
        elif field.enum_type and isinstance(given, tuple):
            encoded[field.name] = [enum_number(field.enum_type, entry) for entry in given]
        else:
            encoded[field.name] = enum_number(field.enum_type, given) if field.enum_type else given
    return encoded


def _decode_one_of(message: Message, kinds: Mapping[str, Any]) -> Any:
    chosen = _known_fields(message)
    if not chosen:
        raise InvalidProblem(f"a {message.DESCRIPTOR.name} must be one of {', '.join(kinds)}")
    ((field, value),) = chosen
    return _construct(kinds[field.name], value)


def _construct(kind: Any, message: Message) -> Any:
    arguments = _arguments(message)
    for field in dataclasses.fields(kind):
        if field.default is dataclasses.MISSING and field.name not in arguments:
            raise InvalidProblem(f"{kind.__name__} needs {field.name}")
    return kind(**arguments)


def _arguments(message: Message) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for field, value in _known_fields(message):
        if field.name in _BASES:
            arguments |= _arguments(value)
        elif isinstance(value, int | float | str):
            arguments[field.name] = _decode(field, value)
        else:
            arguments[field.name] = tuple(_decode(field, entry) for entry in value)
    return arguments


def _decode(field: FieldDescriptor, value: Any) -> Any:
    if isinstance(value, problems_pb2.Shape):
        return tuple(value.extents)
    if isinstance(value, problems_pb2.PostOp):
        return _decode_one_of(value, _POST_OPS)
    if isinstance(value, problems_pb2.Quantization):
        return _construct(Quantization, value)
    if isinstance(value, str) and (len(value) > MAX_NAME or not value.isprintable()):
        raise InvalidProblem(f"{field.name} must be at most {MAX_NAME} printable characters")
    return enum_name(field.enum_type, value) if field.enum_type else value


def _known_fields(message: Message) -> list[tuple[FieldDescriptor, Any]]:
    """A field from a later version may change the computation, so it is refused rather than dropped."""
    if len(UnknownFieldSet(message)):
        raise Unsupported(f"this {message.DESCRIPTOR.name} has a field that this version of tunery does not know")
    return list(message.ListFields())
