"""What a server does by itself, twice a second: it ends leases, clears up after dead servers and stores misses."""

import math
import time

from tunery.server import presence
from tunery.server.context import Context, log
from tunery.server.lookups import Lookups
from tunery.server.watching import Watchers
from tunery.store import jobs, leases, overview, user_kernels
from tunery.store.errors import StoreFull, StoreUnavailable

PERIOD_SECONDS = 0.5

_GAP_SECONDS = 3.0
_HEARTBEATS_OF_GRACE = 2


class Upkeep:
    def __init__(self, context: Context, lookups: Lookups, watchers: Watchers) -> None:
        self._context = context
        self._lookups = lookups
        self._watchers = watchers
        self._last_step = self._steady_since = -math.inf

    def step(self) -> None:
        try:
            self._move_jobs_on()
        except (StoreUnavailable, StoreFull) as error:
            self._watchers.fail_all(error)
            raise
        self._lookups.flush()

    def _move_jobs_on(self) -> None:
        self.retire_dead_servers()
        if overview.has_queued_tasks(self._context.database):
            self._context.work.send()  # another server may have queued it
            user_kernels.cancel_unheld(self._context.database)
        self._expire_leases()
        jobs.settle_overdue(self._context.database)

    def retire_dead_servers(self) -> None:
        database = self._context.database
        if database.lock_directory is None:
            return
        # In this order, since a server is there before anything in the database names it.
        named = leases.private_servers(database)
        if dead := named - presence.living(database.lock_directory):
            leases.retire_servers(database, dead)
            log.info("cancelled the jobs of %d programs that are gone", len(dead))
            self._context.announce_change()

    def _expire_leases(self) -> None:
        """After this server or the database was away, workers first get the time to renew what they could not."""
        now = time.monotonic()
        if now - self._last_step > _GAP_SECONDS:
            self._steady_since = now
        self._last_step = now
        if now - self._steady_since >= _HEARTBEATS_OF_GRACE * self._context.settings.heartbeat_seconds:
            for task_id in leases.expire(self._context.database):
                log.warning("the lease on task %d ended", task_id, extra={"task": task_id})
                self._context.announce_change()
