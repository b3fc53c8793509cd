"""Serves a web application on a thread, with the server's certificate."""

import socket
import threading

import uvicorn
from starlette.types import ASGIApp

from tunery.primitives.errors import Error
from tunery.server.listening import Address
from tunery.server.settings import Settings

_MAX_CONNECTIONS = 512
_GRACE_SECONDS = 2


class WebServer:
    """Listens on `address` from the moment that it is made. `what` names the application in an error."""

    def __init__(self, what: str, application: ASGIApp, address: Address, settings: Settings) -> None:
        config = uvicorn.Config(
            application,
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
            raise Error(f"cannot serve {what} on {address}: {str(error.strerror).partition(' (')[0]}") from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.address = Address(address.host, listener.getsockname()[1])
        self.url = f"{'https' if config.is_ssl else 'http'}://{self.address}"
        self._http = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._http.run, args=([listener],), name="tunery web", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._http.should_exit = True
        self._thread.join()
