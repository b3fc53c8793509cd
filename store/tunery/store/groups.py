"""Group commit: changes that are asked for at about the same time share one transaction, and one wait for the disk."""

import queue
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Connection

Outcome = TypeVar("Outcome")

_MAX_GROUP = 64


class _Change(NamedTuple):
    work: Callable[[Connection], Any]
    outcome: Future[Any]


class Groups:
    """Nobody waits for company: a group is whatever arrived while the one before was being written."""

    def __init__(self, transaction: Callable[[], AbstractContextManager[Connection]]) -> None:
        self._transaction = transaction
        self._waiting: queue.SimpleQueue[_Change] = queue.SimpleQueue()
        self._writer = ThreadPoolExecutor(1, "tunery group commit")

    def close(self) -> None:
        self._writer.shutdown()

    def change(self, work: Callable[[Connection], Outcome]) -> Outcome:
        """Returns once it is committed. If its group fails, `work` is run again alone."""
        outcome: Future[Outcome] = Future()
        self._waiting.put(_Change(work, outcome))
        self._writer.submit(self._write_waiting)
        return outcome.result()

    def _write_waiting(self) -> None:
        if group := [self._waiting.get() for _ in range(min(self._waiting.qsize(), _MAX_GROUP))]:
            self._write(group)

    def _write(self, group: list[_Change]) -> None:
        has_begun = False
        try:
            with self._transaction() as connection:
                has_begun = True
                outcomes = [change.work(connection) for change in group]
        except Exception as error:
            for change in group:
                if has_begun and len(group) > 1:  # one's fault must not be the others'
                    self._write([change])
                else:
                    change.outcome.set_exception(error)
        else:
            for change, outcome in zip(group, outcomes, strict=True):
                change.outcome.set_result(outcome)
