"""The streams of `WatchJob`. They sleep until woken, and one thread looks for news on behalf of them all."""

import contextlib
import copy
import threading
import time
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from tunery.primitives.errors import Error
from tunery.proto.tuning_pb2 import JobUpdate
from tunery.server.calls import Call, ShuttingDown
from tunery.server.context import Context
from tunery.server.feed import Feed
from tunery.store.activity import Activity, Mark, activity, try_writing
from tunery.store.errors import StoreFull, StoreUnavailable

_POLL_SECONDS = 0.5  # for what other servers do
_LONGEST_POLL_SECONDS = 3.0
_TRIAL_WRITE_SECONDS = 5.0
# Shares of a core: what watching usually may cost, and what it may cost at most when many jobs change all the time.
_USUAL_SHARE, _LARGEST_SHARE = 0.01, 0.2
_READERS = 2  # which leaves the database's other connections to lookups


@dataclass(eq=False)
class _Stream:
    call: Call
    woken: threading.Event = field(default_factory=threading.Event)
    failure: Error | None = None

    def fail(self, error: Error) -> None:
        self.failure = copy.copy(error)  # each thread gives it a traceback of its own
        self.woken.set()

    def check(self) -> None:
        if self.failure:
            raise self.failure


@dataclass
class _Watched:
    feed: Feed
    streams: set[_Stream] = field(default_factory=set)
    mark: Mark | None = None
    is_stale: bool = True


class Watchers:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._lock = threading.Lock()
        self._watched: dict[int, _Watched] = {}
        self._turns = threading.Semaphore(_READERS)
        self._fleet: frozenset[tuple[str, int]] = frozenset()
        self._seen = 0
        self._next_write = 0.0
        self._look_cost = self._refresh_cost = 0.0  # CPU seconds

    def start(self) -> threading.Thread:
        return self._context.repeat("watching jobs", self._step, self._pause)

    def watch(self, job_id: int, call: Call) -> Iterator[JobUpdate]:
        stream, version = _Stream(call), 0
        with self._subscription(job_id, stream) as watched:
            call.context.add_callback(stream.woken.set)
            while call.context.is_active():
                if self._context.stopping.is_set():
                    raise ShuttingDown
                with watched.feed.lock:
                    stream.check()
                    self._refresh(watched, is_first=not version)
                    news = watched.feed.since(version)
                call.check()
                if news.version > version:
                    yield from news.updates()
                if news.job.HasField("ended_at"):
                    return
                version = news.version
                stream.woken.wait()
                stream.woken.clear()

    def fail_all(self, error: Error) -> None:
        """For what keeps jobs from going on. Those who wait for them are the ones who need to know."""
        for stream in self._streams():
            stream.fail(error)

    @contextlib.contextmanager
    def _subscription(self, job_id: int, stream: _Stream) -> Iterator[_Watched]:
        with self._lock:
            if job_id not in self._watched:
                self._watched[job_id] = _Watched(Feed(self._context.database, job_id, self._turns))
            watched = self._watched[job_id]
            watched.streams.add(stream)
            watched.is_stale = True  # a first update is never older than its call
        try:
            yield watched
        finally:
            with self._lock:
                watched.streams.remove(stream)
                if not watched.streams:
                    del self._watched[job_id]

    def _refresh(self, watched: _Watched, is_first: bool) -> None:
        """The first stream to wake reads for the others."""
        if not watched.is_stale:
            return
        watched.is_stale, started = False, time.thread_time()
        try:
            watched.feed.refresh()
        except BaseException:
            watched.is_stale = True
            raise
        if not is_first:
            with self._lock:
                self._refresh_cost += time.thread_time() - started

    def _streams(self) -> list[_Stream]:
        with self._lock:
            return [stream for watched in self._watched.values() for stream in watched.streams]

    def _step(self) -> None:
        self._seen, started = self._context.progress.count, time.thread_time()
        with self._lock:
            watched = dict(self._watched)
        try:
            if watched:
                self._check_tokens()
                self._wake_changed(watched, activity(self._context.database, watched))
                self._check_disk(watched)
        except (StoreUnavailable, StoreFull) as error:
            self.fail_all(error)
        self._look_cost = time.thread_time() - started

    def _check_tokens(self) -> None:
        """Once for each token, so that revoking it ends its idle streams too."""
        refusals: dict[Hashable, Error | None] = {}
        for stream in self._streams():
            credentials = stream.call.credentials
            if credentials not in refusals:
                refusals[credentials] = _refusal(stream.call)
            if refusal := refusals[credentials]:
                stream.fail(refusal)

    def _wake_changed(self, watched: dict[int, _Watched], found: Activity) -> None:
        fleet_changed, self._fleet = found.fleet != self._fleet, found.fleet
        untouched = Mark()
        for job_id, each in watched.items():
            mark = found.marks.get(job_id, untouched)
            # A task may have run when the feed was read, but at neither of the looks before and after.
            if fleet_changed or mark != each.mark or each.feed.job.running != len(mark.running):
                with self._lock:
                    each.mark, each.is_stale = mark, True
                    for stream in each.streams:
                        stream.woken.set()

    def _check_disk(self, watched: dict[int, _Watched]) -> None:
        """Workers also look lost when another server cannot store their heartbeats, and then they are not to blame."""
        if time.monotonic() >= self._next_write:
            self._next_write = time.monotonic() + _TRIAL_WRITE_SECONDS
            if unserved := next((job_id for job_id, each in watched.items() if each.feed.job.unserved), None):
                try_writing(self._context.database, unserved)

    def _pause(self) -> None:
        """The more a round costs, the rarer the rounds. News from this server cuts the wait short."""
        with self._lock:
            cost, self._refresh_cost = self._look_cost + self._refresh_cost, 0.0
        least = max(min(cost / _USUAL_SHARE, _POLL_SECONDS), cost / _LARGEST_SHARE)
        most = min(max(self._look_cost / _USUAL_SHARE, _POLL_SECONDS), _LONGEST_POLL_SECONDS)
        if not self._context.stopping.wait(least):
            self._context.progress.wait(self._seen, most - least)


def _refusal(call: Call) -> Error | None:
    try:
        call.check()
    except Error as error:
        return error
    return None
