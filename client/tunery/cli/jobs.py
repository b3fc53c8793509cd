"""`tunery jobs`"""

import dataclasses
import itertools
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from tunery.cli import options
from tunery.cli.output import Row, note, print_json, print_rows
from tunery.primitives.errors import Error

if TYPE_CHECKING:
    from tunery.client.job import Job
    from tunery.client.status import JobStatus


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", type=int, help="show this job's winners")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--wait", action="store_true", help="follow the job until it ends")
    action.add_argument("--cancel", action="store_true", help="stop the job, keeping its trials")
    parser.add_argument("--limit", type=int, default=20, metavar="N", help="list the newest N (default: 20)")
    options.add_json(parser)
    options.add_server(parser)


def run(arguments: Namespace) -> int:
    if arguments.id is None and (arguments.wait or arguments.cancel):
        raise Error("--wait and --cancel need a job's id")
    with options.open_client(arguments) as client:
        if arguments.id is not None:
            return _show(client.job(arguments.id), arguments)
        jobs = list(itertools.islice(client.jobs(), max(arguments.limit, 0)))
    if arguments.json:
        print_json({"jobs": [{**dataclasses.asdict(job), "unserved": _unserved(job)} for job in jobs]})
    elif jobs:
        print_rows([_row(job) for job in jobs], numbers=("id", "done", "failed"))
    else:
        note("there are no jobs")
    return 0


def _show(job: "Job", arguments: Namespace) -> int:
    from tunery.cli import answers

    if arguments.wait:
        return answers.follow(job, as_json=arguments.json, cancel_on_interrupt=False)
    if arguments.cancel:
        job.cancel()
    answers.show_outcome(job, as_json=arguments.json)
    if not job.status.ended:
        waiting = "".join(f"; no live worker serves {name}" for name in _unserved(job.status))
        note(f"job {job.id} is {job.status.state}, with {job.status.done} of {job.status.total} tuned{waiting}")
    return 0


def _unserved(job: "JobStatus") -> list[str]:
    return [target.name for target in job.unserved]


def _row(job: "JobStatus") -> Row:
    return {
        "id": job.id,
        "state": job.state,
        "done": f"{job.done}/{job.total}",
        "failed": job.failed or None,
        "started": job.created_at,
        "owner": job.owner,
        "name": job.name,
        "no worker for": " ".join(_unserved(job)),
    }
