"""The handlers of the service for programs that tune their own kernels."""

import time
from collections.abc import Iterator

from tunery.primitives import wire
from tunery.primitives.builds import USERS_SOLVER_SET, Build
from tunery.primitives.wire import InvalidMessage, fields
from tunery.proto import dispatch_pb2 as pb
from tunery.proto.user_kernels_pb2 import ClaimKernelRequest, ClaimKernelResponse
from tunery.server.calls import Call, ShuttingDown
from tunery.server.context import Context
from tunery.server.dispatch import Dispatch
from tunery.server.settings import DEFAULT_SECONDS, MAX_SECONDS
from tunery.server.tokens import TUNE_OR_WORKER, Forbidden
from tunery.store import assignments, user_kernels
from tunery.store.leases import Claim

SCOPES = dict.fromkeys(("ClaimKernel", "HoldTask", "ReportTrials", "FinishTask"), TUNE_OR_WORKER)

_MAX_WAIT_SECONDS = 60.0
_POLL_SECONDS = 0.25  # the caller that measures may be with another server


class UserKernels:
    def __init__(self, context: Context, dispatch: Dispatch) -> None:
        self._context, self._database, self._dispatch = context, context.database, dispatch

    def ClaimKernel(self, request: ClaimKernelRequest, call: Call) -> ClaimKernelResponse:
        caller, settings = self._caller(request), self._context.settings
        deadline = time.monotonic() + min(fields.number("wait_seconds", request.wait_seconds), _MAX_WAIT_SECONDS)
        while call.context.is_active():
            if self._context.stopping.is_set():
                raise ShuttingDown
            seen = self._context.work.count
            found = user_kernels.claim(self._database, caller, settings.lease_seconds)
            if isinstance(found, Claim):
                assignment = assignments.assignment_of(self._database, found)
                return ClaimKernelResponse(assignment=assignment, heartbeat_seconds=settings.heartbeat_seconds)
            if found or time.monotonic() >= deadline:
                return ClaimKernelResponse(winner=found)
            self._context.work.wait(seen, _POLL_SECONDS)
            call.check()
        return ClaimKernelResponse()

    def HoldTask(self, renewals: Iterator[pb.Lease], call: Call) -> Iterator[pb.Verdict]:
        return self._dispatch.HoldTask(map(self._admitted, renewals), call)

    def ReportTrials(self, request: pb.ReportTrialsRequest, call: Call) -> pb.Verdict:
        self._admitted(request.lease)
        return self._dispatch.ReportTrials(request, call)

    def FinishTask(self, request: pb.FinishTaskRequest, call: Call) -> pb.FinishTaskResponse:
        self._admitted(request.lease)
        return self._dispatch.FinishTask(request, call)

    def _admitted(self, lease: pb.Lease) -> pb.Lease:
        if not user_kernels.is_users_task(self._database, lease.task_id):
            raise Forbidden(f"task {lease.task_id} is not for a user's kernel; working on it takes the scope 'worker'")
        return lease

    def _caller(self, request: ClaimKernelRequest) -> user_kernels.Caller:
        problem, toolchain = wire.problem_from_proto(request.problem), wire.toolchain_from_proto(request.toolchain)
        if problem == problem.as_request or toolchain.solver_set != USERS_SOLVER_SET:
            raise InvalidMessage(
                f"only a user's kernel can be claimed, with a digest and the solver set {USERS_SOLVER_SET}"
            )
        return user_kernels.Caller(
            problem,
            wire.target_from_proto(request.target),
            Build(toolchain),
            fields.number("seconds", request.seconds, 0, MAX_SECONDS) or DEFAULT_SECONDS,
            fields.name("the host", request.host),
            fields.one_line(request.name or request.host, fields.MAX_NAME),
            self._context.private_id,
            request.force,
        )
