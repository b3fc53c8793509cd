"""Prints a comparison, or what there is to compare."""

from collections.abc import Sequence

from tunery.cli import output
from tunery.cli.compare.sides import Paired, Side, name_of
from tunery.cli.output import note, plural, print_json, print_rows
from tunery.primitives.target import Toolchain
from tunery.primitives.workload import Workload
from tunery.reports.comparison import INCONCLUSIVE, Comparison, Row, comparison_record
from tunery.reports.records import format_time

_NUMBERS = ("calls", "old", "old config, new build", "retuned", "new", "change", "interval", "effect")


def show_choices(sides: Sequence[Side], *, as_json: bool) -> None:
    rows = [
        {
            "kind": "build" if isinstance(side, Toolchain) else "target",
            "name": name_of(side),
            "version": side.tunery_version if isinstance(side, Toolchain) else None,
        }
        for side in sides
    ]
    if as_json:
        print_json({"choices": rows})
    elif rows:
        print_rows(rows)
    else:
        note("there are no results to compare; run `tunery tune` first")


def show(found: Comparison, paired: Paired, workload: Workload | None, drift: float | None, *, as_json: bool) -> None:
    """`drift` is None for sides that were timed in turns."""
    if as_json:
        print_json({**comparison_record(found), "measured": drift is None, "unpaired": paired.unpaired})
        return
    names = {problem.key: name for problem, name in workload.names.items()} if workload else {}
    details = ["descriptor"] + ["target"] * (len({row.pair.new.target for row in found.rows}) == 1)
    rows = [_row(row, names.get(row.pair.old.problem.key), paired.is_upgrade) for row in found.rows]
    print_rows(rows, numbers=_NUMBERS, details=details)
    times, change = f"{format_time(found.old_microseconds)} to {format_time(found.new_microseconds)}", found.change
    note(f"the workload goes from {times}: {change.ratio - 1:+.1%} ({change.interval}), {change.verdict}")
    if paired.unpaired:
        note(f"left out {plural(paired.unpaired, 'problem')} with no winner on one side")
    if drift is not None and paired.is_upgrade and any(row.verdict == INCONCLUSIVE for row in found.rows):
        note(f"stored times may drift by {drift:.0%}; --old-python narrows the intervals")


def _row(row: Row, name: str | None, is_upgrade: bool) -> output.Row:
    times, problem = row.times, row.pair.old.problem
    new = {"old config, new build": times.carried, "retuned": times.new} if is_upgrade else {"new": times.new}
    return {
        "problem": name or problem,
        "target": row.pair.new.target.name,
        "calls": round(row.pair.calls),
        **{column: time and format_time(time) for column, time in {"old": times.old, **new}.items()},
        "change": f"{row.change.ratio - 1:+.1%}",
        "interval": row.change.interval,
        "effect": ("-" if row.effect < 0 else "+") + format_time(abs(row.effect)),
        "verdict": row.verdict,
        "descriptor": problem,
    }
