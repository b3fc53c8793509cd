"""What a server last said about each problem, kept for when it is away.

The cache is only ever a convenience, so a fault in it is logged and reads as a miss.
"""

import contextlib
import logging
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from google.protobuf.message import DecodeError

from tunery.proto import tuning_pb2

Offers = tuning_pb2.LookupResponse.Candidates

# Each version of the format has its own file, so that old and new programs can share a home.
_FILE = "answers-v1.sqlite"
_SCHEMA = """
CREATE TABLE IF NOT EXISTS answers (
    server TEXT, target TEXT, key TEXT, candidates BLOB NOT NULL, PRIMARY KEY (server, target, key)
) WITHOUT ROWID
"""
_STORE = """
INSERT INTO answers VALUES (?, ?, ?, ?)
ON CONFLICT DO UPDATE SET candidates = excluded.candidates WHERE candidates != excluded.candidates
"""
_LOAD = "SELECT CAST(candidates AS BLOB) FROM answers WHERE server = ? AND target = ? AND key = ?"
_BUSY_SECONDS = 0.25

log = logging.getLogger(__name__)


class DiskCache:
    def __init__(self, directory: Path, server: str, target: str) -> None:
        self._path = directory / _FILE
        self._scope = (server, target)

    def load(self, keys: Iterable[str]) -> dict[str, Offers]:
        found = {}
        with self._forgiving(), contextlib.closing(self._open()) as database:
            for key in keys:
                for (stored,) in database.execute(_LOAD, (*self._scope, key)):
                    with contextlib.suppress(DecodeError):
                        found[key] = Offers.FromString(stored)
        return found

    def store(self, offers: Mapping[str, Offers]) -> None:
        rows = [(*self._scope, key, offer.SerializeToString(deterministic=True)) for key, offer in offers.items()]
        with self._forgiving(), contextlib.closing(self._open()) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            database.executemany(_STORE, rows)

    def _open(self) -> sqlite3.Connection:
        """A connection per use, since one that is held must not cross threads or forks."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self._path, timeout=_BUSY_SECONDS)
        database.execute(_SCHEMA)
        return database

    @contextlib.contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            log.debug("cannot use the cache %s: %s", self._path, error)
            if getattr(error, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                with contextlib.suppress(OSError):
                    self._path.unlink()
