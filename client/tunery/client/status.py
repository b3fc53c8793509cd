"""What a server says about its jobs, tasks and workers."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from tunery.primitives import wire
from tunery.primitives.problem import Problem
from tunery.primitives.results import Answer
from tunery.primitives.target import Hardware, Target, Toolchain
from tunery.proto import results_pb2, tuning_pb2

OPEN_STATES = ("queued", "running")


@dataclass(frozen=True)
class JobStatus:
    """`state` is queued, running, done, failed or cancelled. The numbers count the job's tasks."""

    id: int
    name: str
    state: str
    background: bool
    owner: str
    created_at: datetime
    ended_at: datetime | None
    total: int
    queued: int
    running: int
    done: int
    failed: int
    cancelled: int
    unserved: tuple[Target, ...]  # targets that it waits for and no live worker serves

    @property
    def ended(self) -> bool:
        return self.state not in OPEN_STATES

    @classmethod
    def _from_proto(cls, job: tuning_pb2.Job) -> Self:
        return cls(
            job.id,
            job.name,
            wire.enum_name(tuning_pb2.State, job.state),
            job.priority == tuning_pb2.PRIORITY_BACKGROUND,
            job.owner,
            job.created_at.ToDatetime(UTC),
            job.ended_at.ToDatetime(UTC) if job.HasField("ended_at") else None,
            *(job.total, job.queued, job.running, job.done, job.failed, job.cancelled),
            tuple(map(wire.target_from_proto, job.unserved)),
        )


@dataclass(frozen=True)
class Task:
    """One problem of a job on one target. It has an `answer` once done, and a `failure` once failed."""

    problem: Problem
    target: Target
    name: str
    count: int  # how often the workload calls it
    seconds: float
    state: str
    reused: bool  # a stored winner already had this budget
    trials: int
    best_microseconds: float | None
    answer: Answer | None
    failure: str

    @classmethod
    def _from_proto(cls, task: tuning_pb2.Task, problem: Problem) -> Self:
        target, match = wire.target_from_proto(task.target), "stale" if task.stale else "exact"
        return cls(
            problem,
            target,
            task.name,
            task.count,
            task.seconds,
            wire.enum_name(tuning_pb2.State, task.state),
            not task.id,
            task.trials,
            task.best_microseconds if task.HasField("best_microseconds") else None,
            wire.answer_from_proto(task.winner, problem, target, match) if task.HasField("winner") else None,
            task.failure,
        )


@dataclass(frozen=True)
class WorkerStatus:
    """`state` is live, draining, stopped or lost."""

    name: str
    state: str
    busy: bool
    hardware: Hardware
    threads: int
    cores: tuple[int, ...]
    peak_gflops: Mapping[str, float]
    toolchain: Toolchain
    started_at: datetime
    seen_at: datetime
    offers: tuple[str, ...] = ()  # the users' kernels that its packages offer

    @classmethod
    def _from_proto(cls, worker: results_pb2.Worker) -> Self:
        return cls(
            worker.name,
            wire.enum_name(results_pb2.WorkerState, worker.state),
            bool(worker.task_id),
            wire.hardware_from_proto(worker.hardware),
            worker.threads,
            tuple(worker.cores),
            dict(worker.peak_gflops),
            wire.toolchain_from_proto(worker.toolchain),
            worker.started_at.ToDatetime(UTC),
            worker.seen_at.ToDatetime(UTC),
            tuple(worker.offers),
        )
