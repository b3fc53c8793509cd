"""Where a server may listen, and with which certificate."""

import ipaddress
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path

from tunery.primitives.errors import Error
from tunery.server.settings import Settings

UNIX = "unix:"


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, _, port = text.strip().rpartition(":")
        if not host or not (port.isascii() and port.isdigit() and int(port[:6]) < 1 << 16):
            raise Error(f"{text!r} is not an address to listen on; write HOST:PORT, such as 127.0.0.1:7450")
        return cls(host.strip("[]"), int(port))

    def is_loopback(self) -> bool:
        try:
            found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            raise Error(f"cannot listen on {self}: the host name is not known") from None
        return all(ipaddress.ip_address(entry[4][0]).is_loopback for entry in found)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def must_have_tokens(listen: str, settings: Settings, has_tokens: bool) -> bool:
    """Raises unless `listen` is local, or has both TLS and tokens, or the settings say `insecure`."""
    if listen.startswith(UNIX) or Address.parse(listen).is_loopback() or settings.insecure:
        return False
    needs = (("TLS (--tls-cert, --tls-key)", settings.tls_cert), ("a token (tunery token create)", has_tokens))
    if lacking := [need for need, met in needs if not met]:
        raise Error(f"listening on {listen}, beyond loopback, needs {' and '.join(lacking)}; --insecure overrides this")
    return True


def check_certificate(settings: Settings) -> None:
    """gRPC would say only that it could not bind."""
    if not settings.tls_cert and not settings.tls_key:
        return
    if not settings.tls_cert or not settings.tls_key:
        raise Error("TLS needs both a certificate and its key")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password=b"")
    except OSError as error:
        reason = "they must be PEM files that match, with no passphrase" if isinstance(error, ssl.SSLError) else error
        raise Error(
            f"cannot use the certificate {settings.tls_cert} and the key {settings.tls_key}: {reason}"
        ) from None


def key_and_certificate(settings: Settings) -> tuple[bytes, bytes] | None:
    if not settings.tls_cert or not settings.tls_key:
        return None
    return Path(settings.tls_key).read_bytes(), Path(settings.tls_cert).read_bytes()
