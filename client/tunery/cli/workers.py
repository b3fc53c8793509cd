"""`tunery workers`"""

import dataclasses
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from tunery.cli import options
from tunery.cli.output import Row, note, print_json, print_rows

if TYPE_CHECKING:
    from tunery.client.status import WorkerStatus


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="also those that have stopped or were lost")
    options.add_json(parser)
    options.add_server(parser)


def run(arguments: Namespace) -> None:
    with options.open_client(arguments) as client:
        workers = [worker for worker in client.workers() if arguments.all or worker.state in ("live", "draining")]
    if arguments.json:
        print_json({"workers": [{"class": worker.hardware.name, **dataclasses.asdict(worker)} for worker in workers]})
    elif workers:
        print_rows([_row(worker) for worker in workers], numbers=("threads", "f32 GFLOP/s", "offers"))
    else:
        note("there are no workers" if arguments.all else "there are no live workers")


def _row(worker: "WorkerStatus") -> Row:
    peak = worker.peak_gflops.get("f32")
    return {
        "name": worker.name,
        "state": ("busy" if worker.busy else "idle") if worker.state == "live" else worker.state,
        "class": worker.hardware.name,
        "threads": worker.threads,
        "f32 GFLOP/s": peak and f"{peak:.0f}",
        "version": worker.toolchain.tunery_version,
        "offers": len(worker.offers) or None,
        "seen": worker.seen_at,
    }
