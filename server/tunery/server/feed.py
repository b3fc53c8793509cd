"""One job as it was last read, for all the streams that follow it. Only tasks that can have changed are read again."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

from tunery.proto.tuning_pb2 import STATE_RUNNING, Job, JobUpdate, Task
from tunery.store import progress
from tunery.store.database import Database

_TASKS_PER_UPDATE = 200


class News(NamedTuple):
    version: int
    job: Job
    tasks: list[Task]

    def updates(self) -> Iterator[JobUpdate]:
        starts = range(0, len(self.tasks) or 1, _TASKS_PER_UPDATE)
        for start in starts:
            job = self.job if start == starts[-1] else _unfinished(self.job)
            yield JobUpdate(job=job, tasks=self.tasks[start : start + _TASKS_PER_UPDATE])


class Feed:
    """Hold `lock` to call its methods. `turns` is shared by all feeds, and limits how many read at once."""

    def __init__(self, database: Database, job_id: int, turns: threading.Semaphore) -> None:
        self.lock = threading.Lock()
        self.job = Job()
        self._database, self._job_id, self._turns = database, job_id, turns
        self._version = 0
        self._tasks: dict[int, tuple[int, Task]] = {}  # by index, with the version that changed it; the latest last
        self._running: set[int] = set()
        self._ended: set[int] = set()

    def since(self, version: int) -> News:
        changed = []
        for changed_in, task in reversed(self._tasks.values()):
            if changed_in <= version:
                break
            changed.append(task)
        return News(self._version, self.job, sorted(changed, key=lambda task: task.index))

    def refresh(self) -> None:
        """A failure leaves the feed as it was."""
        database, job_id, ended = self._database, self._job_id, self._ended
        with self._turns:
            # The job is read first, so that its tasks are at least as far along as it says.
            job = progress.get_job(database, job_id)
            if self._version:
                indexes = self._running | progress.running_indexes(database, job_id)
            else:
                indexes = set(range(job.total))
            if job.done + job.failed + job.cancelled > len(ended):
                ended = progress.ended_indexes(database, job_id)
        ordered = sorted(indexes | (ended - self._ended))
        tasks = []
        for start in range(0, len(ordered), _TASKS_PER_UPDATE):
            with self._turns:
                tasks += progress.get_tasks(database, job_id, ordered[start : start + _TASKS_PER_UPDATE])
        self._ended = ended
        self._running = {task.index for task in tasks if task.state == STATE_RUNNING}
        changed = [task for task in tasks if task.index not in self._tasks or task != self._tasks[task.index][1]]
        if changed or job != self.job:
            self._version += 1
            self.job = job
        for task in changed:
            self._tasks.pop(task.index, None)
            self._tasks[task.index] = self._version, task


def _unfinished(job: Job) -> Job:
    """Only the last update may say that the job has ended, since callers stop reading there."""
    if not job.HasField("ended_at"):
        return job
    earlier = Job()
    earlier.CopyFrom(job)
    earlier.state = STATE_RUNNING
    earlier.ClearField("ended_at")
    return earlier
