"""One leased attempt at a task, as the server sees it: the heartbeat, the trials and the end."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Self

import grpc

from tunery.primitives import wire
from tunery.primitives.results import Trial
from tunery.proto import dispatch_pb2, results_pb2
from tunery.workers.link import Link, Unreachable

_log = logging.getLogger("tunery.workers")

_REPORT_SECONDS = 0.5
_LONGEST_REPORT_SECONDS = 15.0
_REPORTING_SHARE = 0.02  # of a worker's time, so a busy server gets fewer and larger reports
_REPORT_DEADLINE = 3.0
_MAX_BATCH = 500


class Attempt:
    """Trials are sent between measurements and awaited, so a database on this machine never writes during one."""

    def __init__(self, link: Link, lease: dispatch_pb2.Lease, heartbeat_seconds: float) -> None:
        self._link, self._lease, self._heartbeat_seconds = link, lease, heartbeat_seconds
        self.revoked = False  # the task is cancelled, finished or with another worker
        self._unsent: list[results_pb2.Trial] = []
        self._sent = 0
        self._plan_report()
        self._ended = threading.Event()
        self.answered = threading.Event()  # set at the first verdict; from then on the stream is all but silent

    def __enter__(self) -> Self:
        threading.Thread(target=self._hold, name="lease", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()

    def report(self, trial: Trial) -> None:
        """While the server is away, trials wait here and tuning goes on."""
        self._unsent.append(wire.trial_to_proto(trial))
        if time.monotonic() >= self._next_report:
            with self._storing(), contextlib.suppress(Unreachable):
                stub = self._link.stub
                self._taken(self._link.call_once(stub.ReportTrials, self._batch(), lambda: None, _REPORT_DEADLINE))
            self._plan_report()

    def finish(self, checkpoint: Callable[[], None], **outcome: Any) -> bool:
        """Sends the remaining trials with one of FinishTaskRequest's outcomes. False if the task was no longer ours."""
        while len(self._unsent) > _MAX_BATCH:
            self._taken(self._link.call(self._link.stub.ReportTrials, self._batch(), checkpoint))
        request = dispatch_pb2.FinishTaskRequest(
            lease=self._lease, first_sequence=self._sent, trials=self._unsent, **outcome
        )
        with self._storing():
            return bool(self._link.call(self._link.stub.FinishTask, request, checkpoint).accepted)

    @contextlib.contextmanager
    def _storing(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._link.storing_seconds = time.monotonic() - start

    def _plan_report(self) -> None:
        pause = self._link.storing_seconds / _REPORTING_SHARE
        self._next_report = time.monotonic() + min(max(_REPORT_SECONDS, pause), _LONGEST_REPORT_SECONDS)

    def _batch(self) -> dispatch_pb2.ReportTrialsRequest:
        trials = self._unsent[:_MAX_BATCH]
        return dispatch_pb2.ReportTrialsRequest(lease=self._lease, first_sequence=self._sent, trials=trials)

    def _taken(self, verdict: dispatch_pb2.Verdict) -> None:
        self._sent += min(len(self._unsent), _MAX_BATCH)
        del self._unsent[:_MAX_BATCH]
        if not verdict.proceed:
            self.revoked = True

    def _hold(self) -> None:
        while not self.revoked and not self._ended.is_set():
            try:
                for verdict in self._link.stub.HoldTask(self._heartbeats(), metadata=self._link.metadata):
                    self.answered.set()
                    if not verdict.proceed:
                        self.revoked = True
            except (grpc.RpcError, ValueError) as error:  # ValueError: the channel was closed on the way out
                _log.debug("the lease's stream broke: %s", error)
            self._ended.wait(min(self._heartbeat_seconds, 0.5))

    def _heartbeats(self) -> Iterator[dispatch_pb2.Lease]:
        yield self._lease
        while not self._ended.wait(self._heartbeat_seconds):
            yield self._lease
