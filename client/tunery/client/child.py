"""Runs a tunery command as a process that cannot outlive its parent.

The child's standard input is a pipe that only the parent holds open, so the kernel closes it however the parent ends.
Linux's parent-death signal would not do: it fires when the thread that started the child ends.
"""

import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Sequence

CHILD_FLAG = "--child"
_SECONDS_TO_STOP = 5
_FOR_OTHER_SERVERS = ("TUNERY_SERVER", "TUNERY_TOKEN", "TUNERY_CA_FILE", "TUNERY_BROKER", "TUNERY_DB")

_children: weakref.WeakSet["Child"] = weakref.WeakSet()


class Child:
    """`tunery ARGUMENTS --child`. With `capture`, what it prints is kept for `read_line` and `last_words`."""

    def __init__(self, arguments: Sequence[str], *, capture: bool) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tunery.cli", *arguments, CHILD_FLAG],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE if capture else None,
            stderr=subprocess.PIPE if capture else None,  # not a file, since a full disk may be what it has to report
            env={name: value for name, value in os.environ.items() if name not in _FOR_OTHER_SERVERS},
            process_group=0,  # Ctrl-C reaches the parent alone, which then stops its children in order
        )
        self._last_line = ""
        self._listener = threading.Thread(target=self._listen, name="tunery child", daemon=True)
        self._listener.start()
        _children.add(self)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    @property
    def was_killed(self) -> bool:
        return (self._process.poll() or 0) < 0

    def read_line(self) -> str:
        """Waits for a line of output. It is empty if the child ended first."""
        assert self._process.stdout is not None
        return self._process.stdout.readline().decode(errors="replace")

    def last_words(self) -> str:
        """Why a child that has ended did so."""
        status = self._process.wait()
        if status < 0:
            return f"it was killed by signal {-status}"
        self._listener.join(_SECONDS_TO_STOP)
        return self._last_line.removeprefix("tunery: ") or f"it exited with status {status}"

    def stop(self) -> None:
        self._let_go()
        try:
            self._process.wait(2 * _SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        if self._process.stdout is not None:
            self._process.stdout.close()

    def _listen(self) -> None:
        if self._process.stderr is not None:
            with open(self._process.stderr.fileno(), errors="replace", closefd=False) as lines:
                for line in lines:
                    self._last_line = line.strip() or self._last_line
            self._process.stderr.close()

    def _let_go(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()


def follow_parent() -> None:
    """The child's side: once the parent has stopped it or died, it gets a Ctrl-C, and soon ends whatever it does."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits it ignored
    main_thread = threading.get_ident()

    def watch() -> None:
        while os.read(sys.stdin.fileno(), 1):
            pass
        signal.pthread_kill(main_thread, signal.SIGINT)
        time.sleep(_SECONDS_TO_STOP)
        os._exit(1)

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()


def _disown_children() -> None:
    """A fork's copies of the pipes would keep the children alive after their parent."""
    for child in list(_children):
        child._let_go()
    _children.clear()


os.register_at_fork(after_in_child=_disown_children)
