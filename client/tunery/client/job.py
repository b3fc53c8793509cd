"""A request to tune that a server has accepted."""

import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence

from tunery.client.connection import Connection, Silence, StoreAway, Unreachable
from tunery.client.errors import Refused, ServiceWarning, Timeout, TuningFailed, Unavailable
from tunery.client.progress import show_progress
from tunery.client.status import JobStatus, Task
from tunery.primitives import wire
from tunery.primitives.problem import Problem
from tunery.primitives.results import Answer
from tunery.primitives.target import Target
from tunery.proto import tuning_pb2

OUTAGE_SECONDS = 300  # how long a job is followed through a server's absence
_EMBEDDED_STREAM_SECONDS = 5  # after which the local worker is looked after
_STEADY_SECONDS = 30
_STORE_FAULTS = ("RESOURCE_EXHAUSTED", "DATA_LOSS")


class Job:
    """`status` and `tasks` are as last heard of; `watch`, `wait` and `refresh` bring them up to date."""

    def __init__(
        self,
        connection: Connection,
        message: tuning_pb2.Job,
        on_winner: Callable[[Problem], None],
        problems: Sequence[Problem] = (),
    ) -> None:
        self.id = message.id
        self.status = JobStatus._from_proto(message)
        self._connection = connection
        self._on_winner = on_winner
        self._problems = problems
        self._tasks: dict[int, tuple[tuning_pb2.Task, Task]] = {}
        self._is_complete = False  # it has ended, and every task has been heard of since
        self._restarts = connection.restarts
        self._unserved: set[Target] = set()

    def __repr__(self) -> str:
        return f"<tunery.Job {self.id}: {self.status.state}, {self.status.done} of {self.status.total} done>"

    @property
    def tasks(self) -> list[Task]:
        """The problems in order, and for each its targets in order."""
        if len(self._tasks) < self.status.total:
            self.refresh()
        return [self._tasks[index][1] for index in sorted(self._tasks)]

    def wait(self, timeout: float | None = None, *, progress: bool = False) -> list[Answer]:
        """An answer per task. Raises TuningFailed if any has none. `progress` reports on standard error."""
        if progress:
            show_progress(self, self.watch(timeout))
        else:
            for _ in self.watch(timeout):
                pass
        tasks = self.tasks
        answers = [task.answer for task in tasks if task.answer]
        if len(answers) < len(tasks):
            first, *others = self._complaints() or [f"job {self.id} failed"]
            raise TuningFailed(first + (f" (and {len(others)} more)" if others else ""), tasks)
        return answers

    def watch(self, timeout: float | None = None) -> Iterator[JobStatus]:
        """Yields the status whenever the job changes, until it has ended. It follows a server through a restart."""
        embedded, warned = self._connection.embedded, False
        well_at = time.monotonic()  # when the server last seemed well
        deadline = well_at + (math.inf if timeout is None else timeout)
        while not self._is_complete:
            started, answered = time.monotonic(), False
            seconds = _EMBEDDED_STREAM_SECONDS + self.status.total / 100 if embedded else OUTAGE_SECONDS
            try:
                for status in self._stream(min(max(seconds, started - well_at), max(deadline - started, 1))):
                    answered = True
                    yield status
                    if time.monotonic() > deadline:
                        break
            except Refused as error:
                if embedded or error.code not in _STORE_FAULTS:
                    raise
                raise Refused(
                    f"{error}; job {self.id} is stored, and goes on once that is put right", error.code
                ) from None
            except (Silence, Unreachable) as error:
                if embedded and isinstance(error, StoreAway):  # a local file does not come back by itself
                    raise
                # A database that can be read but not written gives a first update every time, and then fails.
                if answered and (not isinstance(error, StoreAway) or time.monotonic() - started > _STEADY_SECONDS):
                    well_at = time.monotonic()
                self._give_up_if_long(error, well_at)
                if isinstance(error, Unreachable):
                    if not warned and not embedded:
                        warnings.warn(f"{error}; still waiting for job {self.id}", ServiceWarning, stacklevel=2)
                        warned = True
                    time.sleep(0.5)
            if time.monotonic() > deadline and not self._is_complete:
                raise Timeout(f"job {self.id} has done {self.status.done} of {self.status.total} after {timeout} s")
            if embedded and not self.status.ended:
                embedded.revive_worker()

    def refresh(self) -> JobStatus:
        self.status = JobStatus._from_proto(self._connection.call("GetJob", tuning_pb2.GetJobRequest(id=self.id)))
        for task in self._connection.pages("ListTasks", tuning_pb2.ListTasksRequest(job_id=self.id), "tasks"):
            self._record(task)
        self._is_complete = self.status.ended
        return self.status

    def cancel(self) -> None:
        """Stops the tasks that no other job wants. Their trials are kept, and a later job goes on from them."""
        self._connection.call("CancelJob", tuning_pb2.CancelJobRequest(id=self.id))
        self.refresh()

    def _stream(self, seconds: float) -> Iterator[JobStatus]:
        for update in self._connection.stream("WatchJob", tuning_pb2.WatchJobRequest(id=self.id), seconds):
            for task in update.tasks:
                self._record(task)
            self.status = JobStatus._from_proto(update.job)
            self._is_complete = self.status.ended
            self._warn_of_unserved()
            if len(self._tasks) == self.status.total:
                yield self.status

    def _record(self, message: tuning_pb2.Task) -> None:
        known = self._tasks.get(message.index)
        if known and known[0] == message:
            return
        # The answer for an offered kernel is of the call that the worker made, which only the server can tell.
        asked = self._problems[message.item] if self._problems else None
        problem = asked if asked and not asked.offer else wire.problem_from_proto(message.problem)
        task = Task._from_proto(message, problem)
        self._tasks[message.index] = message, task
        if task.answer:
            self._on_winner(problem)

    def _warn_of_unserved(self) -> None:
        if self._connection.embedded:  # its worker is on its way
            return
        for target in set(self.status.unserved) - self._unserved:
            self._unserved.add(target)
            message = f"no live worker serves {target.name}; job {self.id} waits for one"
            warnings.warn(message, ServiceWarning, stacklevel=3)

    def _give_up_if_long(self, error: Unavailable, heard: float) -> None:
        if time.monotonic() - heard > OUTAGE_SECONDS:
            raise Unavailable(f"{error}; job {self.id} is stored, and goes on when it is back") from None

    def _complaints(self) -> list[str]:
        """Why problems have no winner, a line each."""
        lines = [f"cannot tune {task.name or task.problem}: {task.failure}" for task in self.tasks if task.failure]
        if self.status.state == "cancelled":
            died = self._connection.restarts > self._restarts
            why = "ended when the embedded server died," if died else "was cancelled"
            lines.append(
                f"job {self.id} {why} with {self.status.done} of {self.status.total} tuned; its trials are kept"
            )
        return lines
