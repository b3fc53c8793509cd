"""Gets the one winner for a call: from where it is stored, through a claim, or by measuring alone."""

import contextlib
import functools
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from tunery.autotuning.call import Call
from tunery.autotuning.claims import SERVICE_FAULTS, Claimant, process_name
from tunery.autotuning.session import is_in_trial
from tunery.client.client import Client
from tunery.client.disk_cache import DiskCache, Offers
from tunery.client.home import home
from tunery.primitives import wire
from tunery.primitives.results import Answer
from tunery.primitives.target import Target
from tunery.proto import tuning_pb2
from tunery.workers.devices.registry import open_device
from tunery.workers.lock import device_lock
from tunery.workers.task import Task

_RETRY_SECONDS = 60.0  # how long a server that failed a claim is left alone

_stand_in: Callable[[Call], Answer] | None = None


def lookup(call: Call) -> Answer:
    """It never measures or waits."""
    return _answers_for(call).lookup(call)


def settle(call: Call) -> Answer:
    """What to run. A kernel that is first called inside another's trial cannot be tuned, and gets its `default`."""
    if is_in_trial():
        device = open_device(call.device)
        return _unmeasured(call, Target(device.hardware, device.threads))
    return _stand_in(call) if _stand_in else _answers_for(call).settle(call)


def settle_through(stand_in: Callable[[Call], Answer]) -> None:
    """For the process in which a worker calls an offered kernel."""
    global _stand_in
    _stand_in = stand_in


@functools.cache
def shared_client(device: str) -> Client:
    return Client(device=device)


class _Answers:
    """Of one client, on one device and with one compiler."""

    def __init__(self, client: Client, device: str, compiler: tuple[str, str]) -> None:
        self._client, self._claimant = client, Claimant(device, compiler, client._threads)
        self._target, self._build = self._claimant.target, self._claimant.build
        self._source = client._source(self._target, self._build, tune_misses=False)
        self._tuned_here = DiskCache(home() / "cache", f"no server, {self._build.name}", self._target.name)
        self._retry_at = 0.0

    def lookup(self, call: Call) -> Answer:
        offers = {}
        with contextlib.suppress(*SERVICE_FAULTS):  # the claim that follows a miss names the cause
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
                server = self._client._connection.endpoint()
                if agreed := self._claimant.agree(call, server, functools.partial(self._keep, call)):
                    self.lookup(call)  # so that the disk cache has it
                    return agreed
                call.warn("the server's winner is not among its configs; tuning it here")
            except SERVICE_FAULTS as error:
                self._retry_at = time.monotonic() + _RETRY_SECONDS
                call.warn(f"{error}; going on without the server")
        return found if found.match == "exact" else self._tune_alone(call)

    def _best(self, call: Call, offers: Offers) -> Answer:
        answers = [answer for each in offers.candidates if (answer := self._claimant.accept(call, each))]
        return min(answers, key=lambda answer: answer.match != "exact", default=_unmeasured(call, self._target))

    def _tune_alone(self, call: Call) -> Answer:
        """The lock and the cache still make the processes that share a device agree."""
        if kept := self._kept(call):
            return kept
        with device_lock(self._claimant.device.lock_names, lambda: None):
            if kept := self._kept(call):
                return kept
            task = Task(call.problem, self._target, call.options.seconds)
            answer, doubts = self._claimant.measure(call, task, lambda trial: None, lambda: None)
            answer = self._keep(call, answer)
        call.warn(*doubts)
        return answer

    def _keep(self, call: Call, answer: Answer) -> Answer:
        answer = replace(answer, toolchain=self._build.toolchain, seconds=call.options.seconds)
        answer = replace(answer, worker=process_name(), measured_at=datetime.now(UTC))
        candidate = tuning_pb2.Candidate(match=tuning_pb2.MATCH_EXACT, winner=wire.answer_to_proto(answer))
        self._tuned_here.store({call.problem.key: Offers(candidates=[candidate])})
        return answer

    def _kept(self, call: Call) -> Answer | None:
        answer = self._best(call, self._tuned_here.load([call.problem.key]).get(call.problem.key, Offers()))
        return answer if answer.match == "exact" and (answer.seconds or 0) >= call.options.seconds else None


_answers = functools.cache(_Answers)


def _answers_for(call: Call) -> _Answers:
    client = call.options.client or shared_client(call.device.partition(":")[0])
    return _answers(client, call.device, call.compiler)


def _unmeasured(call: Call, target: Target) -> Answer:
    choice = call.space.choice(call.space.default(call.problem, target))
    return Answer(call.problem, target, "default", choice.solver, choice.revision, choice.config)
