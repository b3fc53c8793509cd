"""The worker's connection to its servers. Every call of the Dispatch service may be repeated, so it is."""

import logging
import math
import random
import time
from collections.abc import Callable
from typing import Any

import grpc

from tunery.primitives.errors import Error
from tunery.proto import dispatch_pb2_grpc
from tunery.transport.channel import Endpoint, is_store_fault

_log = logging.getLogger("tunery.workers")

TICK = 0.1  # seconds between calls of a checkpoint
_DEADLINE = 20.0
_MAX_PAUSE = 2.0
_Code = grpc.StatusCode
_DENIED = (_Code.UNAUTHENTICATED, _Code.PERMISSION_DENIED, _Code.UNIMPLEMENTED)
_REFUSED = (_Code.INVALID_ARGUMENT, _Code.NOT_FOUND, _Code.FAILED_PRECONDITION, _Code.OUT_OF_RANGE)
# For how many seconds a call that keeps getting this status is repeated. A full disk may be given room.
_PATIENCE = {_Code.RESOURCE_EXHAUSTED: 300.0, _Code.DATA_LOSS: 10.0, _Code.INTERNAL: 30.0, _Code.UNKNOWN: 30.0}
_REMINDER_SECONDS = 60.0


class Denied(Error):
    """The server will not have this worker, or can store nothing of its work."""


class Refused(Error):
    """The server will not take this request, however often it is repeated."""


class Unreachable(Error):
    """The server did not answer, or could not do it just now. After `patience` seconds it is a `lasting` failure."""

    def __init__(self, message: str, patience: float = math.inf, lasting: type[Error] = Refused) -> None:
        super().__init__(message)
        self.patience, self.lasting = patience, lasting


class Link:
    def __init__(
        self, endpoint: Endpoint, stub: Callable[[grpc.Channel], Any] = dispatch_pb2_grpc.DispatchStub
    ) -> None:
        self._address, self.metadata = endpoint.address, endpoint.metadata
        self._channel = endpoint.open()
        self.stub = stub(self._channel)
        self._warned_at: float | None = None  # of the present outage
        self.storing_seconds = 0.0  # how long the server took over the last trials, of whichever task

    def close(self) -> None:
        self._channel.close()

    def call_once(self, method: Any, request: Any, checkpoint: Callable[[], None], deadline: float = _DEADLINE) -> Any:
        """`checkpoint` is called while waiting, and raises to give up."""
        future = method.future(request, timeout=deadline, metadata=self.metadata)
        try:
            while True:
                try:
                    response = future.result(TICK)
                    break
                except grpc.FutureTimeoutError:
                    checkpoint()
        except grpc.RpcError as error:
            raise self._explained(error) from None
        finally:
            future.cancel()
        if self._warned_at is not None:
            self._warned_at = None
            _log.info("connected to %s", self._address)
        return response

    def call(self, method: Any, request: Any, checkpoint: Callable[[], None]) -> Any:
        """Repeats the call for as long as the server or its database is away, and for a while if either fails."""
        pause, deadline = TICK, math.inf
        while True:
            try:
                return self.call_once(method, request, checkpoint)
            except Unreachable as error:
                now = time.monotonic()
                deadline = math.inf if error.patience == math.inf else min(deadline, now + error.patience)
                if now >= deadline:
                    raise error.lasting(f"gave up on {self._address} after {error.patience:.0f} s: {error}") from None
                sleep(random.uniform(pause / 2, pause), checkpoint)  # a fleet must not return in step
                pause = min(2 * pause, _MAX_PAUSE)

    def _explained(self, error: grpc.RpcError) -> Error:
        detail = " ".join((error.details() or error.code().name).split())
        if error.code() in _DENIED:
            return Denied(f"{self._address} does not admit this worker: {detail}")
        if error.code() in _REFUSED:
            return Refused(f"{self._address} refused a request: {detail}")
        if self._warned_at is None or time.monotonic() - self._warned_at > _REMINDER_SECONDS:
            self._warned_at = time.monotonic()
            _log.warning("%s is unavailable, trying again: %s", self._address, detail)
        return Unreachable(detail, _PATIENCE.get(error.code(), math.inf), Denied if is_store_fault(error) else Refused)


def sleep(seconds: float, checkpoint: Callable[[], None]) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        checkpoint()
        time.sleep(min(left, TICK))
