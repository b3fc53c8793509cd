"""Answers as plain data for people and their tools: JSON records, and CSV."""

import csv
import dataclasses
from collections.abc import Iterable
from datetime import datetime
from typing import Any, TextIO

from tunery.primitives.results import Answer
from tunery.primitives.target import Target

_FORMULA_STARTS = ("=", "+", "-", "@")
_MEASURES = (
    "microseconds",
    "spread",
    "error",
    "default_microseconds",
    "baseline",
    "baseline_microseconds",
    "peak_gflops",
    "scratch_bytes",
    "disturbed",
    "seconds",
    "worker",
    "measured_at",
)
CSV_COLUMNS = (
    *("problem", "op", "direction", "hardware", "threads", "cold_weights", "match", "solver", "revision", "config"),
    *("layouts", "gflops", *_MEASURES, "compiler", "solver_set"),
)


def gflops(answer: Answer) -> float | None:
    """Of the textbook algorithm. None for an unmeasured answer, or an op that only streams memory."""
    return answer.problem.flops / answer.microseconds / 1e3 if answer.microseconds and answer.problem.flops else None


def format_time(microseconds: float) -> str:
    for unit, scale in (("us", 1), ("ms", 1e3)):
        if microseconds < 999.5 * scale:
            return f"{microseconds / scale:.3g} {unit}"
    return f"{microseconds / 1e6:.2f} s"


def target_record(target: Target) -> dict[str, Any]:
    return {"name": target.name, **dataclasses.asdict(target)}


def answer_record(answer: Answer) -> dict[str, Any]:
    """Every field of the answer, fit for `json.dumps`."""
    return {
        "problem": str(answer.problem),
        "target": target_record(answer.target),
        "match": answer.match,
        "solver": answer.solver,
        "revision": answer.revision,
        "config": dict(sorted(answer.config.items())),
        "layouts": dict(sorted(answer.layouts.items())),
        **_measures(answer),
        "toolchain": answer.toolchain and dataclasses.asdict(answer.toolchain),
        "solvers": dict(sorted(answer.solvers.items())),
        "restricted": answer.restricted,
    }


def write_csv(answers: Iterable[Answer], file: TextIO) -> None:
    writer = csv.DictWriter(file, CSV_COLUMNS)
    writer.writeheader()
    writer.writerows({column: _inert(cell) for column, cell in _csv_row(answer).items()} for answer in answers)


def _csv_row(answer: Answer) -> dict[str, Any]:
    problem, target, toolchain = answer.problem, answer.target, answer.toolchain
    return {
        "problem": f"benchdnn {problem}",  # still a descriptor, but with no leading dash to be taken for a formula
        "op": problem.op,
        "direction": problem.direction,
        "hardware": target.hardware.name,
        "threads": target.threads,
        "cold_weights": target.cold_weights,
        "match": answer.match,
        "solver": answer.solver,
        "revision": answer.revision,
        "config": answer.choice.config_text,
        "layouts": " ".join(f"{name}={tag}" for name, tag in sorted(answer.layouts.items())),
        "gflops": gflops(answer),
        **_measures(answer),
        "compiler": toolchain and f"{toolchain.compiler} {toolchain.compiler_version}",
        "solver_set": toolchain and toolchain.solver_set,
    }


def _measures(answer: Answer) -> dict[str, Any]:
    values = {name: getattr(answer, name) for name in _MEASURES}
    return {name: value.isoformat() if isinstance(value, datetime) else value for name, value in values.items()}


def _inert(cell: object) -> object:
    """Spreadsheets run a cell that starts like a formula, quoted or not, unless an apostrophe leads."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell
