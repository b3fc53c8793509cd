"""Turns descriptors, command lines and logs into workloads. The syntax is recognized from the text."""

import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO

from tunery.primitives.errors import InvalidProblem
from tunery.primitives.workload import Skipped, Workload
from tunery.readers.collector import Collector, one_line
from tunery.readers.reader import Source
from tunery.readers.registry import FILE_READERS
from tunery.readers.text import read_text

__all__ = ["merge", "parse", "parse_alone", "read", "read_stream"]


def parse(text: str, op: str | None = None) -> Workload:
    """Reads text in any supported syntax. `op` names the benchdnn driver of shapes that come without one."""
    if not isinstance(text, str):
        raise InvalidProblem(f"parse takes text, not {type(text).__name__}; read takes a file's path")
    return read_text(io.StringIO(text, newline=None), Source("", op))


def parse_alone(text: str) -> Workload:
    """Like `parse`, for text that someone else sent: it opens no file, and takes only a small cross product."""
    return read_text(io.StringIO(text, newline=None), Source("", is_remote=True))


def read(
    path: str | os.PathLike[str],
    op: str | None = None,
    *,
    dimensions: Mapping[str, int | tuple[int, int]] | None = None,
) -> Workload:
    """Reads a file. Without `op`, a folder named after a benchdnn driver names the driver of the shapes in it.

    `dimensions` gives a size, or the least and the greatest, to dynamic dimensions of an ONNX model, by name.
    """
    file = Path(path)
    if "\0" in str(file):
        raise InvalidProblem(f"cannot read {str(file)!r}: no file has such a name")
    try:
        with file.open("rb") as stream:
            return _read(stream, Source(str(file), op, file, dimensions or {}))
    except OSError as error:
        raise InvalidProblem(one_line(f"cannot read {file}: {error.strerror or error}")) from error


def read_stream(binary_file: IO[bytes], name: str, op: str | None = None) -> Workload:
    """Reads an open file to its end, and leaves it open. Messages call it `name`."""
    return _read(binary_file, Source(name, op))


def merge(workloads: Iterable[Workload]) -> Workload:
    """One workload with all their problems in order, and the sums of their counts and logged times."""
    collector = Collector()
    skipped: list[Skipped] = []
    for workload in workloads:
        skipped += workload.skipped
        for problem, count in workload.counts.items():
            tally = collector.tally(problem, 0, workload.names.get(problem, ""), workload.assumed.get(problem, ()))
            tally.count += count
            tally.milliseconds += workload.logged_milliseconds.get(problem, 0.0)
    return collector.workload(skipped)


def _read(stream: IO[bytes], source: Source) -> Workload:
    if reader := FILE_READERS.get(Path(source.name).suffix.lower()):
        return reader(stream, source)
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")
    try:
        return read_text(text, source)
    finally:
        text.detach()
