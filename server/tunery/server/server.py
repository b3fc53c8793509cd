"""Puts a server together, and takes it apart again in the opposite order."""

import contextlib
import functools
import re
import tempfile
from collections.abc import Callable
from typing import Self

from tunery.primitives.errors import Error
from tunery.primitives.wire import fields
from tunery.server import listening, upkeep
from tunery.server.calls import Guard, Observer, ShuttingDown
from tunery.server.context import Context, log
from tunery.server.dispatch import Dispatch
from tunery.server.endpoint import Endpoint
from tunery.server.lookups import Lookups
from tunery.server.presence import Presence
from tunery.server.settings import MAX_SECONDS, Settings
from tunery.server.tokens import Authenticator
from tunery.server.tuning import Tuning
from tunery.server.user_kernels import UserKernels
from tunery.server.watching import Watchers
from tunery.store import leases
from tunery.store import tokens as stored_tokens
from tunery.store.database import Database
from tunery.store.errors import StoreFull, StoreUnavailable

_GRACE_SECONDS = 5.0


class Server:
    """Listens on `address` from the moment that it is made until `stop`. Raises an Error if it cannot."""

    def __init__(self, settings: Settings) -> None:
        fields.number("the seconds for a miss", settings.miss_seconds, 0, MAX_SECONDS)
        fields.number("the seconds of a lease", settings.lease_seconds, 0.1, MAX_SECONDS)
        fields.number("the limit on queued tasks", settings.max_queued_tasks, 1)
        self._settings = settings
        listening.check_certificate(settings)
        self._endpoints: list[Endpoint] = []
        self._cleanup = contextlib.ExitStack()
        database = self._cleanup.enter_context(Database(settings.db))
        try:
            self._context = Context(settings, database, self._become_private(database) if settings.private else None)
        except BaseException:
            self._cleanup.close()
            raise
        self._watchers = Watchers(self._context)
        try:
            self._start()
        except BaseException:
            self.stop()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @functools.cached_property
    def local_address(self) -> str:
        """A socket that only this user can reach, and that needs neither TLS nor a token."""
        # A socket's path must be short, and plain enough to stand in a URL.
        parent = None if re.fullmatch(r"[\w./-]{1,70}", tempfile.gettempdir(), re.ASCII) else "/tmp"
        directory = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tunery-", dir=parent))
        self._endpoints.append(Endpoint(f"unix:{directory}/grpc", *self._handlers, self._guard(None)))
        return self._endpoints[-1].address

    def authenticator(self, listen: str) -> Authenticator:
        """For anything that serves this server's data on `listen`. Raises if it may not listen there."""
        database = self._context.database
        has_tokens = bool(stored_tokens.by_digest(database))
        return Authenticator(database, listening.must_have_tokens(listen, self._settings, has_tokens))

    def stop(self, grace: float = _GRACE_SECONDS) -> None:
        """Calls under way get `grace` seconds. Workers keep their tasks, and go on with another server."""
        self._context.stopping.set()
        self._context.announce_change()
        self._watchers.fail_all(ShuttingDown())
        while self._endpoints:
            self._endpoints.pop().stop(grace)
        self._cleanup.close()

    def _become_private(self, database: Database) -> str:
        if database.lock_directory is None or not (self._settings.listen or listening.UNIX).startswith(listening.UNIX):
            raise Error("a private server needs a SQLite file and a unix socket")
        presence = Presence(database.lock_directory)
        self._cleanup.callback(presence.close)
        self._cleanup.callback(_unless_the_store_fails, functools.partial(_retire, database, presence.id))
        return presence.id

    def _start(self) -> None:
        settings, context = self._settings, self._context
        authenticator = self.authenticator(settings.listen) if settings.listen and not settings.private else None
        lookups = Lookups(context)
        self._cleanup.callback(_unless_the_store_fails, lookups.flush)
        dispatch = Dispatch(context)
        self._handlers = Tuning(context, lookups, self._watchers), dispatch, UserKernels(context, dispatch)
        self._observe = self._serve_metrics(settings.metrics, lookups) if settings.metrics else None
        chores = upkeep.Upkeep(context, lookups, self._watchers)
        _unless_the_store_fails(chores.retire_dead_servers)
        if settings.broker:
            self._publish(settings.broker)
        if settings.listen:
            credentials = listening.key_and_certificate(settings)
            self._endpoints.append(Endpoint(settings.listen, *self._handlers, self._guard(authenticator), credentials))
        self.address = self._endpoints[0].address if settings.listen else self.local_address
        if settings.dashboard:
            self._serve_dashboard(settings.dashboard)
        self._cleanup.callback(self._watchers.start().join)
        pause = functools.partial(context.stopping.wait, upkeep.PERIOD_SECONDS)
        self._cleanup.callback(context.repeat("upkeep", functools.partial(self._keep_up, chores), pause).join)
        log.info("listening on %s", self.address, extra={"address": self.address, "database": context.database.name})

    def _guard(self, authenticator: Authenticator | None) -> Guard:
        return Guard(self._context.database, authenticator, self._observe, self._watchers.fail_all)

    def _keep_up(self, chores: upkeep.Upkeep) -> None:
        healthy = True
        try:
            chores.step()
        except StoreUnavailable:
            healthy = False
            raise
        finally:
            for endpoint in list(self._endpoints):
                endpoint.set_healthy(healthy)

    def _serve_metrics(self, listen: str, lookups: Lookups) -> Observer:
        from tunery.server.metrics import Metrics  # most servers are private ones, which must start quickly

        metrics = Metrics(self._context, lookups, listen, self.authenticator(listen))
        self._cleanup.callback(metrics.stop)
        self.metrics_address = metrics.address
        return metrics.observe

    def _serve_dashboard(self, listen: str) -> None:
        from tunery.server.dashboard import Dashboard

        dashboard = Dashboard(listen, self.local_address, self.authenticator(listen), self._settings, self.address)
        self._cleanup.callback(dashboard.stop)
        self.dashboard_url = dashboard.url

    def _publish(self, broker: str) -> None:
        try:
            from tunery.server.publisher import Publisher
        except ImportError:
            raise Error("a broker needs the fleet extra: pip install 'tunery[fleet]'") from None
        self._cleanup.callback(Publisher(self._context, broker).stop)


def _retire(database: Database, private_id: str) -> None:
    if private_id in leases.private_servers(database):
        leases.retire_servers(database, [private_id])


def _unless_the_store_fails(action: Callable[[], None]) -> None:
    """For what another server will make up for, or what may be lost."""
    with contextlib.suppress(StoreUnavailable, StoreFull):
        action()
