"""A model's files. They stay open, and a weight is read each time that it is wanted, so that no copy is kept."""

import math
import mmap
import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tunery.graph.constants import Array
from tunery.primitives.errors import Error, InvalidProblem
from tunery.readers.collector import one_line
from tunery.readers.onnx.loading import LARGE, outline
from tunery.readers.onnx.protos import bodies, may_be_zero_points

_PLAIN = {
    getattr(onnx.TensorProto, name)
    for name in ("BOOL", "DOUBLE", "FLOAT", "FLOAT16", "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32")
}


class _File:
    """It may be renamed, replaced or deleted while it is open. Reads move no position, so forks can share it."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        try:
            self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except (OSError, ValueError) as error:
            raise InvalidProblem(one_line(f"cannot read {path}: {getattr(error, 'strerror', error)}")) from None
        weakref.finalize(self, os.close, self.descriptor)
        if not path.is_file():
            raise InvalidProblem(one_line(f"cannot read {path}: it is not a file"))
        self.size, self._modified = self._state()

    def _state(self) -> tuple[int, int]:
        status = os.fstat(self.descriptor)
        return status.st_size, status.st_mtime_ns

    def read(self, offset: int, length: int) -> Array:
        data, filled = np.empty(length, np.uint8), 0
        while filled < length and (count := os.preadv(self.descriptor, [data[filled:].data], offset + filled)):
            filled += count
        if self._state() != (self.size, self._modified):
            raise Error(one_line(f"{self.name} was overwritten while a session used it; open a new session"))
        return data


class ModelFiles:
    """In `proto`, only the main graph's large weights lack their data."""

    def __init__(self, source: str | bytes) -> None:
        self.path = None if isinstance(source, bytes) else Path(source)
        self.name = str(self.path or "the model")
        self._content = source if isinstance(source, bytes) else _File(Path(source))
        if isinstance(self._content, bytes) or not self._content.size:
            found = outline(self._content if isinstance(self._content, bytes) else b"", self.name)
        else:
            with mmap.mmap(self._content.descriptor, 0, access=mmap.ACCESS_READ) as content:
                found = outline(content, self.name)
        self.proto = found.proto
        self._places = {name: (self._content, *span) for name, span in found.spans.items()}
        self._others: dict[str, _File] = {}
        self._in_use: weakref.WeakValueDictionary[str, Array] = weakref.WeakValueDictionary()
        self.token = object()  # stands for the weights, without keeping the files open

    def open_external(self) -> None:
        """Raises InvalidProblem for data that is missing, or is not in the model's folder."""
        for tensor in self.proto.graph.initializer:
            if tensor.data_location == tensor.EXTERNAL:
                if tensor.name not in self._places:
                    self._places[tensor.name] = self._locate(tensor)
                length, wanted = self._places[tensor.name][2], _nbytes(tensor)
                if wanted not in (None, length):
                    raise self._damaged(tensor, f"have {length} bytes, not the {wanted} of their shape")
                if length <= LARGE or may_be_zero_points(tensor):
                    _embed(tensor, self.data(tensor.name))
        for tensor in _inner_tensors(self.proto.graph):
            if tensor.data_location == tensor.EXTERNAL:
                file, offset, length = self._locate(tensor)
                _embed(tensor, file.read(offset, length))

    def data(self, name: str) -> Array:
        """A large weight's bytes."""
        file, offset, length = self._places[name]
        return (
            np.frombuffer(file, np.uint8, length, offset).copy()
            if isinstance(file, bytes)
            else file.read(offset, length)
        )

    def array(self, tensor: Any) -> Array:
        """It must not be changed: while a large one is in use, all callers get the same."""
        if tensor.data_location != tensor.EXTERNAL or not is_plain(tensor):
            return np.asarray(numpy_helper.to_array(self.embedded(tensor)))
        if (array := self._in_use.get(tensor.name)) is None:
            dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
            array = self._in_use[tensor.name] = self.data(tensor.name).view(dtype).reshape(tuple(tensor.dims))
        return array

    def embedded(self, tensor: Any) -> Any:
        """A copy that has its data."""
        copy = onnx.TensorProto()
        copy.CopyFrom(tensor)
        if tensor.data_location == tensor.EXTERNAL:
            _embed(copy, self.data(tensor.name))
        return copy

    def _locate(self, tensor: Any) -> tuple[_File, int, int]:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location, offset, length = entries.get("location", ""), entries.get("offset", "0"), entries.get("length", "0")
        if self.path is None:
            raise self._damaged(tensor, f"are in the file {location}, so give the model's path and not its bytes")
        if location not in self._others:
            # In Hugging Face's cache, a model and its weights are both links into one other folder.
            folders = self.path.parent.resolve(), self.path.resolve().parent
            is_relative = "\0" not in location and not Path(location).is_absolute() and ".." not in Path(location).parts
            real = Path(os.path.realpath(self.path.parent / location)) if is_relative else None
            if not real or not any(map(real.is_relative_to, folders)):
                raise self._damaged(tensor, f"are in {location}, which is outside the model's folder")
            self._others[location] = _File(real)
        file = self._others[location]
        if not all(each.isdecimal() and len(each) < 20 for each in (offset, length)):
            raise self._damaged(tensor, "have an offset or a length that is no size")
        count = int(length) or _nbytes(tensor) or max(file.size - int(offset), 0) * all(tensor.dims)
        if int(offset) + count > file.size:
            raise self._damaged(tensor, f"lie past the end of {location}, which is cut short")
        return file, int(offset), count

    def _damaged(self, tensor: Any, fault: str) -> InvalidProblem:
        return InvalidProblem(one_line(f"{self.name}: the weights {tensor.name!r} {fault}"))


def is_plain(tensor: Any) -> bool:
    """Whether NumPy itself has its type."""
    return tensor.data_type in _PLAIN


def _nbytes(tensor: Any) -> int | None:
    itemsize = helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize if is_plain(tensor) else 0
    return int(math.prod(tensor.dims) * itemsize) if itemsize else None


def _embed(tensor: Any, data: Array) -> None:
    tensor.raw_data, tensor.data_location = data.tobytes(), tensor.DEFAULT
    del tensor.external_data[:]


def _inner_tensors(graph: Any) -> Iterator[Any]:
    """All but the graph's own dense weights."""
    sparse = list(graph.sparse_initializer)
    for operator in graph.node:
        for attribute in operator.attribute:
            yield from (attribute.t, *attribute.tensors)
            sparse += (attribute.sparse_tensor, *attribute.sparse_tensors)
        for body in bodies(operator):
            yield from (*body.initializer, *_inner_tensors(body))
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)
