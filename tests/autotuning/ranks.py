"""A program of several ranks that call one kernel at once: `ranks.py COUNT FOLDER`. Each prints its winner."""

import multiprocessing
import os
import signal
import sys
from pathlib import Path

import numpy as np

import tunery

FOLDER = Path(sys.argv[2])


def build(block):
    """Notes each config that a rank builds in its fork, which is to measure it."""
    if os.getpid() != int(os.environ["RANK_PID"]):
        with (FOLDER / "measured").open("a") as log:
            print(os.environ["RANK_PID"], block, file=log)
        if block == 8 and (FOLDER / "die").exists():
            (FOLDER / "die").unlink()
            os.kill(os.getppid(), signal.SIGKILL)


@tunery.tunable({"block": [1, 2, 4, 8]}, build=build, reference=np.sum, seconds=0.05)
def total(x, *, block, built):
    return x.reshape(-1, block).sum(axis=0).sum()


def rank(barrier):
    os.environ["RANK_PID"] = str(os.getpid())
    x = np.arange(64)
    barrier.wait()
    assert total(x) == 2016
    os.write(1, f"{total.answer(x).choice} by {total.answer(x).worker}\n".encode())


if __name__ == "__main__":
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(int(sys.argv[1]))
    ranks = [context.Process(target=rank, args=(barrier,)) for _ in range(barrier.parties)]
    for each in ranks:
        each.start()
    for each in ranks:
        each.join()
