"""How busy one server keeps a fleet. Simulated workers sleep where real ones measure, and make every call that they do.

    python -m benchmarks.dispatch [--postgresql] [--workers N] [--tasks-each N]

A worker is busy while it sleeps, and idle while it waits for the server, from its first claim to its last task's end.
Workers start spread over the length of one task.
"""

import argparse
import contextlib
import itertools
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sqlalchemy import func, select

from benchmarks import filled_store
from tests.fleet import commands
from tests.fleet.services import PostgreSQL
from tests.server.peers import Worker
from tunery.primitives import wire
from tunery.proto.dispatch_pb2 import FinishTaskRequest
from tunery.proto.results_pb2 import Winner
from tunery.proto.tuning_pb2 import WatchJobRequest
from tunery.store import tables
from tunery.store.database import Database

TASK_SECONDS, BATCHES, TRIALS_PER_BATCH = 3.0, 5, 20
BAR = 0.9


def work(worker: Worker, delay: float, tasks: int) -> float:
    """The share of its time that the worker was busy."""
    trials = [wire.trial_to_proto(filled_store.trial(number)) for number in range(TRIALS_PER_BATCH)]
    winner, last = Winner(choice=trials[0].choice, microseconds=10), (BATCHES - 1) * TRIALS_PER_BATCH
    time.sleep(delay)
    started = time.perf_counter()
    for _ in range(tasks):
        assignment = worker.claim(wait=60)
        # One heartbeat of each kind falls into a task. A real worker sends them beside its work; these hold it up.
        holding, renew = worker.hold(assignment)
        assert renew()
        worker.Announce(worker.me)
        for first in range(0, last, TRIALS_PER_BATCH):
            time.sleep(TASK_SECONDS / BATCHES)
            assert worker.report(assignment, first, trials)
        time.sleep(TASK_SECONDS / BATCHES)
        ending = FinishTaskRequest(lease=assignment.lease, first_sequence=last, trials=trials, winner=winner)
        assert worker.FinishTask(ending).accepted
        holding.cancel()
    return tasks * TASK_SECONDS / (time.perf_counter() - started)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", action="store_true")
    parser.add_argument("--workers", type=int, default=100)
    parser.add_argument("--tasks-each", type=int, default=6)
    arguments = parser.parse_args()
    count, tasks = arguments.workers, arguments.workers * arguments.tasks_each
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        db = stack.enter_context(PostgreSQL(durable=True)).url() if arguments.postgresql else str(directory / "db")
        server = stack.enter_context(commands.serve(directory, "server", "--no-worker", TUNERY_DB=db))
        user = commands.user_of(server)
        job = user.tune(*itertools.islice(filled_store.problems(0), tasks))
        workers = [Worker(server.address) for _ in range(count)]
        with ThreadPoolExecutor(count + 1) as threads:
            threads.submit(list, watching := user.WatchJob(WatchJobRequest(id=job.id)))
            delays = [TASK_SECONDS * index / count for index in range(count)]
            try:
                shares = list(threads.map(work, workers, delays, [arguments.tasks_each] * count))
            finally:
                watching.cancel()
        with Database(db) as database, database.read() as connection:
            stored = connection.scalar(select(func.count()).select_from(tables.trials))
        assert (user.job(job).done, stored) == (tasks, tasks * BATCHES * TRIALS_PER_BATCH)
    busy = statistics.harmonic_mean(shares)
    print(f"{count} workers finished {tasks} tasks with {stored} trials")
    print(f"busy {busy:.1%} of the time (bar {BAR:.0%}); the least busy worker {min(shares):.1%}")
    return 0 if busy >= BAR else 1


if __name__ == "__main__":
    sys.exit(main())
