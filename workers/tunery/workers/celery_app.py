"""The fleet's engine: Celery consumes the queue of this worker's class, and each message wakes the worker loop.

Celery runs on a thread of its own with a pool of one thread. Its forking pool would break gRPC and OpenMP, and its
solo pool would miss the broker's heartbeats during a task.
"""

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Iterator

from tunery.primitives.errors import Error
from tunery.workers.devices.device import Device
from tunery.workers.link import TICK

try:
    import amqp.spec
    import celery.worker.consumer
    import celery.worker.state

    from tunery.transport import queues
except ImportError:
    raise Error("a broker needs Celery: install tunery[fleet]") from None

_IDLE_CLAIM_SECONDS = 30.0  # so that work goes on, slowly, without the broker
_HOLD_SECONDS = 5.0  # far below any consumer_timeout that RabbitMQ supports
_ACK_SECONDS = 0.25
_STOP_SECONDS = 3.0


class Deliveries:
    """A message is acknowledged after the claim that it caused, so the broker passes on those of a dead worker.

    RabbitMQ closes the channel of a consumer that holds one past its `consumer_timeout`. So a busy worker lets each go
    after a few seconds. That loses nothing: it claims again after its task, and the servers keep the queue filled.
    """

    wait_seconds = 0.0

    def __init__(self) -> None:
        self._waiting: queue.SimpleQueue[threading.Event] = queue.SimpleQueue()
        self._current: threading.Event | None = None
        self.closed = False

    def deliver(self) -> bool:
        """Runs on Celery's thread. False if the worker left before it came to this message."""
        handled = threading.Event()
        self._waiting.put(handled)
        deadline = time.monotonic() + _HOLD_SECONDS
        while not handled.wait(2 * TICK):
            if self.closed:
                return False
            if time.monotonic() > deadline:
                with contextlib.suppress(queue.Empty):
                    self._waiting.get_nowait()  # this message, unless the worker has taken it
                break
        return True

    def claimed(self, found: bool, checkpoint: Callable[[], None]) -> None:
        """After a task the worker claims again at once, since a message takes longer to come than a claim."""
        if self._current is not None:
            self._current.set()
        self._current = None
        deadline = time.monotonic() + (0 if found else _IDLE_CLAIM_SECONDS)
        while self._current is None:
            checkpoint()
            if self.closed:
                raise Error("Celery gave up on the broker, for the reason that is logged above")
            try:
                self._current = self._waiting.get(not found, 2 * TICK)
            except queue.Empty:
                if time.monotonic() >= deadline:
                    return


class _Consumer(celery.worker.consumer.Consumer):  # type: ignore[misc]
    class Blueprint(celery.worker.consumer.Consumer.Blueprint):  # type: ignore[misc]
        # Beside a quorum queue, Celery would declare 28 more for delayed messages. We send none.
        default_steps = tuple(
            step for step in celery.worker.consumer.Consumer.Blueprint.default_steps if "DelayedDelivery" not in step
        )

    def start(self) -> None:
        # How RabbitMQ answers an acknowledgement that is too late. Celery would stop for good.
        self.connection_errors = (*self.conninfo.connection_errors, amqp.PreconditionFailed)
        super().start()

    def on_connection_error_after_connected(self, error: Exception) -> None:
        if getattr(error, "method_sig", None) == amqp.spec.Queue.Declare:  # a queue with other settings stays so
            raise error
        super().on_connection_error_after_connected(error)


@contextlib.contextmanager
def celery_engine(broker: str, device: Device) -> Iterator[Deliveries]:
    try:
        tls = queues.tls_options(broker)
    except ValueError as error:
        raise Error(str(error)) from None
    deliveries, own_queue = Deliveries(), queues.queue_for(device.hardware.name, device.threads)
    app = celery.Celery("tunery", broker=broker, set_as_current=False)
    app.set_default()  # the pool's thread looks its task up in the default app
    app.conf.update(queues.CELERY_SETTINGS, task_queues=[own_queue], task_default_queue=own_queue.name)
    app.conf.broker_use_ssl = tls

    def on_message(*_: object, **__: object) -> None:
        if not deliveries.deliver():
            raise celery.exceptions.Reject(requeue=True)

    app.task(on_message, name=queues.TASK_NAME, shared=False, typing=False)
    consumer = app.WorkController(
        consumer_cls=_Consumer,
        pool_cls="threads",
        concurrency=1,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    # The pool's thread cannot wake Celery's event loop, which would hold an acknowledgement back for seconds.
    consumer.timer.call_repeatedly(_ACK_SECONDS, lambda: None)

    def consume() -> None:
        try:
            consumer.start()
        finally:
            deliveries.closed = True

    thread = threading.Thread(target=consume, name="celery", daemon=True)
    celery.worker.state.should_stop = None
    thread.start()
    try:
        yield deliveries
    finally:
        celery.worker.state.should_stop = 0  # what Celery's own signal handler does: the exit status to stop with
        deliveries.closed = True
        thread.join(_STOP_SECONDS)
