"""Runs the pages' HTTP server on a thread, under the same TLS and tokens as the gRPC services."""

import socket
import threading

import uvicorn

from tunery.primitives.errors import Error
from tunery.proto.tuning_pb2_grpc import TuningStub
from tunery.server.dashboard.access import Gate
from tunery.server.dashboard.app import create_app
from tunery.server.dashboard.commands import Store
from tunery.server.listening import Address
from tunery.server.settings import Settings
from tunery.server.tokens import Authenticator
from tunery.transport.channel import Endpoint

_MAX_CONNECTIONS = 512
_GRACE_SECONDS = 2


class Dashboard:
    """Listens on `url` from the moment that it is made.

    `service` is the server's local gRPC address, and `public` the one for users.
    """

    def __init__(
        self, listen: str, service: str, authenticator: Authenticator, settings: Settings, public: str
    ) -> None:
        address = Address.parse(listen)
        self._channel = Endpoint(service).open()
        config = uvicorn.Config(
            Gate(create_app(TuningStub(self._channel), Store.of(settings, public)), authenticator, address),
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            limit_concurrency=_MAX_CONNECTIONS,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        try:
            listener = socket.create_server((address.host, address.port), family=family)
        except OSError as error:
            self._channel.close()
            raise Error(f"cannot serve the dashboard on {address}: {str(error.strerror).partition(' (')[0]}") from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"{'https' if config.is_ssl else 'http'}://{Address(address.host, listener.getsockname()[1])}"
        self._http = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._http.run, args=([listener],), name="tunery dashboard", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._http.should_exit = True
        self._thread.join()
        self._channel.close()
