"""How busy one server keeps a fleet. Simulated workers sleep where real ones measure, and report through their code.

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
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sqlalchemy import func, select

from benchmarks import filled_store
from tests.fleet import commands
from tests.fleet.services import PostgreSQL
from tests.server.peers import Worker
from tunery.primitives import wire
from tunery.proto.results_pb2 import Winner
from tunery.proto.tuning_pb2 import WatchJobRequest
from tunery.store import tables
from tunery.store.database import Database
from tunery.transport.channel import Endpoint
from tunery.workers.attempt import Attempt
from tunery.workers.link import Link

TASK_SECONDS, STEPS, TRIALS_PER_STEP = 3.0, 10, 10
BAR = 0.9


def work(worker: Worker, link: Link, delay: float, tasks: int) -> float:
    """The share of its time that the worker was busy."""
    trials = [filled_store.trial(number) for number in range(TRIALS_PER_STEP)]
    winner = Winner(choice=wire.choice_to_proto(trials[0].choice), microseconds=10)
    time.sleep(delay)
    with announcing(worker):
        started = time.perf_counter()
        for _ in range(tasks):
            with Attempt(link, worker.claim(wait=60).lease, worker.heartbeat_seconds) as attempt:
                for _ in range(STEPS):
                    time.sleep(TASK_SECONDS / STEPS)
                    for trial in trials:
                        attempt.report(trial)
                assert attempt.finish(lambda: None, winner=winner)
        return tasks * TASK_SECONDS / (time.perf_counter() - started)


@contextlib.contextmanager
def announcing(worker: Worker) -> Iterator[None]:
    ended = threading.Event()

    def announce() -> None:
        while not ended.wait(worker.heartbeat_seconds):
            worker.Announce(worker.me)

    threading.Thread(target=announce).start()
    try:
        yield
    finally:
        ended.set()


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
        links = [stack.enter_context(contextlib.closing(Link(Endpoint(server.address)))) for _ in workers]
        with ThreadPoolExecutor(count + 1) as threads:
            threads.submit(list, watching := user.WatchJob(WatchJobRequest(id=job.id)))
            delays = [TASK_SECONDS * index / count for index in range(count)]
            try:
                shares = list(threads.map(work, workers, links, delays, [arguments.tasks_each] * count))
            finally:
                watching.cancel()
        with Database(db) as database, database.read() as connection:
            stored = connection.scalar(select(func.count()).select_from(tables.trials))
        assert (user.job(job).done, stored) == (tasks, tasks * STEPS * TRIALS_PER_STEP)
    busy = statistics.harmonic_mean(shares)
    print(f"{count} workers finished {tasks} tasks with {stored} trials")
    print(f"busy {busy:.1%} of the time (bar {BAR:.0%}); the least busy worker {min(shares):.1%}")
    return 0 if busy >= BAR else 1


if __name__ == "__main__":
    sys.exit(main())
