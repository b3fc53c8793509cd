"""A caller as the worker for its own kernel: it claims the task and measures, or waits for the one that did."""

import contextlib
import importlib.metadata
import os
import socket
import time
from collections.abc import Callable
from dataclasses import replace

from tunery.autotuning.bench import DeviceLost, measure
from tunery.autotuning.call import Call
from tunery.client.errors import Refused, TuningFailed, Unavailable
from tunery.primitives import wire
from tunery.primitives.builds import USERS_SOLVER_SET, Build, build_of
from tunery.primitives.errors import Error
from tunery.primitives.results import Answer, Trial
from tunery.primitives.target import Target, Toolchain
from tunery.proto import tuning_pb2
from tunery.proto.user_kernels_pb2 import ClaimKernelRequest, ClaimKernelResponse
from tunery.proto.user_kernels_pb2_grpc import UserKernelsStub
from tunery.transport.channel import Endpoint
from tunery.workers import link
from tunery.workers.attempt import Attempt
from tunery.workers.devices.registry import open_device
from tunery.workers.lock import device_lock
from tunery.workers.loop import Stopped, task_of
from tunery.workers.task import Task

SERVICE_FAULTS = (Unavailable, Refused, link.Denied, link.Refused, link.Unreachable)

_WAIT_SECONDS = 5.0  # of one claim, well within its deadline
_FINISH_SECONDS = 20.0
_OPENING_SECONDS = 5.0


class Claimant:
    """On one device and with one compiler. `tick` is called between trials and while waiting."""

    def __init__(
        self, device: str, compiler: tuple[str, str], threads: int | None, tick: Callable[[], None] = lambda: None
    ) -> None:
        self.device, self._tick = open_device(device, threads if device == "cpu" else None), tick
        self.target = Target(self.device.hardware, self.device.threads)
        self.build = Build(Toolchain(*compiler, USERS_SOLVER_SET, importlib.metadata.version("tunery")))

    def accept(self, call: Call, candidate: tuning_pb2.Candidate) -> Answer | None:
        """A config only ever selects among the caller's own."""
        match = "nearest" if candidate.match == tuning_pb2.MATCH_NEAREST else "exact"
        try:
            answer = wire.answer_from_proto(candidate.winner, call.problem, self.target, match)
        except Error:
            return None
        if match == "exact" and (not answer.toolchain or build_of(answer.toolchain) != self.build.name):
            answer = replace(answer, match="stale")
        return answer if call.accepts(answer.config, self.target) else None

    def agree(
        self, call: Call, server: Endpoint, keep: Callable[[Answer], object] = lambda _: None, force: bool = False
    ) -> Answer | None:
        """Claims until the server has a winner: this process's, or that of another which claimed first.

        None if that is not among the call's configs. `keep` gets a winner that the server did not take.
        """
        request = ClaimKernelRequest(
            problem=wire.problem_to_proto(call.problem),
            target=wire.target_to_proto(self.target),
            toolchain=wire.build_to_proto(self.build),
            host=socket.gethostname(),
            name=process_name(),
            seconds=call.options.seconds,
            wait_seconds=_WAIT_SECONDS,
            force=force,
        )
        with contextlib.closing(link.Link(server, UserKernelsStub)) as line:
            while not (reply := line.call_once(line.stub.ClaimKernel, request, self._tick)).HasField("winner"):
                if reply.HasField("assignment"):
                    with contextlib.suppress(Stopped):  # the lease ended, and another process has the task
                        self._work(call, line, reply, keep)
                        request.force = False
        return self.accept(call, tuning_pb2.Candidate(match=tuning_pb2.MATCH_EXACT, winner=reply.winner))

    def measure(
        self, call: Call, task: Task, report: Callable[[Trial], None], checkpoint: Callable[[], None]
    ) -> tuple[Answer, list[str]]:
        """The winner, and what to warn of. The caller holds the device's lock."""
        try:
            return measure(call, task, self.device, report, checkpoint)
        except (*SERVICE_FAULTS, DeviceLost):
            raise
        except Error as error:
            raise TuningFailed(f"cannot tune {call}: {error}") from None

    def _work(self, call: Call, line: link.Link, reply: ClaimKernelResponse, keep: Callable[[Answer], object]) -> None:
        def checkpoint() -> None:
            self._tick()
            if attempt.revoked:
                raise Stopped

        with Attempt(line, reply.assignment.lease, reply.heartbeat_seconds) as attempt:
            # In a fork, gRPC goes on with the reads and writes that were under way, and so garbles our connection.
            attempt.answered.wait(_OPENING_SECONDS)
            try:
                with device_lock(self.device.lock_names, checkpoint):
                    answer, doubts = self.measure(call, task_of(reply.assignment), attempt.report, checkpoint)
            except TuningFailed as error:
                with contextlib.suppress(*SERVICE_FAULTS):
                    attempt.finish(_giving_up(), failure=str(error))
                raise
            try:
                attempt.finish(_giving_up(), winner=wire.answer_to_proto(answer))
            except SERVICE_FAULTS:
                keep(answer)
                raise
            finally:
                call.warn(*doubts)


def process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def _giving_up() -> Callable[[], None]:
    deadline = time.monotonic() + _FINISH_SECONDS

    def checkpoint() -> None:
        if time.monotonic() > deadline:
            raise Unavailable(f"the server did not take the result within {_FINISH_SECONDS:.0f} s")

    return checkpoint
