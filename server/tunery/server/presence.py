"""Tells which private servers of a SQLite file are still there.

Each holds a lock on a file of its own, which the system drops the moment that the process dies. Unlike a heartbeat,
it outlasts a suspended laptop or a debugger.
"""

import contextlib
import fcntl
import uuid
from pathlib import Path

_SUFFIX = ".server"


class Presence:
    def __init__(self, directory: Path) -> None:
        self.id = uuid.uuid4().hex
        self._path = directory / f"{self.id}{_SUFFIX}"
        # The file gets its name only once it is locked, so that nobody takes it for a dead server's.
        unnamed = directory / self.id
        self._file = unnamed.open("w")
        fcntl.flock(self._file, fcntl.LOCK_EX)
        unnamed.rename(self._path)

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        self._file.close()


def living(directory: Path) -> set[str]:
    """The ids of the servers that are there. The files of the others are removed."""
    ids = set()
    for path in directory.glob(f"*{_SUFFIX}"):
        with contextlib.suppress(FileNotFoundError), path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                ids.add(path.stem)
            else:
                path.unlink()
    return ids
