"""ONNX models. The `onnx` package loads only when one is read."""

import importlib.util
from typing import IO

from tunery.primitives.errors import Error
from tunery.primitives.workload import Workload
from tunery.readers.collector import Collector, Place
from tunery.readers.reader import Source


def read_onnx(stream: IO[bytes], source: Source) -> Workload:
    if not importlib.util.find_spec("onnx"):
        raise Error(f"reading {source.name} needs the onnx package: pip install 'tunery[onnx]'")
    from tunery.graph.builder import Settings
    from tunery.graph.schedule import schedule
    from tunery.readers.onnx.model import Model
    from tunery.readers.onnx.translation import translate

    lowered = schedule(translate(Model(stream, source)), Settings())
    collector = Collector()
    for layer in lowered.layers:
        collector.tally(layer.form.at({}), 0, layer.node.name).count += 1
    for label, reason in lowered.left_out():
        collector.skip(Place(source.name, 0), label, f"{label}: {reason}").count += 1
    return collector.workload()
