"""A client's private server and worker. This module loads no large library, so a command can start them first."""

import contextlib
import threading
import weakref

from tunery.client.child import Child
from tunery.client.errors import Unavailable
from tunery.client.home import database_path

_WORKER_RESTARTS = 3


class Embedded:
    """Starts each process when it is first needed, and again if it has died."""

    def __init__(self) -> None:
        self._database = database_path()
        self._children: dict[str, Child] = {}
        self.start_afresh()
        weakref.finalize(self, _stop, self._children)

    def start_afresh(self) -> None:
        """Forgets the processes, as a fork must: they are its parent's."""
        self._children.clear()
        self._lock = threading.RLock()
        self._address = ""
        self._worker_arguments: list[str] = []
        self._restarts_left = 0

    def start_server(self) -> None:
        """Returns without waiting for it."""
        with self._lock:
            if "server" in self._children and self._children["server"].is_running:
                return
            self.stop()
            self._children["server"] = Child(["serve", "--private", f"--db={self._database}"], capture=True)

    def address(self) -> str:
        """Waits until the server listens."""
        with self._lock:
            self.start_server()
            server = self._children["server"]
            self._address = self._address or server.read_line().strip().removeprefix("listening on ")
            if not self._address:
                raise Unavailable(f"the embedded server did not start: {server.last_words()}")
            return self._address

    def start_worker(self, threads: int, device: str) -> None:
        with self._lock:
            self._worker_arguments = ["worker", f"--server={self.address()}", f"--threads={threads}"]
            self._worker_arguments.append(f"--device={device}")
            self._restarts_left = _WORKER_RESTARTS
            if "worker" in self._children and not self._children["worker"].is_running:
                self._children.pop("worker").stop()  # what ended it may have been put right since
            if "worker" not in self._children:
                self._spawn_worker()

    def revive_worker(self) -> None:
        """Replaces a worker that was killed. Raises for one that gave up by itself, or that keeps dying."""
        with self._lock:
            worker = self._children.get("worker")
            if worker is None or worker.is_running:
                return
            reason = worker.last_words()
            self._children.pop("worker").stop()
            if not worker.was_killed or not self._restarts_left:
                raise Unavailable(f"the local worker stopped: {reason}")
            self._restarts_left -= 1
            self._spawn_worker()

    def stop(self) -> None:
        with self._lock:
            _stop(self._children)
            self._address = ""

    def _spawn_worker(self) -> None:
        from tunery.client.affinity import all_cores

        with all_cores():
            self._children["worker"] = Child(self._worker_arguments, capture=True)


def _stop(children: dict[str, Child]) -> None:
    """The worker goes first, so that it can hand in its last trials."""
    with contextlib.ExitStack() as stack:
        for child in children.values():
            stack.callback(child.stop)
        children.clear()
