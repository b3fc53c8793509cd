"""How clients and workers reach a server: what an address means, and when a connection is encrypted."""

import ipaddress
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import grpc

from tunery.primitives.errors import Error

MAX_MESSAGE_BYTES = 16 << 20
PING_SECONDS = 10  # every release's server allows a ping each 5 s, and drops a peer that sends more
STORE_FAULT = ("tunery-fault", "store")  # in the trailing metadata of a call that failed for the database's sake

_ADDRESS = re.compile(r"(?:(grpcs?)://)?(\[[0-9a-f:.]+\]|[\w.-]+):(\d{1,5})/?", re.IGNORECASE | re.ASCII)
_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.min_reconnect_backoff_ms", 8000),  # despite its name, how long an attempt to connect may take
    ("grpc.use_local_subchannel_pool", 1),  # a forked process must not share its parent's connections
)


class Endpoint:
    """A server's address with what is needed to be let in.

    `grpcs://HOST:PORT` is TLS and `grpc://HOST:PORT` is plain text. A bare `HOST:PORT` is TLS where there is a CA
    file, or a token that would otherwise leave this machine readable. `unix:PATH` is a local socket.
    """

    def __init__(self, address: str, token: str | None = None, ca_file: str | os.PathLike[str] | None = None) -> None:
        self.address = self._target = address.strip()
        self.metadata = _authorization(token.strip()) if token else ()
        self._is_local, self.uses_tls = True, False
        if not self.address.startswith("unix:"):
            match = _ADDRESS.fullmatch(self.address)
            if not match or not 0 < int(match[3]) < 65536:
                shown = "" if "@" in address else f", not {address!r}"  # it may hold a password
                raise Error(f"a server's address is HOST:PORT, grpcs://HOST:PORT or unix:PATH{shown}")
            scheme, host, port = match.groups()
            self._target, self._is_local = f"{host}:{port}", _is_loopback(host)
            self.uses_tls = scheme.lower() == "grpcs" if scheme else bool(ca_file or (token and not self._is_local))
        self._authorities = _read_authorities(Path(ca_file)) if ca_file and self.uses_tls else None

    def open(self) -> grpc.Channel:
        """Connects on the first call. Every call must pass `metadata`."""
        options = [*_OPTIONS, ("grpc.enable_http_proxy", int(not self._is_local))]
        if not self.address.startswith("unix:"):  # a local socket cannot fall silent, but a debugger can stop its peer
            options += keepalive(PING_SECONDS)
        if self.uses_tls:
            return grpc.secure_channel(self._target, grpc.ssl_channel_credentials(self._authorities), options)
        return grpc.insecure_channel(self._target, options)


def keepalive(seconds: float) -> list[tuple[str, int]]:
    """Options that ping this often, and close a connection that leaves a ping unanswered for as long."""
    times = ("grpc.keepalive_time_ms", "grpc.keepalive_timeout_ms", "grpc.http2.ping_timeout_ms")
    return [
        *((name, int(seconds * 1000)) for name in times),
        ("grpc.keepalive_permit_without_calls", 1),  # lookups are too short for a ping to fall into one
        ("grpc.http2.max_pings_without_data", 0),  # no limit; by default a quiet stream's pings stop after two
    ]


def is_store_fault(error: grpc.RpcError) -> bool:
    return STORE_FAULT in cast(Sequence[tuple[str, str]], error.trailing_metadata() or ())


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _authorization(token: str) -> tuple[tuple[str, str], ...]:
    if not re.fullmatch(r"[!-~]{1,1000}", token):
        raise Error("the token is not one that `tunery token create` printed")
    return (("authorization", f"Bearer {token}"),)


def _read_authorities(path: Path) -> bytes:
    try:
        certificates = path.read_bytes()
    except OSError as error:
        raise Error(f"cannot read the CA file {path}: {error.strerror}") from None
    if b"BEGIN CERTIFICATE" not in certificates:
        raise Error(f"the CA file {path} holds no PEM certificate")
    return certificates
