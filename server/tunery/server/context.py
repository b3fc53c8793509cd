"""What the handlers and background threads of one server share."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from tunery.primitives.errors import Error
from tunery.server.settings import Settings
from tunery.store.database import Database

log = logging.getLogger("tunery.server")


class Signal:
    """Wakes threads that wait for news from this process. They also poll, for what other servers do."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self.count = 0

    def send(self) -> None:
        with self._condition:
            self.count += 1
            self._condition.notify_all()

    def wait(self, seen: int, seconds: float) -> None:
        """Returns at once if a signal was sent since `count` was `seen`."""
        with self._condition:
            self._condition.wait_for(lambda: self.count != seen, seconds)


@dataclass(frozen=True)
class Context:
    settings: Settings
    database: Database
    private_id: str | None
    work: Signal = field(default_factory=Signal)  # a task may be there to claim
    progress: Signal = field(default_factory=Signal)  # a job may have changed
    stopping: threading.Event = field(default_factory=threading.Event)

    def announce_change(self) -> None:
        self.work.send()
        self.progress.send()

    def repeat(self, name: str, step: Callable[[], None], pause: Callable[[], object]) -> threading.Thread:
        """Runs `step` on a thread until the server stops. An outage is logged when it begins and when it ends."""

        def run() -> None:
            failing = False
            while not self.stopping.is_set():
                try:
                    step()
                except Exception as error:
                    if not failing:
                        log.error("%s failed, and will go on trying: %s", name, error, exc_info=_is_a_bug(error))
                    failing = True
                else:
                    if failing:
                        log.info("%s works again", name)
                    failing = False
                pause()

        thread = threading.Thread(target=run, name=f"tunery {name}", daemon=True)
        thread.start()
        return thread


def _is_a_bug(error: Exception) -> bool:
    return not isinstance(error, Error)
