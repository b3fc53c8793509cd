"""The one worker loop: announce, claim a task, lock the device, tune, finish. An engine only says when to claim."""

import contextlib
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from tunery.native.registry import is_current, local_build
from tunery.primitives import wire
from tunery.primitives.errors import Error
from tunery.primitives.results import Answer
from tunery.proto import dispatch_pb2, results_pb2
from tunery.workers.attempt import Attempt
from tunery.workers.compilers import Compilers, compiler_count
from tunery.workers.devices.device import Device
from tunery.workers.kernel_process import KernelProcess
from tunery.workers.link import Denied, Link, Refused
from tunery.workers.lock import device_lock
from tunery.workers.race import spread
from tunery.workers.task import Task
from tunery.workers.tuner import tune

_log = logging.getLogger("tunery.workers")

_GRACE_SECONDS = 5.0  # for telling an absent server about an interruption
_DRAIN_GRACE_SECONDS = 60.0  # for handing it a finished task before leaving


class Engine(Protocol):
    wait_seconds: float  # how long the server should hold a claim that finds nothing

    def claimed(self, found: bool, checkpoint: Callable[[], None]) -> None:
        """Follows each claim and its task, and returns when it is time for the next. `checkpoint` raises to leave."""


class LongPoll:
    """The engine of a worker without a broker: the server answers a claim when it has a task."""

    wait_seconds = 10.0

    def claimed(self, found: bool, checkpoint: Callable[[], None]) -> None:
        checkpoint()


class Offers(Protocol):
    """The users' kernels that installed packages offer."""

    @property
    def names(self) -> Sequence[str]: ...

    def tune(self, task: Task, force: bool, checkpoint: Callable[[], None]) -> Answer:
        """Calls the kernel, which stores its own winner. It takes the device's lock itself."""


class Stopped(Exception):
    """Unwinds work that is no longer wanted."""


