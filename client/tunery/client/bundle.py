"""Bundles: measured answers in a JSON file, to be read by people, kept in version control and run with no server."""

import dataclasses
import functools
import json
import os
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tunery.client.errors import InvalidBundle
from tunery.client.files import replace_text
from tunery.primitives import wire
from tunery.primitives.errors import Error
from tunery.primitives.problem import Problem
from tunery.primitives.results import Answer
from tunery.primitives.target import Hardware, Target, Toolchain
from tunery.primitives.user_kernel import UserKernel
from tunery.primitives.wire.fields import one_line
from tunery.readers import parse
from tunery.reports.records import answer_record

FORMAT = "tunery-bundle"
VERSION = 1
MAX_BYTES = 256 << 20

_KINDS = {str: "text", int: "an integer", float: "a number", bool: "true or false", dict: "an object", list: "a list"}
_OPTIONAL = {
    **dict.fromkeys(("spread", "error", "default_microseconds", "baseline_microseconds", "peak_gflops"), float),
    "seconds": float,
    "scratch_bytes": int,
    "disturbed": bool,
    "restricted": bool,
    "baseline": str,
    "worker": str,
}


def bundle_text(answers: Iterable[Answer]) -> str:
    """The same answers always give the same text."""
    records = []
    for answer in answers:
        if answer.microseconds is None or answer.toolchain is None:
            raise InvalidBundle(f"a bundle holds measured answers, but this one is {answer.match}: {answer.problem}")
        # Whether an answer is stale depends on who reads it.
        records.append({name: value for name, value in answer_record(answer).items() if name != "match"})
    records.sort(key=lambda record: (record["target"]["name"], record["problem"], record["measured_at"] or ""))
    return json.dumps({"format": FORMAT, "version": VERSION, "answers": records}, indent=2) + "\n"


def write_bundle(answers: Iterable[Answer], path: str | os.PathLike[str]) -> None:
    replace_text(Path(path), bundle_text(answers))


def read_bundle(path: str | os.PathLike[str], hardware: Hardware | None = None) -> list[Answer]:
    """All of its answers, or those for one hardware class."""
    answers = []
    for number, record in enumerate(_read_records(Path(path)), 1):
        try:
            target = _target(_get(record, "target", dict))
            if hardware in (None, target.hardware):
                answers.append(_answer(record, target))
        except (Error, ValueError, OverflowError) as error:
            raise InvalidBundle(f"{path}, answer {number}: {one_line(str(error), 300)}") from None
    return answers


def _read_records(path: Path) -> list[Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidBundle(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise InvalidBundle(f"{path} is past the limit of {MAX_BYTES >> 20} MiB for a bundle")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InvalidBundle(f"{path} is not a bundle, which is JSON as `tunery export` writes it: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InvalidBundle(f'{path} is not a bundle: it lacks "format": "{FORMAT}"')
    try:
        version = _get(document, "version", int)
        if not 1 <= version <= VERSION:
            raise ValueError(f"it has version {version}, and this tunery reads up to {VERSION}; upgrade tunery")
        return list(_get(document, "answers", list))
    except ValueError as error:
        raise InvalidBundle(f"{path}: {error}") from None


def _answer(record: Mapping[str, Any], target: Target) -> Answer:
    config, layouts = _get(record, "config", dict), _get(record, "layouts", dict)
    solvers = {} if record.get("solvers") is None else _get(record, "solvers", dict)
    answer = Answer(
        _problem(_get(record, "problem", str)),
        target,
        "exact",
        _get(record, "solver", str),
        _get(record, "revision", int),
        {name: value if isinstance(value, str) else _get(config, name, int) for name, value in config.items()},
        {name: _get(layouts, name, str) for name in layouts},
        _get(record, "microseconds", float),
        toolchain=_construct(Toolchain, _get(record, "toolchain", dict)),
        solvers={name: _get(solvers, name, int) for name in solvers},
        measured_at=None if record.get("measured_at") is None else _moment(_get(record, "measured_at", str)),
        **{name: _get(record, name, kind) for name, kind in _OPTIONAL.items() if record.get(name) is not None},
    )
    # A bundle is held to the same limits as a message.
    return wire.answer_from_proto(wire.answer_to_proto(answer), answer.problem, target)


@functools.lru_cache(maxsize=4096)
def _problem(descriptor: str) -> Problem:
    if stray := re.search(r"[^ -~]|\\", descriptor):
        raise ValueError(f"a problem is one line of plain text, but this one holds {stray[0]!r}")
    if kernel := UserKernel.parse(descriptor):
        return kernel
    if "batch" in re.sub(r"\W", "", descriptor.lower()):
        raise ValueError("a problem cannot include files with --batch")
    workload = parse(descriptor)
    if len(workload) != 1 or workload.skipped:
        raise ValueError(workload.skipped[0].reason if workload.skipped else f"{descriptor!r} is not one problem")
    return workload[0]


def _target(record: Mapping[str, Any]) -> Target:
    hardware = _construct(Hardware, _get(record, "hardware", dict))
    target = Target(hardware, _get(record, "threads", int), _get(record, "cold_weights", bool))
    return wire.target_from_proto(wire.target_to_proto(target))


def _moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _construct(kind: Any, record: Mapping[str, Any]) -> Any:
    return kind(*(_get(record, field.name, field.type) for field in dataclasses.fields(kind)))


def _get(record: object, name: str, kind: Any) -> Any:
    if not isinstance(record, dict) or name not in record:
        raise ValueError(f'"{name}" is missing')
    value = record[name]
    # JSON has one kind of number, and tools that rewrite it may turn 2 into 2.0 or back.
    if kind in (int, float) and type(value) in (int, float) and (kind is float or value % 1 == 0):
        return kind(value)
    if type(value) is not kind:
        raise ValueError(f'"{name}" must be {_KINDS[kind]}')
    return value
