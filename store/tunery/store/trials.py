"""Every measured config. A trial is stored once, under its attempt and its number there, and never changes."""

import functools
import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import JSON, Connection, bindparam, case, column, delete, exists, func, select, true, update

from tunery.primitives import wire
from tunery.proto.dispatch_pb2 import Lease
from tunery.proto.results_pb2 import Choice, Target, Trial, TrialStatus
from tunery.proto.tuning_pb2 import StoredTrial
from tunery.store import leases
from tunery.store.database import Database
from tunery.store.errors import NotFound
from tunery.store.paging import Page
from tunery.store.sql import NOW, timestamp
from tunery.store.tables import attempts, entries, targets, tasks, trials, workers
from tunery.store.workers import build_in

_CORRECT = "correct"
_STATUS_NAMES = {status: wire.enum_name(TrialStatus, status) for status in TrialStatus.values()}
_TASKS_PER_PRUNING = 200

_COUNT, _BEST = bindparam("count", type_=attempts.c.trials.type), bindparam("best", type_=trials.c.microseconds.type)
_ADVANCE = (
    update(attempts)
    .where(attempts.c.task_id == bindparam("task"), attempts.c.attempt == bindparam("try"))
    .values(
        trials=case((attempts.c.trials < _COUNT, _COUNT), else_=attempts.c.trials),
        best_microseconds=case(
            (attempts.c.best_microseconds > _BEST, _BEST), else_=func.coalesce(attempts.c.best_microseconds, _BEST)
        ),
    )
)
_NOW_AND_HELD = select(NOW, exists().where(leases.IS_HELD))
_REPORTED = ("sequence", "solver", "status", "microseconds", "finalist", "message")
_CORRECT_ONES = (
    select(trials.c.message)
    .where(trials.c.task_id == bindparam("task"), trials.c.status == _CORRECT, trials.c.solver == bindparam("solver"))
    .order_by(trials.c.attempt.desc(), trials.c.sequence.desc())
)
_WITH_ORIGINS = trials.join(attempts).join(tasks).join(workers, workers.c.id == attempts.c.worker_id)
_KNOWN = (
    select(*trials.c["task_id", "attempt", "sequence", "message"], workers.c.host, workers.c.build)
    .select_from(_WITH_ORIGINS)
    .where(tasks.c.key == bindparam("key"), tasks.c.target == bindparam("target"))
    .order_by((trials.c.status == _CORRECT) | (trials.c.status == "unchecked"), trials.c.microseconds)
    .limit(bindparam("most"))
)


@dataclass(frozen=True)
class Filter:
    key: str = ""
    target: str = ""
    task_id: int = 0
    job_id: int = 0
    statuses: Sequence[str] = ()


def report(database: Database, lease: Lease, first_sequence: int, some: Sequence[Trial]) -> bool:
    """Returns whether the attempt is still the current one. Its trials are stored either way."""
    columns: dict[str, list[Any]] = {
        "sequence": list(range(first_sequence, first_sequence + len(some))),
        "solver": [trial.choice.solver for trial in some],
        "status": [_STATUS_NAMES[trial.status] for trial in some],
        "microseconds": [statistics.median(trial.samples[:]) if trial.samples else None for trial in some],
        "finalist": [trial.finalist for trial in some],
        "message": [trial.SerializeToString() for trial in some],
    }
    timed = zip(columns["microseconds"], columns["status"], strict=True)
    best = min((time for time, status in timed if status == _CORRECT and time is not None), default=None)
    advance = leases.lease_parameters(lease) | {"count": first_sequence + len(some) if some else 0, "best": best}
    store = _report_to_sqlite if database.path else _report_to_postgresql
    held = database.change(lambda connection: store(connection, advance, columns), needs_turn=False)
    if held is None:
        raise NotFound(f"task {lease.task_id} has no attempt {lease.attempt}")
    return bool(held)


def _report_to_sqlite(connection: Connection, advance: dict[str, Any], columns: dict[str, list[Any]]) -> bool | None:
    """One INSERT for all rows, since `executemany` hands the interpreter to another thread after each."""
    if not connection.execute(_ADVANCE, advance).rowcount:
        return None
    now, held = connection.execute(_NOW_AND_HELD, advance).one()
    if rows := [(advance["task"], advance["try"], now, *row) for row in zip(*columns.values(), strict=True)]:
        names = ("task_id", "attempt", "reported_at", *_REPORTED)
        places = ", ".join([f"({', '.join('?' * len(names))})"] * len(rows))
        statement = f"INSERT INTO trials ({', '.join(names)}) VALUES {places} ON CONFLICT DO NOTHING"
        connection.exec_driver_sql(statement, tuple(itertools.chain.from_iterable(rows)))
    return bool(held)


