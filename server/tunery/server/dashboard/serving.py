"""Serves the pages, under the same TLS and tokens as the gRPC services."""

from tunery.primitives.errors import Error
from tunery.proto.tuning_pb2_grpc import TuningStub
from tunery.server.dashboard.access import Gate
from tunery.server.dashboard.app import create_app
from tunery.server.dashboard.commands import Store
from tunery.server.listening import Address
from tunery.server.settings import Settings
from tunery.server.tokens import Authenticator
from tunery.server.web import WebServer
from tunery.transport.channel import Endpoint


class Dashboard:
    """Listens on `url` from the moment that it is made.

    `service` is the server's local gRPC address, and `public` the one for users.
    """

    def __init__(
        self, listen: str, service: str, authenticator: Authenticator, settings: Settings, public: str
    ) -> None:
        address = Address.parse(listen)
        self._channel = Endpoint(service).open()
        pages = create_app(TuningStub(self._channel), Store.of(settings, public))
        try:
            self._web = WebServer("the dashboard", Gate(pages, authenticator, address), address, settings)
        except Error:
            self._channel.close()
            raise
        self.url = self._web.url

    def stop(self) -> None:
        self._web.stop()
        self._channel.close()
