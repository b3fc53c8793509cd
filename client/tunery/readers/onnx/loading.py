"""Parses a model and leaves its weights where they lie, so that they cost no time or memory until they are wanted."""

import mmap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from tunery.primitives.errors import InvalidProblem
from tunery.readers.onnx.protos import may_be_zero_points

Content = bytes | mmap.mmap

LARGE = 1024  # bytes

_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_ELEMENTS = (onnx.TensorProto.RAW_DATA_FIELD_NUMBER, onnx.TensorProto.FLOAT_DATA_FIELD_NUMBER)
_VARINT, _DELIMITED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}


@dataclass(frozen=True)
class Outline:
    """A model whose large weights are marked as external. `spans` has the offset and length of those in its file."""

    proto: Any
    spans: dict[str, tuple[int, int]]


class _Field(NamedTuple):
    number: int  # 0 unless it holds bytes or a message
    start: int
    payload: int
    end: int


def outline(content: Content, name: str) -> Outline:
    if content[:23] == b"version https://git-lfs":
        raise InvalidProblem(f"{name} is not an ONNX model but a Git LFS pointer to one; run `git lfs pull`")
    model = onnx.ModelProto()
    spans: dict[str, tuple[int, int]] = {}
    try:
        for graph in _merge_all_but(model, _GRAPH, content, 0, len(content)):
            for tensor in _merge_all_but(model.graph, _INITIALIZER, content, graph.payload, graph.end):
                _add_initializer(model.graph.initializer.add(), content, tensor, spans)
        _decode_names(model)
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
    except (DecodeError, RuntimeError, onnx.checker.ValidationError):
        raise InvalidProblem(f"{name} is not an ONNX model, or is cut short") from None
    if not model.graph.node and not model.graph.output:
        raise InvalidProblem(f"{name} is not an ONNX model, or has no operators")
    return Outline(model, spans)


def _merge_all_but(message: Any, number: int, content: Content, start: int, end: int) -> list[_Field]:
    """Returns the fields of that number."""
    fields = list(_fields(content, start, end))
    message.MergeFromString(b"".join(content[each.start : each.end] for each in fields if each.number != number))
    return [each for each in fields if each.number == number]


def _add_initializer(tensor: Any, content: Content, field: _Field, spans: dict[str, tuple[int, int]]) -> None:
    data = [each for each in _fields(content, field.payload, field.end) if each.number in _ELEMENTS]
    if len(data) != 1 or data[0].end - data[0].payload <= LARGE:
        tensor.MergeFromString(content[field.payload : field.end])
        return
    _merge_all_but(tensor, data[0].number, content, field.payload, field.end)
    _decode_names(tensor)
    if may_be_zero_points(tensor):
        tensor.MergeFromString(content[data[0].start : data[0].end])
    elif tensor.data_location != tensor.EXTERNAL:
        tensor.data_location = tensor.EXTERNAL
        spans[tensor.name] = data[0].payload, data[0].end - data[0].payload


def _fields(content: Content, position: int, end: int) -> Iterator[_Field]:
    """Protobuf's own parser copies every field, and does not tell where one was."""
    while position < end:
        tag, payload = _varint(content, position, end)
        if tag & 7 == _DELIMITED:
            length, payload = _varint(content, payload, end)
        elif tag & 7 == _VARINT:
            length = _varint(content, payload, end)[1] - payload
        else:
            length = _FIXED_BYTES.get(tag & 7, end)
        if tag < 8 or payload + length > end:
            raise DecodeError
        yield _Field(tag >> 3 if tag & 7 == _DELIMITED else 0, position, payload, payload + length)
        position = payload + length


def _varint(content: Content, start: int, end: int) -> tuple[int, int]:
    """The number, and the position after it."""
    value = 0
    for position in range(start, min(start + 10, end)):
        value |= (content[position] & 0x7F) << 7 * (position - start)
        if content[position] < 0x80:
            return value, position + 1
    raise DecodeError


def _decode_names(message: Any) -> None:
    """Protobuf hands out text that is not UTF-8 as bytes. Escapes keep different names apart."""
    for field, value in message.ListFields():
        if field.type == field.TYPE_MESSAGE:
            for child in value if isinstance(value, Sequence) else [value]:
                _decode_names(child)
        elif field.type == field.TYPE_STRING:
            if isinstance(value, bytes):
                setattr(message, field.name, value.decode(errors="backslashreplace"))
            elif not isinstance(value, str) and any(isinstance(each, bytes) for each in value):
                value[:] = [
                    each.decode(errors="backslashreplace") if isinstance(each, bytes) else each for each in value
                ]