class Worker:
    """Signal handlers and other threads may set `draining` (take no more tasks) and `interrupted` (leave now)."""

    def __init__(self, device: Device, link: Link, name: str | None = None, offers: Offers | None = None) -> None:
        self.draining = self.interrupted = False
        self._device, self._link, self._offers = device, link, offers
        self._attempt: Attempt | None = None
        self._process = KernelProcess(device, self._check_busy)
        self._compilers = Compilers(device, compiler_count(device), self._check_busy)
        self._peaks: dict[str, float] = {}
        self._heartbeat_seconds = 1.0
        self._id, self._host = uuid.uuid4().hex, socket.gethostname()
        self._build = local_build(device.hardware.device)
        self._name = name or f"{self._host}:{os.getpid()}"

    def run(self, engine: Engine) -> None:
        """Returns once drained or interrupted. Raises Error if the server will not have this worker."""
        ended = threading.Event()
        announcer = threading.Thread(target=self._keep_announcing, args=(ended,), name="announce", daemon=True)
        with contextlib.suppress(Stopped), contextlib.ExitStack() as stack:
            stack.enter_context(self._process)
            stack.enter_context(self._compilers)
            self._announce()
            stack.callback(self._say_goodbye)
            announcer.start()
            stack.callback(announcer.join)
            stack.callback(ended.set)
            with device_lock(self._device.lock_names, self._check_idle):
                self._peaks = self._process.peaks(self._device.threads)
            self._announce()
            _log.info("%s serves %s with %d threads", self._name, self._device.hardware.name, self._device.threads)
            while True:
                self._check_idle()
                engine.claimed(self._work(engine.wait_seconds), self._check_idle)

    def _work(self, wait_seconds: float) -> bool:
        """Whether there may be more to do."""
        request = dispatch_pb2.ClaimTaskRequest(worker_id=self._id, wait_seconds=wait_seconds)
        try:
            response = self._link.call(self._link.stub.ClaimTask, request, self._check_idle)
        except Refused:  # the server has forgotten this worker
            self._announce()
            response = self._link.call(self._link.stub.ClaimTask, request, self._check_idle)
        if not response.HasField("assignment"):
            return False
        with Attempt(self._link, response.assignment.lease, self._heartbeat_seconds) as attempt:
            self._attempt = attempt
            try:
                outcome = self._outcome(response.assignment, attempt)
            finally:
                self._attempt = None
            self._finish(attempt, outcome)
        return True

    def _outcome(self, assignment: dispatch_pb2.Assignment, attempt: Attempt) -> dict[str, Any]:
        number = assignment.lease.task_id
        try:
            task = task_of(assignment)
            if task.problem.offer and self._offers:
                return {"tuned": _tuned(self._offers.tune(task, assignment.force, self._check_busy))}
            if assignment.doubted_id and self._upholds(assignment.doubted, task):
                _log.info("task %d: no solver that changed applies to %s", number, task.problem)
                return {"upheld": assignment.doubted_id}
            with device_lock(self._device.lock_names, self._check_waiting):
                self._peaks = self._process.peaks(self._device.threads)
                outcome = tune(task, self._process, attempt.report, compilers=self._compilers)
        except Stopped:
            _log.info("task %d: %s", number, "withdrawn" if attempt.revoked else "given back")
            return {"released": True}
        except Denied:
            raise
        except Error as error:
            _log.warning("task %d failed: %s", number, error)
            return {"failure": str(error)}
        except Exception as error:  # a bug that one problem brings out must not stop the fleet
            _log.exception("task %d failed", number)
            return {"failure": f"the worker failed with {type(error).__name__}: {' '.join(str(error).split())}"}
        _log.info(
            "task %d: %s in %.1f us with %s", number, task.problem, outcome.answer.microseconds, outcome.answer.choice
        )
        winner = wire.answer_to_proto(outcome.answer)
        if outcome.incumbent:
            winner.incumbent_microseconds = outcome.incumbent.microseconds
            if (incumbent_spread := spread(outcome.incumbent.samples)) is not None:
                winner.incumbent_spread = incumbent_spread
        return {"winner": winner}

    def _upholds(self, winner: results_pb2.Winner, task: Task) -> bool:
        return is_current(wire.answer_from_proto(winner, task.problem, task.target), self._build)

    def _finish(self, attempt: Attempt, outcome: dict[str, Any]) -> None:
        deadline = float("inf")

        def checkpoint() -> None:
            nonlocal deadline
            if self.interrupted or self.draining:
                grace = _GRACE_SECONDS if self.interrupted else _DRAIN_GRACE_SECONDS
                deadline = min(deadline, time.monotonic() + grace)
            if time.monotonic() > deadline:
                _log.warning("leaving without the server's answer; it will give the task to another worker")
                raise Stopped

        try:
            attempt.finish(checkpoint, **outcome)
        except Refused as error:
            _log.error("%s", error)
            with contextlib.suppress(Refused):
                attempt.finish(checkpoint, failure=str(error))

    def _check_idle(self) -> None:
        if self.draining or self.interrupted:
            raise Stopped

    def _check_busy(self) -> None:
        if self.interrupted or (self._attempt is not None and self._attempt.revoked):
            raise Stopped

    def _check_waiting(self) -> None:
        self._check_idle()
        self._check_busy()

    def _announce(self) -> None:
        response = self._link.call(self._link.stub.Announce, self._description(), self._check_idle)
        self._heartbeat_seconds = response.heartbeat_seconds

    def _keep_announcing(self, ended: threading.Event) -> None:
        def checkpoint() -> None:
            if ended.is_set():
                raise Stopped

        while not ended.wait(self._heartbeat_seconds):
            with contextlib.suppress(Error, Stopped):  # the next claim meets a lasting refusal too
                self._link.call_once(self._link.stub.Announce, self._description(), checkpoint)

    def _say_goodbye(self) -> None:
        description = self._description()
        description.state = results_pb2.WORKER_STATE_STOPPED
        with contextlib.suppress(Error):
            self._link.call_once(self._link.stub.Announce, description, lambda: None, deadline=2.0)

    def _description(self) -> results_pb2.Worker:
        return results_pb2.Worker(
            id=self._id,
            name=self._name,
            host=self._host,
            hardware=wire.hardware_to_proto(self._device.hardware),
            threads=self._device.threads,
            toolchain=wire.build_to_proto(self._build),
            peak_gflops=self._peaks,
            offers=self._offers.names if self._offers else (),
            cores=sorted(os.sched_getaffinity(0)),
            state=results_pb2.WORKER_STATE_DRAINING if self.draining else results_pb2.WORKER_STATE_LIVE,
        )


def _tuned(answer: Answer) -> dispatch_pb2.TunedKernel:
    _log.info("%s in %.1f us with %s", answer.problem, answer.microseconds, answer.choice)
    return dispatch_pb2.TunedKernel(key=answer.problem.key, toolchain=wire.answer_to_proto(answer).toolchain)


def task_of(assignment: dispatch_pb2.Assignment) -> Task:
    return Task(
        wire.problem_from_proto(assignment.problem),
        wire.target_from_proto(assignment.target),
        assignment.seconds,
        wire.choice_from_proto(assignment.incumbent) if assignment.HasField("incumbent") else None,
        [wire.choice_from_proto(choice) for choice in assignment.similar],
        [wire.trial_from_proto(trial) for trial in assignment.own_trials],
        [wire.trial_from_proto(trial) for trial in assignment.other_trials],
        tuple(assignment.solvers),
    )
