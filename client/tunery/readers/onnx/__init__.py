"""ONNX models. The `onnx` package loads only when one is read."""

import importlib.util
from typing import IO

from tunery.primitives.errors import Error
from tunery.primitives.workload import Workload
from tunery.readers.reader import Source


def read_onnx(stream: IO[bytes], source: Source) -> Workload:
    if not importlib.util.find_spec("onnx"):
        raise Error(f"reading {source.name} needs the onnx package: pip install 'tunery[onnx]'")
    from tunery.readers.onnx.workload import workload_of

    return workload_of(stream.read(), source)
