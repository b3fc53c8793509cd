"""Processes that take cores, throughout or in bursts."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator

# It ends by itself if its parent does, or after ten minutes.
_HOG = """
import os, random, sys, time
parent, rests, start = os.getppid(), sys.argv[1] == "True", float(sys.argv[2])
lengths, end = random.Random(start), start
while os.getppid() == parent and end < start + 600:
    end += lengths.uniform(0.05, 0.4)
    while time.monotonic() < end:
        pass
    if rests:
        end += lengths.uniform(0.05, 0.4)
        time.sleep(max(end - time.monotonic(), 0))
"""


@contextlib.contextmanager
def hogs(count: int, in_bursts: bool) -> Iterator[None]:
    """In bursts, all are busy and then idle together, for 50 to 400 ms each."""
    command = [sys.executable, "-c", _HOG, str(in_bursts), str(time.monotonic())]
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            hog = stack.enter_context(subprocess.Popen(command))
            stack.callback(hog.kill)
        yield
