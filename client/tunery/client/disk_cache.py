"""What a server last said about each problem, kept for when it is away.

The cache is only ever a convenience, so a fault in it is logged and reads as a miss.
"""

import contextlib
import logging
import sqlite3
import zlib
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
ON CONFLICT (server, target, key) DO UPDATE SET candidates = excluded.candidates WHERE candidates != excluded.candidates
"""
_LOAD = "SELECT CAST(candidates AS BLOB) FROM answers WHERE server = ? AND target = ? AND key = ?"
_BUSY_SECONDS = 0.25
# A row begins with its checksum, as a protobuf field (number 2047, four bytes) that older programs skip.
_CHECKSUM_TAG = b"\xfd\x7f"
_CHECKSUM_BYTES = len(_CHECKSUM_TAG) + 4
_CANDIDATE_TAG = b"\x0a"  # how an older program's row begins
_OF_THE_SURROUNDINGS = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL", "SQLITE_CANTOPEN", "SQLITE_IOERR")

log = logging.getLogger(__name__)


class DiskCache:
    def __init__(self, directory: Path, server: str, target: str) -> None:
        self._path = directory / _FILE
        self._scope = (server, target)

    def load(self, keys: Iterable[str]) -> dict[str, Offers]:
        found = {}
        with self._forgiving(), self._open() as database:
            for key in keys:
                for (stored,) in database.execute(_LOAD, (*self._scope, key)):
                    if (offer := self._unpack(key, stored)) is not None:
                        found[key] = offer
        return found

    def store(self, offers: Mapping[str, Offers]) -> None:
        rows = [(*self._scope, key, self._pack(key, offer)) for key, offer in offers.items()]
        with self._forgiving(), self._open() as database, database:
            database.execute("PRAGMA synchronous = OFF")
            database.executemany(_STORE, rows)

    def _pack(self, key: str, offer: Offers) -> bytes:
        message = offer.SerializeToString(deterministic=True)
        return self._checksum(key, message) + message

    def _unpack(self, key: str, stored: bytes | None) -> Offers | None:
        """SQLite notices no damage inside a row, and most of it would still parse, as another answer."""
        if stored is None:
            return None
        if stored.startswith(_CHECKSUM_TAG):
            checksum, stored = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum != self._checksum(key, stored):
                return None
        elif not stored.startswith(_CANDIDATE_TAG):
            return None
        try:
            return Offers.FromString(stored)
        except DecodeError:
            return None

    def _checksum(self, key: str, message: bytes) -> bytes:
        place = "\0".join((*self._scope, key)).encode()
        return _CHECKSUM_TAG + zlib.crc32(place + message).to_bytes(4)

    @contextlib.contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """A connection per use, since one that is held must not cross threads or forks."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.closing(sqlite3.connect(self._path, timeout=_BUSY_SECONDS)) as database:
            database.execute(_SCHEMA)
            yield database

    @contextlib.contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            log.debug("cannot use the cache %s: %s", self._path, error)
        # SQLite's message may quote damaged text, and it reports some impossible sizes as a lack of memory.
        except (sqlite3.Error, UnicodeDecodeError, MemoryError) as error:
            log.debug("cannot use the cache %s: %s", self._path, error)
            if not getattr(error, "sqlite_errorname", "").startswith(_OF_THE_SURROUNDINGS):
                with contextlib.suppress(OSError):
                    self._path.unlink()
