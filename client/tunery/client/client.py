"""The one object that a program needs."""

import os
import uuid
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from tunery.client import requests
from tunery.client.connection import Connection
from tunery.client.disk_cache import DiskCache
from tunery.client.embedded import Embedded
from tunery.client.errors import ServiceWarning
from tunery.client.home import home
from tunery.client.job import Job
from tunery.client.lookups import Lookups
from tunery.client.requests import HardwareNames, Problems
from tunery.client.sources import BundleSource, CandidateSource, ImpatientSource, ServerSource
from tunery.client.status import JobStatus, WorkerStatus
from tunery.native.gpu.hardware import local_gpu
from tunery.native.kernel import Kernel, build_kernel
from tunery.native.machine import local_target
from tunery.native.plugins import BrokenPlugin, load_plugins
from tunery.native.registry import is_current, local_build
from tunery.primitives import checks, wire
from tunery.primitives.builds import Build
from tunery.primitives.problem import Problem
from tunery.primitives.results import Answer, Trial
from tunery.primitives.target import Target
from tunery.primitives.wire import fields
from tunery.proto import results_pb2, tuning_pb2
from tunery.transport.channel import Endpoint

_BATCH = 1000
_SECONDS_A_DAY = 86400


class Client:
    """Tunes problems and hands out their kernels. It is thread-safe, and usable after a fork.

    It talks to `server`, else to `$TUNERY_SERVER`, else to an embedded server that keeps its results under
    `$TUNERY_HOME`. `token`, `ca_file` and `bundle` likewise default to `$TUNERY_TOKEN`, `$TUNERY_CA_FILE` and
    `$TUNERY_BUNDLE`. With a bundle, lookups use it alone. `timeout` is how many seconds a lookup waits for a shared
    server, and `tune_misses` lets that server tune in the background what it was asked for and did not have.
    """

    def __init__(
        self,
        server: str | Embedded | None = None,
        *,
        threads: int | None = None,
        device: str = "cpu",
        cold_weights: bool = False,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        bundle: str | os.PathLike[str] | None = None,
        timeout: float = 1.0,
        tune_misses: bool = True,
    ) -> None:
        _load_working_plugins()
        self.target = _local_target(device, threads, cold_weights)
        self._device, self._threads, self._build = device, threads, local_build(self.target.hardware.device)
        bundle = bundle or os.environ.get("TUNERY_BUNDLE")
        self.bundle = Path(bundle) if bundle else None
        server = server or os.environ.get("TUNERY_SERVER") or Embedded()
        self.server = server if isinstance(server, str) else None
        token, ca_file = token or os.environ.get("TUNERY_TOKEN"), ca_file or os.environ.get("TUNERY_CA_FILE")
        self._connection = Connection(Endpoint(server, token, ca_file) if isinstance(server, str) else server)
        self._timeout = requests.checked_seconds("timeout", timeout)
        self._lookups = Lookups(self._source(self.target, self._build, tune_misses), self.target, self._build)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops an embedded server, which cancels its jobs. Kernels stay usable."""
        self._connection.close()

    def tune(
        self,
        problems: Problems,
        seconds: float = 3,
        *,
        force: bool = False,
        hardware: HardwareNames = None,
        background: bool = False,
        name: str = "",
        solvers: str | Iterable[str] | None = None,
    ) -> Job:
        """Starts a job and returns at once. `seconds` is per problem, and `force` measures afresh.

        `hardware` names classes of a fleet, or is "all", in place of this machine's. A `background` job yields to
        the others. With `solvers`, only those are tried: the job's answers are the best of them, and no lookup changes.
        """
        problems = requests.listed(problems)
        request = requests.tune_request(problems, seconds, self._build, name)
        requests.aim(request, self.target, hardware, self._threads)
        request.force, request.priority = bool(force), requests.priority(background)
        request.solvers.extend(requests.solver_names(solvers))
        return self._start("Tune", request, problems)

    def lookup(self, problem: Problem) -> Answer:
        """The best known way to run the problem here. It never waits for tuning."""
        return self._lookups.remembered(requests.checked_problem(problem)) or self._lookups.answers([problem])[0]

    def lookup_many(self, problems: Problems) -> list[Answer]:
        return self._lookups.answers(requests.listed(problems))

    def kernel(self, problem: Problem | Answer) -> Kernel:
        """What `lookup` answers, or the given answer, ready to run in this process."""
        answer = problem if isinstance(problem, Answer) else self.lookup(problem)
        return build_kernel(answer.problem, self.target, answer.choice, self._device)

    def retune_stale(
        self,
        problems: Problems | None = None,
        seconds: float | None = None,
        *,
        hardware: HardwareNames = None,
        background: bool = False,
    ) -> Job:
        """Tunes again the stale winners, starting from each. By default each gets the budget it had."""
        wanted = _result_filter(problems, hardware or self.target.hardware.name)
        if self._threads or self._connection.embedded:
            wanted.threads = self.target.threads
        request = tuning_pb2.RetuneStaleRequest(
            filter=wanted,
            toolchain=wire.build_to_proto(self._build),
            seconds=0 if seconds is None else requests.checked_seconds("seconds", seconds),
            priority=requests.priority(background),
            request_id=uuid.uuid4().hex,
        )
        return self._start("RetuneStale", request)

    def job(self, id: int) -> Job:
        request = tuning_pb2.GetJobRequest(id=checks.integer("a job's id", id, 1, 2**63 - 1))
        return Job(self._connection, self._connection.call("GetJob", request), self._lookups.forget)

    def jobs(self) -> Iterator[JobStatus]:
        """Newest first."""
        return map(JobStatus._from_proto, self._connection.pages("ListJobs", tuning_pb2.ListJobsRequest(), "jobs"))

    def workers(self) -> Iterator[WorkerStatus]:
        """Newest first, also those that have stopped."""
        workers = self._connection.pages("ListWorkers", tuning_pb2.ListWorkersRequest(), "workers")
        return map(WorkerStatus._from_proto, workers)

    def results(self, problems: Problems | None = None, *, hardware: HardwareNames = None) -> Iterator[Answer]:
        """The stored winners on every target, of all problems or of the given ones."""
        wanted = _result_filter(problems, hardware)
        keys = list(wanted.keys)
        for start in range(0, 1 if problems is None else len(keys), _BATCH):
            wanted.keys[:] = keys[start : start + _BATCH]
            request = tuning_pb2.ListResultsRequest(filter=wanted, toolchain=wire.build_to_proto(self._build))
            yield from map(self._judged, self._connection.pages("ListResults", request, "results"))

    def trials(self, problem: Problem) -> Iterator[Trial]:
        """Every config that was tried for the problem on this client's target, oldest first."""
        key = requests.checked_problem(problem).key
        request = tuning_pb2.ListTrialsRequest(key=key, target=wire.target_to_proto(self.target))
        return (wire.trial_from_proto(row.trial) for row in self._connection.pages("ListTrials", request, "trials"))

    def import_answers(self, answers: Iterable[Answer]) -> int:
        """Stores measured answers, such as a bundle's. Returns how many became winners."""
        given, imported = list(answers), 0
        for start in range(0, len(given), _BATCH):
            request = tuning_pb2.ImportResultsRequest(results=map(wire.answer_to_result, given[start : start + _BATCH]))
            imported += self._connection.call("ImportResults", request).imported
        for answer in given:
            self._lookups.forget(answer.problem)
        return imported

    def prune(self, days: float, *, dry_run: bool = False) -> int:
        """Deletes the losing trials that are older than this, and returns their number. Winners stay."""
        seconds = fields.number("days", days) * _SECONDS_A_DAY
        request = tuning_pb2.PruneTrialsRequest(older_than_seconds=seconds, dry_run=dry_run)
        return int(self._connection.call("PruneTrials", request).trials)

    def _judged(self, result: results_pb2.Result) -> Answer:
        """A server doubts every winner of an op whose solvers changed, since it cannot ask which of them apply."""
        answer = wire.answer_from_result(result)
        if result.stale and answer.target.hardware == self.target.hardware and is_current(answer, self._build):
            return replace(answer, match="exact")
        return answer

    def _source(self, target: Target, build: Build, tune_misses: bool) -> CandidateSource:
        if self.bundle:
            return BundleSource(self.bundle, target)
        if self.server is None:
            return ServerSource(self._connection, target, build, tune_misses=False)
        shared = ServerSource(self._connection, target, build, tune_misses)
        return ImpatientSource(shared, DiskCache(home() / "cache", self.server, target.name), self._timeout)

    def _start(self, method: str, request: object, problems: Sequence[Problem] = ()) -> Job:
        job = Job(self._connection, self._connection.call(method, request), self._lookups.forget, problems)
        if self._connection.embedded and not job.status.ended:
            self._connection.embedded.start_worker(self.target.threads, self._device)
        return job


def _load_working_plugins() -> None:
    """A program can do without a solver, whose winners are then passed over."""
    try:
        load_plugins()
    except BrokenPlugin as error:
        warnings.warn(str(error), ServiceWarning, stacklevel=3)


def _local_target(device: str, threads: int | None, cold_weights: bool) -> Target:
    if device != "cpu":
        return local_gpu(device).target(threads, bool(cold_weights))
    return local_target(threads, cold_weights=bool(cold_weights))


def _result_filter(problems: Problems | None, hardware: HardwareNames) -> tuning_pb2.ResultFilter:
    keys = () if problems is None else dict.fromkeys(problem.key for problem in requests.listed(problems))
    return tuning_pb2.ResultFilter(keys=keys, hardware_classes=requests.hardware_names(hardware))
