"""Shows a job's progress on standard error: a bar on a terminal, and a line per finished problem elsewhere."""

import sys
from collections.abc import Iterable
from typing import Protocol

from tunery.client.status import OPEN_STATES, JobStatus, Task
from tunery.primitives.wire.fields import one_line
from tunery.reports.records import format_time


class Watched(Protocol):
    """What is read of a job after each update."""

    status: JobStatus

    @property
    def tasks(self) -> list[Task]: ...


def show_progress(job: Watched, updates: Iterable[JobStatus]) -> None:
    (_show_bar if sys.stderr.isatty() and not job.status.ended else _show_lines)(job, updates)


def _show_lines(job: Watched, updates: Iterable[JobStatus]) -> None:
    shown: set[int] = set()
    for status in updates:
        for index, task in enumerate(job.tasks):
            if index not in shown and task.state not in OPEN_STATES:
                shown.add(index)
                if task.state == "done" and not task.reused:
                    print(f"[{len(shown)}/{status.total}] {_describe(task)}", file=sys.stderr, flush=True)


def _show_bar(job: Watched, updates: Iterable[JobStatus]) -> None:
    from rich import console, progress, table

    current = table.Column(no_wrap=True, overflow="ellipsis", ratio=1)
    columns = (
        progress.BarColumn(20),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False, table_column=current),
    )
    # Drawn only when the job changes: a timer would take a core from the kernel that is being timed.
    errors = console.Console(stderr=True)
    with progress.Progress(*columns, console=errors, auto_refresh=False, transient=True, expand=True) as bar:
        row = bar.add_task("waiting for a worker", total=job.status.total)
        for status in updates:
            running = next((_describe(task) for task in job.tasks if task.state == "running"), None)
            bar.update(row, completed=status.total - status.queued - status.running, description=running, refresh=True)


def _describe(task: Task) -> str:
    microseconds = task.answer.microseconds if task.answer else task.best_microseconds
    best = f"{format_time(microseconds)} after {task.trials} trial{'s' * (task.trials != 1)}: " if microseconds else ""
    return best + one_line(task.name or str(task.problem))
