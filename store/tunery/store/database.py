"""Opens a database, keeps its schema current, and is the one place where transactions begin and end.

Changes to jobs, tasks and winners take turns under one lock across all servers: SQLite's own, or an advisory lock in
PostgreSQL. That leaves little interleaving to reason about. Reads never wait for it. On PostgreSQL neither do trials
and heartbeats, and claims and endings share it, since each concerns one task. On SQLite those commit in groups.
"""

import contextlib
import fcntl
import os
import select
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import sqlalchemy
from sqlalchemy import URL, Connection, Engine, Executable, exc

from tunery.primitives.errors import Error
from tunery.primitives.wire.fields import one_line
from tunery.store.errors import StoreDamaged, StoreFull, StoreUnavailable
from tunery.store.groups import Groups, Outcome
from tunery.store.tables import SCHEMA_REVISION

_CONNECTIONS = 12
_PATIENCE_SECONDS = 120
_MAX_REASON = 100
_TRUSTED_IDLE_SECONDS = 1.0
_ADVISORY_LOCK = int.from_bytes(b"tunery")
_POSTGRESQL_DISK_FULL = "53100"
_POSTGRESQL_DAMAGE = ("XX001", "XX002", "58030")  # of data, of an index, and an I/O error
_SQLITE_WRITE_ERRORS = (
    "SQLITE_IOERR_WRITE",
    "SQLITE_IOERR_FSYNC",
    "SQLITE_IOERR_TRUNCATE",
    "SQLITE_IOERR_SHMOPEN",
    "SQLITE_IOERR_SHMSIZE",
)
_SQLITE_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_IOERR_READ", "SQLITE_IOERR_SHORT_READ")
# A server that freezes inside a transaction must not hold the lock for good.
_POSTGRESQL_SESSION = "SET idle_in_transaction_session_timeout = '30s'; SET jit = off"


class Database:
    """`location` is a file's path, `sqlite:///PATH` or `postgresql://...`. A missing schema is created."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        url = _parse(os.fspath(location))
        self.path = Path(str(url.database)) if url.drivername == "sqlite" else None
        self.name = str(self.path or url.set(drivername="postgresql", query={}).render_as_string())  # no password
        self._engine = _sqlite(url) if self.path else _postgresql(url)
        self._turn, self._shared_turns = threading.Lock(), threading.Semaphore(_CONNECTIONS // 2)
        self._groups = Groups(self.write)
        try:
            with self._opening():
                self._upgrade()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._groups.close()
        self._engine.dispose()

    @contextlib.contextmanager
    def read(self) -> Iterator[Connection]:
        """Each statement sees what was committed before it."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except (exc.IntegrityError, exc.DataError):
            raise
        except (exc.DBAPIError, exc.TimeoutError) as error:
            raise self._explain(getattr(error, "orig", error)) from None

    @contextlib.contextmanager
    def write(self, *, shared: bool = False) -> Iterator[Connection]:
        """A transaction under the lock. On PostgreSQL `shared` ones run beside each other, and must lock their rows."""
        shared = shared and not self.path
        begin = f"BEGIN; SELECT pg_advisory_xact_lock{'_shared' * shared}({_ADVISORY_LOCK})"
        # Threads queue here rather than in the database, where they would poll, or hold connections that reads need.
        with self._shared_turns if shared else self._turn, self.read() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.path else begin)
            yield connection
            connection.commit()

    def change(self, work: Callable[[Connection], Outcome], *, needs_turn: bool = True) -> Outcome:
        """Commits a small change of the kind that a fleet makes all the time. `work` may be run more than once.

        SQLite has one writer, so these go in groups. PostgreSQL groups commits itself and runs them side by side, which
        is faster: there `work` must lock its rows, and without `needs_turn` it must be a single statement.
        """
        if self.path:
            return self._groups.change(work)
        with self.write(shared=True) if needs_turn else self.read() as connection:
            return work(connection)

    def change_rows(self, statement: Executable, parameters: Mapping[str, Any] | None = None) -> int:
        """One statement that needs no turn. Returns how many rows it changed."""
        return self.change(lambda connection: connection.execute(statement, parameters).rowcount, needs_turn=False)

    def damaged(self, reason: str = "a stored record cannot be read") -> StoreDamaged:
        remedy = "restore it from a backup" + (", or move it away to start afresh" if self.path else "")
        return StoreDamaged(f"the database {self.name} is damaged on disk ({reason}); check the disk, then {remedy}")

    @property
    def lock_directory(self) -> Path | None:
        """Where the processes that share a SQLite file keep their lock files."""
        return self.path.with_name(f"{self.path.name}-locks") if self.path else None

    @contextlib.contextmanager
    def _opening(self) -> Iterator[None]:
        """SQLite refuses, without waiting, to switch a file to WAL while another process does."""
        if self.lock_directory is None:
            yield
            return
        try:
            self.lock_directory.mkdir(parents=True, exist_ok=True)
            lock = (self.lock_directory / "opening").open("w")
        except OSError as error:
            raise StoreUnavailable(f"cannot use the database {self.name}: {error.strerror}") from None
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with self.read() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            yield

    def _upgrade(self) -> None:
        with self.read() as connection:
            if sqlalchemy.inspect(connection).has_table("alembic_version"):
                revision = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
                if revision == SCHEMA_REVISION:
                    return
        from tunery.store.migrations import upgrade  # importing Alembic would double the time to start

        with self.write() as connection:
            upgrade(connection, self.name)

    def _explain(self, cause: BaseException) -> Error:
        reason = str(cause).partition("\n")[0]
        code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None) or ""
        remedy = "free some space and try again; what was stored before is intact"
        if code in ("SQLITE_FULL", _POSTGRESQL_DISK_FULL):
            return StoreFull(f"the disk of the database {self.name} is full: {remedy}")
        if code in _SQLITE_WRITE_ERRORS:
            return StoreFull(f"the disk of the database {self.name} is full, over a quota or failing: {remedy}")
        # SQLite does not check a row's text, so it is Python that finds a damaged one.
        if code.startswith(_SQLITE_DAMAGE + _POSTGRESQL_DAMAGE) or reason.startswith("Could not decode to UTF-8"):
            return self.damaged(one_line(reason, _MAX_REASON))
        return StoreUnavailable(f"cannot use the database {self.name}: {reason}")


