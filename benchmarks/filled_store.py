"""Fills a database with made-up winners and trials, for benchmarks of the service."""

import random
from collections.abc import Iterator

from sqlalchemy import func, select, text

from tests.server import peers
from tunery.primitives import wire
from tunery.primitives.conv import Conv
from tunery.primitives.matmul import Matmul
from tunery.primitives.problem import Problem
from tunery.primitives.results import Choice, Trial
from tunery.primitives.target import Target, Toolchain
from tunery.store import results, tables, workers
from tunery.store.database import Database

TRIALS_PER_WINNER = 20
_BATCH = 5000
_PARAMETERS = ("rows", "vectors", "depth_block", "row_block", "column_block", "order", "pack", "split", "threads")

_HISTORY = (
    """INSERT INTO tasks (key, target, hardware, threads, build, priority, state, attempt, losses, seconds, force,
       ended_at) SELECT key, target, hardware, :threads, build, 2, 'done', 1, 0, 3, false, measured_at FROM results""",
    """INSERT INTO attempts (task_id, attempt, worker_id, started_at, trials)
       SELECT id, 1, :worker, ended_at, :each FROM tasks""",
    """WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :each)
       INSERT INTO trials (task_id, attempt, sequence, solver, status, microseconds, finalist, reported_at, message)
       SELECT id, 1, n, 'direct', 'correct', 10 + n, n = 0, ended_at, :trial FROM tasks CROSS JOIN numbers""",
)


def problems(seed: int) -> Iterator[Problem]:
    """Matmuls and convolutions in turn, with sizes spread evenly over their logarithms. Each seed has its own."""
    rng, seen = random.Random(seed), set()

    def size(least: int, most: int) -> int:
        return round(least * (most / least) ** rng.random())

    while True:
        rows, depth, columns = size(1, 4096), size(16, 4096), 2 * size(8, 2048) + seed % 2
        channels = {"in_channels": size(8, 1024), "out_channels": 2 * size(4, 512) + seed % 2}
        image = (size(7, 224),) * 2
        for problem in (
            Matmul(src_shape=(rows, depth), weights_shape=(depth, columns)),
            Conv(batch=size(1, 64), input=image, kernel=rng.choice((1, 3)), **channels),
        ):
            if problem.key not in seen:
                seen.add(problem.key)
                yield problem


def trial(number: int, finalist: bool = False) -> Trial:
    """As large as a real one."""
    choice = Choice("direct", 1, dict.fromkeys(_PARAMETERS, 8 + number))
    return Trial(choice, "correct", (10.0 + number,) * 5, 1e-7, finalist=finalist)


def fill(db: str, count: int, target: Target, toolchain: Toolchain) -> None:
    """Stores winners for the first `count` of `problems(0)`, unless the database has them."""
    with Database(db) as database:
        with database.read() as connection:
            if connection.scalar(select(func.count()).select_from(tables.attempts)) == count:
                return
        stream = problems(0)
        for start in range(0, count, _BATCH):
            batch = []
            for number in range(start, min(start + _BATCH, count)):
                result = peers.result(next(stream), target=target, toolchain=toolchain, default_microseconds=20)
                result.winner.choice.CopyFrom(wire.choice_to_proto(trial(number % 500).choice))
                batch.append((wire.answer_from_result(result), result.winner))
            results.import_results(database, batch)
        worker = peers.worker_message(target, toolchain, state="WORKER_STATE_STOPPED")
        workers.announce(database, worker, 0)
        message = wire.trial_to_proto(trial(0)).SerializeToString()
        values = {"threads": target.threads, "worker": worker.id, "each": TRIALS_PER_WINNER, "trial": message}
        with database.write() as connection:
            for statement in _HISTORY:
                connection.execute(text(statement), values)
        if database.path is None:
            with database.read() as connection:  # what PostgreSQL would soon do by itself, in the middle of a timing
                connection.exec_driver_sql("VACUUM ANALYZE")
                connection.exec_driver_sql("CHECKPOINT")
