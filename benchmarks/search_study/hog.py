"""A process that takes a core in bursts."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator

# It ends by itself if its parent does.
_HOG = """
import os, random, time
parent = os.getppid()
while os.getppid() == parent:
    end = time.monotonic() + random.uniform(0.05, 0.4)
    while time.monotonic() < end:
        pass
    time.sleep(random.uniform(0.05, 0.4))
"""


@contextlib.contextmanager
def bursty_hog() -> Iterator[None]:
    """Busy and idle in turn, for 50 to 400 ms each."""
    with subprocess.Popen([sys.executable, "-c", _HOG]) as hog:
        try:
            yield
        finally:
            hog.kill()
