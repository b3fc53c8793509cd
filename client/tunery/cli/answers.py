"""Shows answers, and follows a job to them."""

from collections.abc import Mapping, Sequence
from typing import Any

from tunery.cli.output import Row, note, plural, print_json, print_rows
from tunery.client.errors import TuningFailed
from tunery.client.job import Job
from tunery.client.status import Task
from tunery.primitives.results import Answer
from tunery.reports.records import answer_record, format_time, gflops, target_record

_NUMBERS = ("time", "GFLOP/s", "GB/s", "of peak", "vs default", "vs baseline", "error")


def print_answers(named: Sequence[tuple[str, Answer]], *, with_configs: bool = False) -> None:
    details = {"descriptor", *(() if with_configs else ("config",))}
    if not with_configs and all(answer.match == "exact" for _, answer in named):
        details.add("match")
    if len({answer.target for _, answer in named}) == 1:
        details.add("target")
    print_rows([_row(name, answer) for name, answer in named], numbers=_NUMBERS, details=details)
    if disturbed := sum(answer.disturbed for _, answer in named):
        note(f"{plural(disturbed, 'time')} marked ~ may be off: something else was running; tune again when idle")


def named_record(name: str, answer: Answer) -> dict[str, Any]:
    return {"name": name, **answer_record(answer), "gflops": gflops(answer)}


def follow(job: Job, *, as_json: bool, cancel_on_interrupt: bool, extra: Mapping[str, object] = {}) -> int:
    """Waits for the job with a progress display, shows its winners and failures, and returns the exit status."""
    try:
        job.wait(progress=True)
    except TuningFailed:
        pass
    except KeyboardInterrupt:
        if cancel_on_interrupt:
            job.cancel()
            show_outcome(job, as_json=as_json, extra=extra)
        raise
    show_outcome(job, as_json=as_json, extra=extra)
    return int(job.status.state != "done")


def show_outcome(job: Job, *, as_json: bool, extra: Mapping[str, object] = {}) -> None:
    tasks = job.tasks
    named = [(task.name, task.answer) for task in tasks if task.answer]
    if as_json:
        answers = [
            {**named_record(task.name, task.answer), "count": task.count, "reused": task.reused, "trials": task.trials}
            for task in tasks
            if task.answer
        ]
        unfinished = [_unfinished_record(task) for task in tasks if not task.answer]
        print_json({"job": job.id, "state": job.status.state, "answers": answers, "unfinished": unfinished, **extra})
    else:
        print_answers(named)
    for complaint in job._complaints():
        note(complaint)
    if tasks and all(task.reused for task in tasks):
        note("already tuned; a larger --seconds searches further, and --force measures again")


def _unfinished_record(task: Task) -> dict[str, Any]:
    record = {"name": task.name, "problem": str(task.problem), "target": target_record(task.target)}
    return {**record, "state": task.state, "trials": task.trials, "failure": task.failure}


def _row(name: str, answer: Answer) -> Row:
    time, speed, problem = answer.microseconds, gflops(answer), answer.problem

    def gain(other: float | None) -> str | None:
        return f"{other / time:.2f}x" if other and time else None

    return {
        "problem": name or problem,
        "target": answer.target.name,
        "match": answer.match,
        "winner": answer.solver,
        "time": time and "~" * answer.disturbed + format_time(time),
        "GFLOP/s": speed and f"{speed:.1f}",
        "GB/s": f"{problem.nbytes / time / 1e3:.1f}" if time and not speed else None,
        "of peak": f"{speed / answer.peak_gflops:.0%}" if speed and answer.peak_gflops else None,
        "vs default": gain(answer.default_microseconds),
        "vs baseline": gain(answer.baseline_microseconds),
        "error": None if answer.error is None else f"{answer.error:.0e}" if answer.error else "0",
        "config": answer.choice.config_text,
        "descriptor": problem,
    }
