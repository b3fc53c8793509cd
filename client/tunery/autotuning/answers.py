"""Gets the one winner for a call: from where it is stored, from the process that is measuring it, or by measuring."""

import contextlib
import functools
import importlib.metadata
import itertools
import os
import socket
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from tunery.autotuning.bench import measure
from tunery.autotuning.call import Call
from tunery.autotuning.session import is_in_trial
from tunery.client.client import Client
from tunery.client.disk_cache import DiskCache, Offers
from tunery.client.errors import Refused, ServiceWarning, TuningFailed, Unavailable
from tunery.client.home import home
from tunery.primitives import wire
from tunery.primitives.builds import USERS_SOLVER_SET, Build, build_of
from tunery.primitives.errors import Error
from tunery.primitives.results import Answer, Trial
from tunery.primitives.target import Target, Toolchain
from tunery.proto import tuning_pb2
from tunery.proto.user_kernels_pb2 import ClaimKernelRequest, ClaimKernelResponse
from tunery.proto.user_kernels_pb2_grpc import UserKernelsStub
from tunery.workers import link
from tunery.workers.attempt import Attempt
from tunery.workers.devices.registry import open_device
from tunery.workers.lock import device_lock
from tunery.workers.loop import Stopped, task_of
from tunery.workers.task import Task

_WAIT_SECONDS = 5.0  # of one claim, well within its deadline
_FINISH_SECONDS = 20.0
_RETRY_SECONDS = 60.0  # how long a server that failed a claim is left alone
_SERVICE_FAULTS = (Unavailable, Refused, link.Denied, link.Refused, link.Unreachable)


def lookup(call: Call) -> Answer:
    """It never measures or waits."""
    return _answers_for(call).lookup(call)


def settle(call: Call) -> Answer:
    """What to run. A kernel that is first called inside another's trial cannot be tuned, and gets its `default`."""
    if is_in_trial():
        device = open_device(call.device)
        return _unmeasured(call, Target(device.hardware, device.threads))
    return _answers_for(call).settle(call)


