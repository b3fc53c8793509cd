"""The handlers of the service for workers."""

import contextlib
import time
from collections.abc import Iterator

from tunery.primitives import wire
from tunery.primitives.wire import InvalidMessage, fields
from tunery.primitives.wire.targets import MAX_THREADS
from tunery.proto import dispatch_pb2 as pb
from tunery.proto.results_pb2 import WORKER_STATE_LOST, WORKER_STATE_STOPPED, Worker
from tunery.server import requests
from tunery.server.calls import Call, ShuttingDown
from tunery.server.context import Context, log
from tunery.server.settings import MAX_TRIALS_PER_REPORT
from tunery.server.tokens import WORKER
from tunery.store import assignments, endings, leases, trials, workers
from tunery.store.errors import StoreFull, StoreUnavailable

SCOPES = dict.fromkeys(("Announce", "ClaimTask", "HoldTask", "ReportTrials", "FinishTask"), WORKER)

_MAX_WAIT_SECONDS = 60.0
_MAX_SEQUENCE = 10**9 - MAX_TRIALS_PER_REPORT
_MAX_PEAKS = 32
_MAX_CORES = 8192
_MAX_OFFERS = 5000


class Dispatch:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._database = context.database
        self._settings = context.settings
        self._holders: dict[tuple[int, int], Call] = {}  # the stream that last renewed each lease

    def Announce(self, request: Worker, call: Call) -> pb.AnnounceResponse:
        workers.announce(self._database, _checked(request), self._settings.lease_seconds, self._context.private_id)
        if request.state == WORKER_STATE_STOPPED and leases.release_all(self._database, request.id):
            self._context.announce_change()
        return pb.AnnounceResponse(heartbeat_seconds=self._settings.heartbeat_seconds)

    def ClaimTask(self, request: pb.ClaimTaskRequest, call: Call) -> pb.ClaimTaskResponse:
        worker_id = fields.name("worker_id", request.worker_id)
        deadline = time.monotonic() + min(fields.number("wait_seconds", request.wait_seconds), _MAX_WAIT_SECONDS)
        while call.context.is_active():
            if self._context.stopping.is_set():
                raise ShuttingDown
            seen = self._context.work.count
            if claim := leases.claim(self._database, worker_id, self._settings.lease_seconds):
                return pb.ClaimTaskResponse(assignment=self._assign(claim, worker_id, call))
            if time.monotonic() >= deadline:
                break
            self._context.work.wait(seen, deadline - time.monotonic())
            call.check()
        return pb.ClaimTaskResponse()

    def _assign(self, claim: leases.Claim, worker_id: str, call: Call) -> pb.Assignment:
        assignment = assignments.assignment_of(self._database, claim)
        if call.context.is_active():
            log.info("task %d went to a worker", claim.task_id, extra={**_about(assignment.lease), "worker": worker_id})
        else:
            endings.release(self._database, assignment.lease)
            self._context.work.send()
        self._context.progress.send()
        return assignment

    def HoldTask(self, renewals: Iterator[pb.Lease], call: Call) -> Iterator[pb.Verdict]:
        held = None
        try:
            for held in renewals:
                self._holders[held.task_id, held.attempt] = call
                if self._context.stopping.is_set():
                    raise ShuttingDown
                yield pb.Verdict(proceed=self._renew(held, call))
        finally:
            # A server that goes away breaks the stream too, but then the worker goes on with another.
            # And one whose connection fell silent has opened a new stream long before this one is given up.
            if held and self._holders.get((held.task_id, held.attempt)) is call:
                self._holders.pop((held.task_id, held.attempt), None)
                if not self._context.stopping.is_set():
                    self._abandon(held)

    def _renew(self, lease: pb.Lease, call: Call) -> bool:
        """While the database is away, nobody can take the task from the worker either."""
        try:
            call.check()
            return leases.renew(self._database, lease, self._settings.lease_seconds)
        except (StoreUnavailable, StoreFull):
            return True

    def _abandon(self, lease: pb.Lease) -> None:
        with contextlib.suppress(StoreUnavailable, StoreFull):  # the lease then ends by itself
            if leases.abandon(self._database, lease):
                log.warning("task %d lost its worker", lease.task_id, extra=_about(lease))
                self._context.announce_change()

    def ReportTrials(self, request: pb.ReportTrialsRequest, call: Call) -> pb.Verdict:
        proceed = self._store_trials(request)
        self._context.progress.send()
        return pb.Verdict(proceed=proceed)

    def _store_trials(self, request: pb.ReportTrialsRequest | pb.FinishTaskRequest) -> bool:
        requests.at_most("trials", request.trials, MAX_TRIALS_PER_REPORT)
        first = fields.number("first_sequence", request.first_sequence, 0, _MAX_SEQUENCE)
        request.DiscardUnknownFields()
        for message in request.trials:
            wire.clean_trial(message)
        return trials.report(self._database, request.lease, first, request.trials)

    def FinishTask(self, request: pb.FinishTaskRequest, call: Call) -> pb.FinishTaskResponse:
        lease, outcome = request.lease, request.WhichOneof("outcome")
        if outcome is None:
            raise InvalidMessage("a task ends with a winner, a failure or its release")
        self._store_trials(request)
        if outcome == "winner":
            wire.check_winner(request.winner)
            accepted = endings.finish(self._database, lease, request.winner, request.trials)
        elif outcome == "upheld":
            accepted = endings.uphold(self._database, lease, request.upheld)
        elif outcome == "tuned":
            key, build = fields.name("the key", request.tuned.key), wire.build_from_proto(request.tuned.toolchain)
            accepted = endings.refer(self._database, lease, key, build)
        elif outcome == "failure":
            accepted = endings.fail(self._database, lease, fields.one_line(request.failure) or "no reason was given")
        else:
            accepted = endings.release(self._database, lease)
        self._holders.pop((lease.task_id, lease.attempt), None)  # so the end of its stream needs no look at the store
        self._context.announce_change()
        about = {**_about(lease), "outcome": outcome if accepted else "refused"}
        log.info("an attempt at task %d ended: %s", lease.task_id, about["outcome"], extra=about)
        return pb.FinishTaskResponse(accepted=accepted)


def _about(lease: pb.Lease) -> dict[str, int]:
    return {"task": lease.task_id, "attempt": lease.attempt}


def _checked(worker: Worker) -> Worker:
    fields.name("the worker's id", worker.id)
    fields.name("the worker's host", worker.host)
    fields.number("threads", worker.threads, 1, MAX_THREADS)
    requests.at_most("cores", worker.cores, _MAX_CORES)
    requests.names("offered kernels", worker.offers, _MAX_OFFERS)
    for source_type in requests.names("peaks", list(worker.peak_gflops), _MAX_PEAKS):
        fields.number("a peak", worker.peak_gflops[source_type])
    if worker.state == WORKER_STATE_LOST:
        raise InvalidMessage("only a server can say that a worker is lost")
    worker.name = fields.one_line(worker.name, fields.MAX_NAME)
    for set_by_server in ("started_at", "seen_at", "task_id"):
        worker.ClearField(set_by_server)
    worker.DiscardUnknownFields()
    return worker
