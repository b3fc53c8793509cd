"""Calls to one server, remote or embedded, with gRPC's failures turned into one-line errors."""

import os
import re
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any

import grpc

from tunery.client.embedded import Embedded
from tunery.client.errors import Refused, Unavailable
from tunery.primitives.errors import Error
from tunery.primitives.wire.fields import one_line
from tunery.proto.tuning_pb2_grpc import TuningStub
from tunery.transport.channel import Endpoint, is_store_fault

_PATIENT_SECONDS = 600.0
_PAGE_SIZE = 1000
_RETRY_PAUSES = (0.3, 1.2)  # together, longer than gRPC's pause between attempts to connect
_NO_ANSWER = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)
_CAUSES = {
    r"keepalive|ping timeout": "the connection fell silent",
    r"connection refused|no such file": "nothing listens there",
    r"resolv|dns": "its name is unknown",
    r"certificate|peer name|hostname": "its certificate is not trusted, or is for another name",
    r"handshake|wrong_version": "the TLS handshake failed; does it use TLS?",
    r"socket closed|reset by peer|end of tcp": "it closed the connection; if it uses TLS, write grpcs://HOST:PORT",
}

_connections: weakref.WeakSet["Connection"] = weakref.WeakSet()
_parents_channels: list[object] = []  # a fork that let go of one would close it, and gRPC can abort on that


class Unreachable(Unavailable):
    """A call found no server, or lost it."""


class StoreAway(Unreachable):
    """A server answered that it cannot use its database."""


class Silence(Unavailable):
    """A call ran out of time."""


class Connection:
    """Thread-safe. A forked process gets its own channel, and its own embedded server."""

    _open: tuple[grpc.Channel, TuningStub, str] | None  # with the address that it is for

    def __init__(self, server: Endpoint | Embedded) -> None:
        self.embedded = server if isinstance(server, Embedded) else None
        self.name = f"the server at {server.address}" if isinstance(server, Endpoint) else "the embedded server"
        self.restarts = 0  # of the embedded server
        self._server = server
        self._closed = False
        self._forget_channel()
        _connections.add(self)

    def call(self, method: str, request: object) -> Any:
        """For a request that is safe to repeat and worth waiting for."""
        for pause in _RETRY_PAUSES:
            try:
                return self.call_once(method, request, _PATIENT_SECONDS)
            except Unreachable:
                time.sleep(pause)
        return self.call_once(method, request, _PATIENT_SECONDS)

    def call_once(self, method: str, request: object, seconds: float) -> Any:
        stub, endpoint = self._connect()
        try:
            return getattr(stub, method)(request, timeout=seconds, metadata=endpoint.metadata)
        except grpc.RpcError as error:
            raise self._explain(error, seconds) from None

    def stream(self, method: str, request: object, seconds: float) -> Iterator[Any]:
        stub, endpoint = self._connect()
        replies = getattr(stub, method)(request, timeout=seconds, metadata=endpoint.metadata)
        try:
            yield from replies
        except grpc.RpcError as error:
            raise self._explain(error, seconds) from None
        finally:
            replies.cancel()

    def pages(self, method: str, request: Any, field: str) -> Iterator[Any]:
        """The entries of every page of a listing."""
        request.page_size = _PAGE_SIZE
        while True:
            page = self.call(method, request)
            yield from getattr(page, field)
            request.page_token = page.next_page_token
            if not page.next_page_token:
                return

    def endpoint(self) -> Endpoint:
        """Starts an embedded server if need be."""
        return self._connect()[1]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._open:
                self._open[0].close()
            if self.embedded:
                self.embedded.stop()

    def _connect(self) -> tuple[TuningStub, Endpoint]:
        with self._lock:
            if self._closed:
                raise Error("the client is closed")
            endpoint = self._server if isinstance(self._server, Endpoint) else Endpoint(self._server.address())
            if self._open and self._open[2] != endpoint.address:
                self._open[0].close()
                self._open = None
                self.restarts += 1
            if not self._open:
                channel = endpoint.open()
                self._open = channel, TuningStub(channel), endpoint.address
            return self._open[1], endpoint

    def _forget_channel(self) -> None:
        self._lock = threading.Lock()
        self._open = None

    def _explain(self, error: grpc.RpcError, seconds: float) -> Error:
        code, details = error.code(), one_line(error.details() or "")
        if code == grpc.StatusCode.DEADLINE_EXCEEDED:
            return Silence(f"{self.name} did not answer within {seconds:.3g} s")
        if code == grpc.StatusCode.UNAVAILABLE and is_store_fault(error):
            return StoreAway(details)
        if code in _NO_ANSWER:
            causes = (cause for pattern, cause in _CAUSES.items() if re.search(pattern, details, re.IGNORECASE))
            return Unreachable(f"cannot reach {self.name}: {next(causes, details)}")
        if code == grpc.StatusCode.UNIMPLEMENTED:
            details = f"{self.name} is not tunery's, or is too old for this request"
        return Refused(details or f"{self.name} answered {code.name}", code.name)


def _after_fork() -> None:
    for connection in _connections:
        _parents_channels.append(connection._open)
        connection._forget_channel()
        if connection.embedded:
            connection.embedded.start_afresh()


os.register_at_fork(after_in_child=_after_fork)