def _parse(location: str) -> URL:
    usage = "a database is a file's path, sqlite:///PATH or postgresql://USER:PASSWORD@HOST:PORT/NAME"
    try:
        url = sqlalchemy.make_url(location) if "://" in location else URL.create("sqlite", database=location)
    except (exc.ArgumentError, ValueError):
        raise Error(usage) from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        if "@" in (url.host or ""):
            raise Error("write an @ in the database's password as %40")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise Error(usage)
    return URL.create("sqlite", database=str(Path(str(url.database)).expanduser().resolve()))


def _engine(url: URL, **connect_args: Any) -> Engine:
    # `Database.write` begins transactions itself, so that a read is one round trip.
    return sqlalchemy.create_engine(
        url,
        isolation_level="AUTOCOMMIT",
        pool_size=_CONNECTIONS,
        max_overflow=0,
        pool_timeout=_PATIENCE_SECONDS,
        pool_use_lifo=True,
        hide_parameters=True,
        connect_args=connect_args,
    )


def _sqlite(url: URL) -> Engine:
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript("PRAGMA foreign_keys=ON; PRAGMA synchronous=FULL; PRAGMA cache_size=-32768")

    engine = _engine(url, timeout=_PATIENCE_SECONDS)
    sqlalchemy.event.listen(engine, "connect", configure)
    return engine


def _postgresql(url: URL) -> Engine:
    defaults = {"connect_timeout": "10", "tcp_user_timeout": "30000"}
    try:
        engine = _engine(url.update_query_dict({**defaults, **url.query}), client_encoding="utf8")
    except ImportError:
        raise Error("PostgreSQL needs the fleet extra: pip install 'tunery[fleet]'") from None
    sqlalchemy.event.listen(engine, "connect", lambda connection, _: connection.execute(_POSTGRESQL_SESSION))
    sqlalchemy.event.listen(engine, "checkout", _check_alive)
    return engine


def _check_alive(connection: Any, record: Any, _: object) -> None:
    """As `pool_pre_ping` does, but with no round trip for a connection that is in constant use.

    One that was closed has something to read. One that a network dropped in silence has stood idle for that.
    """
    now = time.monotonic()
    idle, record.info["used_at"] = now - record.info.get("used_at", now), now
    unasked = select.poll()
    unasked.register(connection, select.POLLIN)
    if idle > _TRUSTED_IDLE_SECONDS or unasked.poll(0):
        try:
            connection.execute("SELECT 1")
        except connection.OperationalError as error:
            raise exc.DisconnectionError(str(error)) from None