class _Answers:
    """Of one client, on one device and with one compiler."""

    def __init__(self, client: Client, device: str, compiler: tuple[str, str]) -> None:
        self._client, self._device = client, open_device(device, client._threads if device == "cpu" else None)
        self._target = Target(self._device.hardware, self._device.threads)
        self._build = Build(Toolchain(*compiler, USERS_SOLVER_SET, importlib.metadata.version("tunery")))
        self._source = client._source(self._target, self._build, tune_misses=False)
        self._tuned_here = DiskCache(home() / "cache", f"no server, {self._build.name}", self._target.name)
        self._retry_at = 0.0

    def lookup(self, call: Call) -> Answer:
        offers = {}
        with contextlib.suppress(*_SERVICE_FAULTS):  # the claim that follows a miss names the cause
            offers = self._source.offers([call.problem])
        return self._best(call, offers.get(call.problem.key, Offers()))

    def settle(self, call: Call) -> Answer:
        found = self.lookup(call)
        if found.match == "exact" and (found.seconds or 0) >= call.options.seconds:
            return found
        if found.match != "default" and call.options.on_miss == "nearest":
            return found
        if not self._client.bundle and time.monotonic() >= self._retry_at:
            try:
                if agreed := self._agree(call):
                    return agreed
                _warn(call, "the server's winner is not among its configs; tuning it here")
            except _SERVICE_FAULTS as error:
                self._retry_at = time.monotonic() + _RETRY_SECONDS
                _warn(call, f"{error}; going on without the server")
        return found if found.match == "exact" else self._tune_alone(call)

    def _best(self, call: Call, offers: Offers) -> Answer:
        answers = [answer for candidate in offers.candidates if (answer := self._accept(call, candidate))]
        return min(answers, key=lambda answer: answer.match != "exact", default=_unmeasured(call, self._target))

    def _accept(self, call: Call, candidate: tuning_pb2.Candidate) -> Answer | None:
        """A config only ever selects among the caller's own."""
        match = "nearest" if candidate.match == tuning_pb2.MATCH_NEAREST else "exact"
        try:
            answer = wire.answer_from_proto(candidate.winner, call.problem, self._target, match)
        except Error:
            return None
        if match == "exact" and (not answer.toolchain or build_of(answer.toolchain) != self._build.name):
            answer = replace(answer, match="stale")
        return answer if call.accepts(answer.config, self._target) else None

    def _agree(self, call: Call) -> Answer | None:
        """Claims until the server has a winner: this process's, or that of another which claimed first."""
        request = ClaimKernelRequest(
            problem=wire.problem_to_proto(call.problem),
            target=wire.target_to_proto(self._target),
            toolchain=wire.build_to_proto(self._build),
            host=socket.gethostname(),
            name=_process_name(),
            seconds=call.options.seconds,
            wait_seconds=_WAIT_SECONDS,
        )
        with contextlib.closing(link.Link(self._client._connection.endpoint(), UserKernelsStub)) as server:
            while not (reply := server.call_once(server.stub.ClaimKernel, request, lambda: None)).HasField("winner"):
                if reply.HasField("assignment"):
                    with contextlib.suppress(Stopped):  # the lease ended, and another process has the task
                        self._work(call, server, reply)
        self.lookup(call)  # so that the disk cache has it
        return self._accept(call, tuning_pb2.Candidate(match=tuning_pb2.MATCH_EXACT, winner=reply.winner))

    def _work(self, call: Call, server: link.Link, reply: ClaimKernelResponse) -> None:
        def checkpoint() -> None:
            if attempt.revoked:
                raise Stopped

        with Attempt(server, reply.assignment.lease, reply.heartbeat_seconds) as attempt:
            try:
                with device_lock(self._device.lock_names, checkpoint):
                    answer, doubts = self._measure(call, task_of(reply.assignment), attempt.report, checkpoint)
            except TuningFailed as error:
                with contextlib.suppress(*_SERVICE_FAULTS):
                    attempt.finish(_giving_up(), failure=str(error))
                raise
            try:
                attempt.finish(_giving_up(), winner=wire.answer_to_proto(answer))
            except _SERVICE_FAULTS:
                self._keep(call, answer)
                raise
            finally:
                _warn(call, *doubts)

    def _tune_alone(self, call: Call) -> Answer:
        """The lock and the cache still make the processes that share a device agree."""
        if kept := self._kept(call):
            return kept
        with device_lock(self._device.lock_names, lambda: None):
            if kept := self._kept(call):
                return kept
            task = Task(call.problem, self._target, call.options.seconds)
            answer, doubts = self._measure(call, task, lambda trial: None, lambda: None)
            answer = self._keep(call, answer)
        _warn(call, *doubts)
        return answer

    def _measure(
        self, call: Call, task: Task, report: Callable[[Trial], None], checkpoint: Callable[[], None]
    ) -> tuple[Answer, list[str]]:
        try:
            return measure(call, task, self._device, report, checkpoint)
        except _SERVICE_FAULTS:
            raise
        except Error as error:
            raise TuningFailed(f"cannot tune {_name(call)}: {error}") from None

    def _keep(self, call: Call, answer: Answer) -> Answer:
        answer = replace(answer, toolchain=self._build.toolchain, seconds=call.options.seconds)
        answer = replace(answer, worker=_process_name(), measured_at=datetime.now(UTC))
        candidate = tuning_pb2.Candidate(match=tuning_pb2.MATCH_EXACT, winner=wire.answer_to_proto(answer))
        self._tuned_here.store({call.problem.key: Offers(candidates=[candidate])})
        return answer

    def _kept(self, call: Call) -> Answer | None:
        answer = self._best(call, self._tuned_here.load([call.problem.key]).get(call.problem.key, Offers()))
        return answer if answer.match == "exact" and (answer.seconds or 0) >= call.options.seconds else None


_answers = functools.cache(_Answers)


def _answers_for(call: Call) -> _Answers:
    client = call.options.client or _shared_client(call.device.partition(":")[0])
    return _answers(client, call.device, call.compiler)


@functools.cache
def _shared_client(device: str) -> Client:
    return Client(device=device)


def _unmeasured(call: Call, target: Target) -> Answer:
    choice = call.space.choice(call.space.default(call.problem, target))
    return Answer(call.problem, target, "default", choice.solver, choice.revision, choice.config)


def _giving_up() -> Callable[[], None]:
    deadline = time.monotonic() + _FINISH_SECONDS

    def checkpoint() -> None:
        if time.monotonic() > deadline:
            raise Unavailable(f"the server did not take the result within {_FINISH_SECONDS:.0f} s")

    return checkpoint


def _process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def _name(call: Call) -> str:
    return " ".join([call.problem.name, *call.problem.arguments])


def _warn(call: Call, *messages: str) -> None:
    """At the user's own line."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    libraries = ("tunery.", "triton.", "torch._dynamo.")
    level = 1 + len(list(itertools.takewhile(lambda name: name.startswith(libraries), modules)))
    for message in messages:
        warnings.warn(f"{_name(call)}: {message}", ServiceWarning, stacklevel=level)
