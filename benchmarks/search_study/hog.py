"""Processes that take cores, throughout or in bursts."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator

# It ends by itself if its parent does, or after ten minutes.
_HOG = """
import os, random, sys, time
parent, rests, deadline = os.getppid(), sys.argv[1] == "True", time.monotonic() + 600
while os.getppid() == parent and time.monotonic() < deadline:
    end = time.monotonic() + random.uniform(0.05, 0.4)
    while time.monotonic() < end:
        pass
    if rests:
        time.sleep(random.uniform(0.05, 0.4))
"""


@contextlib.contextmanager
def hogs(count: int, in_bursts: bool) -> Iterator[None]:
    """In bursts, each is busy and idle in turn, for 50 to 400 ms."""
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            hog = stack.enter_context(subprocess.Popen([sys.executable, "-c", _HOG, str(in_bursts)]))
            stack.callback(hog.kill)
        yield
