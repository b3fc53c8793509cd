"""Keeps the broker's queues in step with the database, for workers that wait on RabbitMQ.

Nothing records what was published. A queue is topped up whenever it holds fewer messages than there are tasks for its
workers, up to a few per worker. So a lost message, a wiped broker and a lease that ended all heal the same way, and a
long backlog stays in the database, where it can be reordered and cancelled.
"""

import contextlib
from urllib.parse import urlsplit

import celery
import kombu

from tunery.primitives.errors import Error
from tunery.server.context import Context
from tunery.store import overview
from tunery.transport import queues

_MESSAGES_PER_WORKER = 4
_POLL_SECONDS = 1.0
_LEAST_PAUSE_SECONDS = 0.05
_PATIENCE_SECONDS = 10
_TIMEOUTS = {"read_timeout": _PATIENCE_SECONDS, "write_timeout": _PATIENCE_SECONDS}


class Publisher:
    """The broker may be away when this starts, and at any time after."""

    def __init__(self, context: Context, broker: str) -> None:
        self._context = context
        try:
            self._tls = queues.tls_options(broker)
        except ValueError as error:
            raise Error(str(error)) from None
        self._broker = broker
        self._app = celery.Celery("tunery", set_as_current=False)
        self._app.conf.update(queues.CELERY_SETTINGS)
        self._connection: kombu.Connection | None = None
        self._seen = 0
        self._thread = context.repeat("publishing", self._step, self._pause)

    def stop(self) -> None:
        """Called once the server is stopping. A broker that hangs does not hold that up."""
        self._thread.join(_POLL_SECONDS)
        if not self._thread.is_alive():
            self._disconnect()

    def _pause(self) -> None:
        if not self._context.stopping.wait(_LEAST_PAUSE_SECONDS if self._connection else _POLL_SECONDS):
            self._context.work.wait(self._seen, _POLL_SECONDS)

    def _step(self) -> None:
        self._seen = self._context.work.count
        backlogs = overview.backlogs(self._context.database, _MESSAGES_PER_WORKER)
        try:
            connection = self._connection or self._connect()
            for backlog in backlogs:
                if backlog.task_ids:
                    self._top_up(connection, backlog)
        except Exception as error:  # the AMQP libraries' failures have no common base
            self._disconnect()
            where = urlsplit(self._broker).netloc.rpartition("@")[2]
            raise Error(f"cannot use the broker at {where}: {error or type(error).__name__}") from None

    def _connect(self) -> kombu.Connection:
        options = queues.CELERY_SETTINGS["broker_transport_options"] | _TIMEOUTS
        self._connection = kombu.Connection(
            self._broker, ssl=self._tls, connect_timeout=_PATIENCE_SECONDS, transport_options=options
        )
        self._connection.ensure_connection(max_retries=0)
        queues.DEAD_LETTERS(self._connection.default_channel).declare()
        return self._connection

    def _top_up(self, connection: kombu.Connection, backlog: overview.Backlog) -> None:
        queue = queues.queue_for(backlog.hardware, backlog.threads)(connection.default_channel)
        waiting = queue.queue_declare().message_count
        if not waiting:
            queue.declare()  # it may be new, and not yet bound
        for task_id in backlog.task_ids[waiting:]:
            self._app.send_task(
                queues.TASK_NAME,
                args=[task_id],
                queue=queue,
                producer=kombu.Producer(connection.default_channel),
                ignore_result=True,
                retry=False,
                confirm_timeout=_PATIENCE_SECONDS,
            )

    def _disconnect(self) -> None:
        if self._connection:
            with contextlib.suppress(OSError):
                self._connection.collect()
        self._connection = None
