"""Reads a command's inputs, and accounts for what they hold that cannot be run."""

import dataclasses
import os
import re
import sys
from argparse import Namespace
from typing import Any

from tunery import readers
from tunery.cli.output import note, plural
from tunery.primitives.errors import InvalidProblem
from tunery.primitives.workload import Skipped, Workload

_SKIPPED_SHOWN = 10
_SHAPE_OR_ROW = re.compile(r"[a-z]{0,3}\d|\w+TunableOp_\w+,", re.IGNORECASE)
_SUFFIX = re.compile(r"\.[a-z]{2,5}$", re.IGNORECASE)


def read_inputs(arguments: Namespace) -> Workload:
    workloads = [_read(given, arguments.op, dict(arguments.dim)) for given in arguments.inputs]
    return workloads[0] if len(workloads) == 1 else readers.merge(workloads)


def read_problems(arguments: Namespace) -> Workload:
    """For a command that needs at least one problem. It notes the first few skipped lines."""
    workload = read_inputs(arguments)
    skipped = workload.skipped
    if not workload:
        others = f" (and {len(skipped) - 1} more; see `tunery describe`)" if len(skipped) > 1 else ""
        raise InvalidProblem(describe_skipped(skipped[0]) + others if skipped else "the input holds no problem")
    for entry in skipped[:_SKIPPED_SHOWN]:
        note(f"skipped {describe_skipped(entry)}")
    if len(skipped) > _SKIPPED_SHOWN:
        note(f"skipped {plural(len(skipped) - _SKIPPED_SHOWN, 'more line')}; `tunery describe` lists them")
    return workload


def describe_skipped(entry: Skipped) -> str:
    place = f"{entry.source}:{entry.line}" if entry.source and entry.line else entry.source or entry.text
    return f"{place}: {entry.reason}"


def skipped_records(workload: Workload) -> list[dict[str, Any]]:
    return [dataclasses.asdict(entry) for entry in workload.skipped]


def _read(given: str, op: str | None, dimensions: dict[str, int | tuple[int, int]]) -> Workload:
    if given == "-":
        return readers.read_stream(sys.stdin.buffer, "<stdin>", op)
    return readers.read(given, op, dimensions=dimensions) if _names_a_file(given) else readers.parse(given, op)


def _names_a_file(given: str) -> bool:
    """Also a file that is missing, so that the error says so. A descriptor is a shape, a row or several words."""
    if os.path.exists(given):  # noqa: PTH110 (Path.exists raises for a long descriptor)
        return True
    if len(given.split()) == 1:
        return not _SHAPE_OR_ROW.match(given) or bool(_SUFFIX.search(given))
    return " -" not in f" {given}" and bool(_SUFFIX.search(given))
