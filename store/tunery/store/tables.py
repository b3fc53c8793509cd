"""The schema. A change here needs a migration, and a new `SCHEMA_REVISION`.

Whatever is filtered or ranked is a column. The rest of a record is its protobuf message, which later versions can
always read and which a lookup hands on without rebuilding it. Times are seconds since 1970 on the database's clock.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
    true,
)

SCHEMA_REVISION = "0002"

QUEUED, RUNNING, DONE, FAILED, CANCELLED = "queued", "running", "done", "failed", "cancelled"

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "pk": "pk_%(table_name)s",
    }
)

# SQLite numbers rows by itself only in a column that is declared INTEGER.
_Id = BigInteger().with_variant(Integer, "sqlite")


def _required(name: str, *details: Any, **options: Any) -> Column[Any]:
    return Column(name, *details, nullable=False, **options)


def _partial_index(*columns: Any, where: Any, unique: bool = False) -> Index:
    return Index(None, *columns, unique=unique, sqlite_where=where, postgresql_where=where)


def _only_solvers() -> Column[Any]:
    """The ids that a request named, sorted, a line each. Empty for all solvers."""
    return _required("only_solvers", Text, server_default="")


def _similarity() -> list[Column[Any]]:
    """See similarity.py."""
    return [_required(name, BigInteger) for name in ("family", "position", "sizes", "variant")]


problems = Table(
    "problems",
    metadata,
    Column("key", Text, primary_key=True),
    _required("op", Text),
    _required("direction", Text),
    _required("type", Text),
    _required("descriptor", Text),
    _required("flops", Double),
    _required("in_first_release", Boolean, server_default=true()),  # whether a client of tunery 0.1.0 can read it
    *_similarity(),
    _required("message", LargeBinary),
)

targets = Table(
    "targets",
    metadata,
    Column("name", Text, primary_key=True),
    _required("hardware", Text),
    _required("threads", Integer),
    _required("cold_weights", Boolean),
    _required("message", LargeBinary),
)

toolchains = Table(
    "toolchains",
    metadata,
    Column("name", Text, primary_key=True),
    _required("build", Text),
    _required("message", LargeBinary),
)

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    _required("name", Text),
    _required("host", Text),
    _required("hardware", Text, index=True),
    _required("threads", Integer),
    _required("build", Text),
    _required("lists_solvers", Boolean, server_default=false()),  # only such a worker can keep to some of them
    _required("state", Text),
    Column("server", Text),  # the private server that it belongs to
    _required("started_at", Double),
    _required("seen_at", Double),
    _required("lost_at", Double, index=True),  # unless it is heard from before
    _required("message", LargeBinary),
)

# The users' kernels that a worker's packages offer.
offers = Table(
    "offers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("worker_id", Text, ForeignKey("workers.id"), primary_key=True),
)

tasks = Table(
    "tasks",
    metadata,
    Column("id", _Id, primary_key=True),
    _required("key", Text, ForeignKey("problems.key")),
    _required("target", Text, ForeignKey("targets.name")),
    _required("hardware", Text),
    _required("threads", Integer),
    _required("build", Text),  # workers of other builds leave it alone while one of this build is live
    _only_solvers(),
    _required("offer", Text, server_default=""),  # if any, only a worker that offers this kernel can take it
    _required("priority", Integer),
    _required("state", Text),
    _required("attempt", Integer, default=0),
    _required("losses", Integer, default=0),  # attempts whose worker vanished
    _required("seconds", Double, default=0),  # the most that its jobs asked for when it was claimed
    _required("force", Boolean, default=False),
    Column("worker_id", Text, ForeignKey("workers.id")),  # while it runs
    Column("lease_ends_at", Double),
    Column("failure", Text),
    Column("ended_at", Double),
    Index(None, "key", "target", "ended_at"),
)
_partial_index(tasks.c.key, tasks.c.target, tasks.c.only_solvers, where=tasks.c.ended_at.is_(None), unique=True)
_partial_index(tasks.c.worker_id, where=tasks.c.worker_id.is_not(None), unique=True)
Index("ix_tasks_queue", tasks.c.state, tasks.c.hardware, tasks.c.priority.desc(), tasks.c.id)

attempts = Table(
    "attempts",
    metadata,
    Column("task_id", _Id, ForeignKey("tasks.id"), primary_key=True),
    Column("attempt", Integer, primary_key=True),
    _required("worker_id", Text, ForeignKey("workers.id")),
    _required("started_at", Double),
    _required("trials", Integer, default=0),
    Column("best_microseconds", Double),
)

trials = Table(
    "trials",
    metadata,
    Column("task_id", _Id, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("sequence", Integer, primary_key=True),
    _required("solver", Text),
    _required("status", Text),
    Column("microseconds", Double),
    _required("finalist", Boolean),
    _required("reported_at", Double),
    _required("message", LargeBinary),
    ForeignKeyConstraint(["task_id", "attempt"], ["attempts.task_id", "attempts.attempt"]),
)

results = Table(
    "results",
    metadata,
    Column("id", _Id, primary_key=True),
    _required("key", Text, ForeignKey("problems.key"), index=True),
    _required("target", Text, ForeignKey("targets.name")),
    _required("build", Text, index=True),
    _required("edition", Text, server_default=""),  # see builds.py; that of the last worker to uphold it, if any did
    _required("superseded", Boolean, default=False),  # from the start, for one that never was a winner
    _required("disturbed", Boolean, server_default=false()),
    _only_solvers(),
    Column("task_id", _Id, ForeignKey("tasks.id"), unique=True),
    _required("solver", Text),
    _required("config", Text),
    _required("seconds", Double),
    _required("microseconds", Double, index=True),
    _required("gflops", Double, index=True),
    _required("gain_over_default", Double, index=True),  # 0 where it is unknown
    _required("gain_over_baseline", Double, index=True),
    _required("measured_at", Double, index=True),
    _required("hardware", Text),
    *_similarity(),
    _required("message", LargeBinary),
)
IS_WINNER = ~results.c.superseded
_partial_index(results.c.target, results.c.key, results.c.build, where=IS_WINNER, unique=True)
_partial_index(results.c.hardware, results.c.family, results.c.position, where=IS_WINNER)

jobs = Table(
    "jobs",
    metadata,
    Column("id", _Id, primary_key=True),
    _required("name", Text),
    _required("priority", Integer),
    _required("owner", Text),  # a token's name
    Column("request_id", Text),
    Column("server", Text),  # the private server that it ends with
    _required("build", Text),  # the caller's
    Column("outcome", Text, index=True),  # null until it ends
    _required("created_at", Double),
    Column("ended_at", Double),
    Index(None, "owner", "request_id", unique=True),
)

# What a job wants of a task. A cancelled job's entry ends although the task may go on for others.
entries = Table(
    "entries",
    metadata,
    Column("job_id", _Id, ForeignKey("jobs.id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    _required("item", Integer),
    _required("key", Text, ForeignKey("problems.key")),
    _required("target", Text, ForeignKey("targets.name")),
    _required("name", Text),
    _required("calls", BigInteger),
    _required("seconds", Double),
    _required("force", Boolean),
    Column("edition", Text),  # the caller's, for the problem's op
    Column("task_id", _Id, ForeignKey("tasks.id"), index=True),
    Column("result_id", _Id, ForeignKey("results.id")),
    Column("outcome", Text),  # null until it ends
    Index(None, "job_id", "outcome"),
)
IS_WANTED = entries.c.outcome.is_(None)

misses = Table(
    "misses",
    metadata,
    Column("key", Text, ForeignKey("problems.key"), primary_key=True),
    Column("target", Text, ForeignKey("targets.name"), primary_key=True),
    _required("lookups", BigInteger, index=True),
    _required("last_at", Double),
)

cache_entries = Table(
    "cache_entries",
    metadata,
    Column("cache", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    _required("text", Text),
    _required("owner", Text, index=True),  # a token's name
    _required("stored_at", Double),
    Index(None, "cache", "stored_at"),
)

tokens = Table(
    "tokens",
    metadata,
    Column("name", Text, primary_key=True),
    _required("digest", Text, unique=True),
    _required("scopes", Text),
    _required("created_at", Double),
    Column("revoked_at", Double),
)
