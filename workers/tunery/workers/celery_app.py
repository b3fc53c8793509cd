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
    import celery.worker.state

    from tunery.transport import queues
except ImportError:
    raise Error("a broker needs Celery: install tunery[fleet]") from None

_IDLE_CLAIM_SECONDS = 30.0  # so that work goes on, slowly, without the broker
_ACK_SECONDS = 0.25
_STOP_SECONDS = 3.0


class Deliveries:
    """A message is acknowledged after the claim that it caused, so the broker passes on those of a dead worker."""

    wait_seconds = 0.0

    def __init__(self) -> None:
        self._waiting: queue.SimpleQueue[threading.Event] = queue.SimpleQueue()
        self._current: threading.Event | None = None
        self.closed = False

    def deliver(self) -> bool:
        """Runs on Celery's thread. False if the worker left before it came to this message."""
        handled = threading.Event()
        self._waiting.put(handled)
        while not handled.wait(2 * TICK) and not self.closed:
            pass
        return handled.is_set()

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
        pool_cls="threads", concurrency=1, without_gossip=True, without_mingle=True, without_heartbeat=True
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
