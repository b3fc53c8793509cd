"""Notes in a file which config is running, so that one which ends its process is known to the next process."""

import collections
import contextlib
import fcntl
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from tunery.autotuning.identity import digest_of
from tunery.primitives.results import Choice, Config
from tunery.workers.lock import lock_directory
from tunery.workers.task import Task

_DEATHS = 2  # one may have been a preemption


class Suspects:
    """A process locks its own file and removes it on leaving. So an unlocked one holds a dead process's last config."""

    def __init__(self, task: Task) -> None:
        self._stem = f"trial-{digest_of(task.problem.key, task.target.name)}"
        self._noted: Choice | None = None
        self._is_accused = False

    def __enter__(self) -> Self:
        self._file = (lock_directory() / f"{self._stem}.{uuid.uuid4().hex}").open("xb", buffering=0)
        fcntl.flock(self._file, fcntl.LOCK_EX)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        left = [] if failure else [path for path, _ in self._left_by_the_dead()]
        with self._file:
            for path in left if self._is_accused else [Path(self._file.name), *left]:
                with contextlib.suppress(OSError):  # another user's, or already removed
                    path.unlink()

    def note(self, choice: Choice | None) -> None:
        if choice != self._noted:
            self._noted = choice
            self._file.truncate(0)
            os.pwrite(self._file.fileno(), json.dumps(dict(choice.config)).encode() if choice else b"", 0)

    def accuse(self) -> None:
        """Leaves the file behind, as a death would."""
        self._is_accused = True

    def convicted(self) -> list[Config]:
        deaths = collections.Counter(text for _, text in self._left_by_the_dead())
        return [json.loads(text) for text, count in deaths.items() if count >= _DEATHS]

    def _left_by_the_dead(self) -> Iterator[tuple[Path, bytes]]:
        for path in lock_directory().glob(f"{self._stem}.*"):
            with contextlib.suppress(OSError), path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                if text := file.read():
                    yield path, text
