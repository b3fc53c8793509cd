"""Follows a job for `WatchJob`, reading only the tasks that can have changed."""

import time
from collections.abc import Iterator

from tunery.proto.tuning_pb2 import STATE_RUNNING, Job, JobUpdate, Task
from tunery.server.calls import Call, ShuttingDown
from tunery.server.context import Context
from tunery.store import progress

_POLL_SECONDS = 0.5
_SHARE_OF_A_CORE = 0.02  # what following a busy job may cost
_TASKS_PER_UPDATE = 200


def watch(context: Context, job_id: int, call: Call) -> Iterator[JobUpdate]:
    database = context.database
    sent: Job | None = None
    running: dict[int, Task] = {}
    ended: set[int] = set()
    while call.context.is_active():
        seen, started = context.progress.count, time.thread_time()
        # The job is read first, so that its tasks are at least as far along as it says.
        job = progress.get_job(database, job_id)
        indexes = set(running) | progress.running_indexes(database, job_id) if sent else set(range(job.total))
        if job.done + job.failed + job.cancelled > len(ended):
            ended, before = progress.ended_indexes(database, job_id), ended
            indexes |= ended - before
        ordered = sorted(indexes)
        changed: list[Task] = []
        for start in range(0, len(ordered), _TASKS_PER_UPDATE):
            if changed:
                yield JobUpdate(job=_unfinished(job), tasks=changed)
            tasks = progress.get_tasks(database, job_id, ordered[start : start + _TASKS_PER_UPDATE])
            changed = [task for task in tasks if task != running.pop(task.index, None)]
            running |= {task.index: task for task in tasks if task.state == STATE_RUNNING}
        if changed or job != sent:
            yield JobUpdate(job=job, tasks=changed)
        if job.HasField("ended_at"):
            return
        sent = job
        pause = (time.thread_time() - started) / _SHARE_OF_A_CORE
        if context.stopping.wait(min(pause, _POLL_SECONDS)):
            raise ShuttingDown
        context.progress.wait(seen, _POLL_SECONDS - pause)
        call.check()


def _unfinished(job: Job) -> Job:
    """Only the last update may say that the job has ended, since callers stop reading there."""
    if not job.HasField("ended_at"):
        return job
    earlier = Job()
    earlier.CopyFrom(job)
    earlier.state = STATE_RUNNING
    earlier.ClearField("ended_at")
    return earlier
