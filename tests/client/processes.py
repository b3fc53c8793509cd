"""Starts real programs, and finds the processes that they start in turn."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

TUNERY = [sys.executable, "-m", "tunery.cli"]


def eventually(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return outcome


@contextlib.contextmanager
def running(command, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([str(word) for word in command], **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def script(directory, source):
    """The command for a program with no `__main__` guard."""
    path = directory / "program.py"
    path.write_text(textwrap.dedent(source))
    return [sys.executable, "-u", path]


def descendants(pid=None):
    """The command line of every live process under this one, by its id."""
    found = {}
    for listing in Path(f"/proc/{pid or os.getpid()}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, listing.read_text().split()):
                if is_alive(child):
                    found[child] = Path(f"/proc/{child}/cmdline").read_text().split("\0")
                    found |= descendants(child)
    return found


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not is_alive(pid))
