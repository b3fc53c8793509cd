"""Prometheus metrics, under the same TLS and tokens as the gRPC services."""

import collections
import contextlib
import http.server
import socket
import ssl
import threading
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from tunery.primitives.errors import Error
from tunery.server.context import Context, log
from tunery.server.listening import Address
from tunery.server.lookups import Lookups
from tunery.server.tokens import READ, Authenticator, Forbidden, Unauthenticated
from tunery.store import overview, workers
from tunery.store.errors import StoreUnavailable

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 60)
_STATUSES = {Unauthenticated: HTTPStatus.UNAUTHORIZED, Forbidden: HTTPStatus.FORBIDDEN}


class Metrics:
    def __init__(
        self, context: Context, lookups: Lookups, listen: str, authenticator: Authenticator, tls: ssl.SSLContext | None
    ) -> None:
        self._context = context
        self._lookups = lookups
        registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self._calls = prometheus.Counter("tunery_calls", "Calls that ended", ("method", "code"), registry=registry)
        self._seconds = prometheus.Histogram(
            "tunery_call_seconds", "How long calls took", ("method",), buckets=_BUCKETS, registry=registry
        )
        registry.register(self)
        self._http = _HttpServer(Address.parse(listen), registry, authenticator, tls)
        self.address = str(Address(Address.parse(listen).host, self._http.server_address[1]))
        threading.Thread(target=self._http.serve_forever, name="tunery metrics", daemon=True).start()

    def observe(self, method: str, code: str, seconds: float) -> None:
        self._calls.labels(method, code).inc()
        self._seconds.labels(method).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        lookups = CounterMetricFamily("tunery_lookups", "Problems looked up, by the best candidate", labels=["match"])
        for match, count in self._lookups.counts.items():
            lookups.add_metric([match], count)
        yield lookups
        of_database: list[Metric] = []
        with contextlib.suppress(StoreUnavailable):
            of_database = self._of_database()
        yield GaugeMetricFamily("tunery_database_up", "Whether the database answers", value=bool(of_database))
        yield from of_database

    def _of_database(self) -> list[Metric]:
        tasks = GaugeMetricFamily("tunery_tasks", "Open tasks of all servers", labels=["target", "state"])
        for labels, count in overview.open_tasks(self._context.database).items():
            tasks.add_metric(labels, count)
        fleet = GaugeMetricFamily("tunery_workers", "Live workers of all servers", labels=["hardware"])
        with self._context.database.read() as connection:
            for hardware, count in collections.Counter(each.hardware for each in workers.live(connection)).items():
                fleet.add_metric([hardware], count)
        return [tasks, fleet]

    def stop(self) -> None:
        self._http.shutdown()
        self._http.server_close()


class _HttpServer(http.server.ThreadingHTTPServer):
    def __init__(
        self,
        address: Address,
        registry: prometheus.CollectorRegistry,
        authenticator: Authenticator,
        tls: ssl.SSLContext | None,
    ) -> None:
        self.registry, self.authenticator = registry, authenticator
        self.address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        try:
            super().__init__((address.host, address.port), _Handler)
        except OSError as error:
            raise Error(f"cannot serve metrics on {address}: {error.strerror}") from None
        if tls:
            # The handshake happens on the request's thread, where a silent peer holds up nobody else.
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("a request for metrics failed", exc_info=True)


class _Handler(http.server.BaseHTTPRequestHandler):
    server: _HttpServer
    timeout = 30

    def do_GET(self) -> None:
        try:
            self.server.authenticator.check(self.headers.get("Authorization"), READ)
            status, body = HTTPStatus.OK, prometheus.generate_latest(self.server.registry)
        except Error as error:
            status, body = _STATUSES.get(type(error), HTTPStatus.SERVICE_UNAVAILABLE), f"{error}\n".encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A line for every scrape would drown the log."""