def _report_to_postgresql(
    connection: Connection, advance: dict[str, Any], columns: dict[str, list[Any]]
) -> bool | None:
    """The rows go as one JSON text, since the driver spells out an array in Python, a value at a time."""
    spelled = columns | {"message": [f"\\x{message.hex()}" for message in columns["message"]]}
    rows = [dict(zip(spelled, row, strict=True)) for row in zip(*spelled.values(), strict=True)]
    held: bool | None = connection.scalar(_report_in_one_statement(), advance | {"rows": rows})
    return held


@functools.cache
def _report_in_one_statement() -> Any:
    """Reports are most of what a fleet's database does, and each round trip to PostgreSQL costs a switch of threads."""
    from sqlalchemy.dialects import postgresql  # only a fleet pays for loading it

    attempt = _ADVANCE.returning(attempts.c.task_id, attempts.c.attempt, NOW.label("reported_at")).cte("attempt")
    reported = (column(name, trials.c[name].type) for name in _REPORTED)
    rows = func.json_to_recordset(bindparam("rows", type_=JSON)).table_valued(*reported).render_derived(with_types=True)
    both = select(attempt, rows).join_from(attempt, rows, true())
    new = postgresql.insert(trials).from_select([*attempt.c.keys(), *_REPORTED], both)
    return select(exists().where(leases.IS_HELD)).select_from(attempt).add_cte(new.on_conflict_do_nothing().cte("new"))


def was_correct(connection: Connection, task_id: int, choice: Choice) -> bool:
    messages = connection.scalars(_CORRECT_ONES, {"task": task_id, "solver": choice.solver}).all()
    return any(Trial.FromString(message).choice == choice for message in messages)


def known(database: Database, claim: leases.Claim, most: int, most_bytes: int) -> tuple[list[Trial], list[Trial]]:
    """Trials of the claim's key and target, oldest first: those that still count, and the others.

    Where there are too many, the failed and the fastest are kept.
    """
    with database.read() as connection:
        rows = connection.execute(_KNOWN, {"key": claim.key, "target": claim.target, "most": most}).all()
    sizes = itertools.accumulate(len(row.message) for row in rows)
    kept = [tuple(row) for row, size in zip(rows, sizes, strict=True) if size <= most_bytes]
    own: list[Trial] = []
    others: list[Trial] = []
    for task_id, _, _, message, host, build in sorted(kept):
        counts = (host, build) == (claim.host, claim.build.name) and (task_id == claim.task_id or not claim.force)
        (own if counts else others).append(Trial.FromString(message))
    return own, others


def list_trials(database: Database, page: Page, which: Filter) -> tuple[list[StoredTrial], str]:
    query = select(
        trials,
        tasks.c.key,
        attempts.c.started_at,
        workers.c.name,
        workers.c.message.label("worker_message"),
        targets.c.message.label("target_message"),
    ).select_from(_WITH_ORIGINS.join(targets))
    conditions = (
        (which.key, tasks.c.key == which.key),
        (which.target, tasks.c.target == which.target),
        (which.task_id, tasks.c.id == which.task_id),
        (which.job_id, tasks.c.id.in_(select(entries.c.task_id).where(entries.c.job_id == which.job_id))),
        (which.statuses, trials.c.status.in_(which.statuses)),
    )
    query = query.where(*(condition for given, condition in conditions if given))
    with database.read() as connection:
        rows, token = page.after(connection, query, trials.c.task_id, trials.c.attempt, trials.c.sequence)
    found = [
        StoredTrial(
            trial=Trial.FromString(row.message),
            key=row.key,
            target=Target.FromString(row.target_message),
            toolchain=wire.toolchain_to_proto(build_in(row.worker_message).toolchain),
            worker=row.name,
            task_id=row.task_id,
            attempt=row.attempt,
            sequence=row.sequence,
            elapsed_seconds=row.reported_at - row.started_at,
            reported_at=timestamp(row.reported_at),
        )
        for row in rows
    ]
    return found, token


def prune(database: Database, older_than_seconds: float, *, dry_run: bool = False) -> int:
    """Deletes all but the finalists of tasks that ended that long ago, in short transactions. Returns how many."""
    old = select(tasks.c.id).where(tasks.c.ended_at <= NOW - older_than_seconds).order_by(tasks.c.id)
    with database.read() as connection:
        task_ids = connection.scalars(old).all()
    pruned = 0
    for start in range(0, len(task_ids), _TASKS_PER_PRUNING):
        losers = trials.c.task_id.in_(task_ids[start : start + _TASKS_PER_PRUNING]) & ~trials.c.finalist
        if dry_run:
            with database.read() as connection:
                pruned += connection.execute(select(func.count()).where(losers)).scalar_one()
        else:
            pruned += database.change_rows(delete(trials).where(losers))
    return pruned
