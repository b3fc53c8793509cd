"""Prometheus metrics, under the same TLS and tokens as the gRPC services."""

import collections
import contextlib
from collections.abc import Iterator
from http import HTTPStatus

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from tunery.primitives.errors import Error
from tunery.server.context import Context
from tunery.server.listening import Address
from tunery.server.lookups import Lookups
from tunery.server.tokens import READ, Authenticator, Forbidden, Unauthenticated
from tunery.server.web import WebServer
from tunery.store import overview, workers
from tunery.store.errors import StoreUnavailable

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 60)
_TEXT_FORMAT = "text/plain; version=0.0.4"
_STATUSES = {Unauthenticated: HTTPStatus.UNAUTHORIZED, Forbidden: HTTPStatus.FORBIDDEN}


class Metrics:
    def __init__(self, context: Context, lookups: Lookups, listen: str, authenticator: Authenticator) -> None:
        self._context = context
        self._lookups = lookups
        self._authenticator = authenticator
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self._calls = prometheus.Counter("tunery_calls", "Calls that ended", ("method", "code"), registry=registry)
        self._seconds = prometheus.Histogram(
            "tunery_call_seconds", "How long calls took", ("method",), buckets=_BUCKETS, registry=registry
        )
        registry.register(self)
        application = Starlette(routes=[Route("/{any:path}", self._scrape)])
        self._web = WebServer("metrics", application, Address.parse(listen), context.settings)
        self.address = str(self._web.address)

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
        self._web.stop()

    def _scrape(self, request: Request) -> Response:
        try:
            self._authenticator.check(request.headers.get("Authorization"), READ)
            return PlainTextResponse(prometheus.generate_latest(self._registry), media_type=_TEXT_FORMAT)
        except Error as error:
            return PlainTextResponse(f"{error}\n", _STATUSES.get(type(error), HTTPStatus.SERVICE_UNAVAILABLE))
