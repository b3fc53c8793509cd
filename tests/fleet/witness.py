"""A plugin for the workers of a fault run. It notes their processes, and each trial that a server acknowledged."""

import hashlib
import os
import signal
from pathlib import Path

from tests.proto.samples import matmul

POISON = matmul(13, 13, 13)


def fingerprint(trial):
    return hashlib.sha256(trial.SerializeToString(deterministic=True)).hexdigest()[:16]


def birth(pid):
    """When a process started, which tells it from a later one with its id. None once it has ended."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state == "Z" else fields[18]


def _note(name, lines):
    """One write, which even kill -9 cannot cut short."""
    with Path(os.environ["TUNERY_WITNESS"], name).open("ab", buffering=0) as file:
        file.write("".join(" ".join(map(str, line)) + "\n" for line in lines).encode())


def _install():
    from tunery.workers import link, loop

    call_once, tune = link.Link.call_once, loop.tune

    def call_and_note(self, method, request, *args, **kwargs):
        response = call_once(self, method, request, *args, **kwargs)
        if hasattr(request, "trials"):
            lease, numbered = request.lease, enumerate(request.trials, request.first_sequence)
            _note("trials", [(lease.task_id, lease.attempt, number, fingerprint(trial)) for number, trial in numbered])
        return response

    def tune_or_die(task, *args, **kwargs):
        if task.problem == POISON:
            os.kill(os.getpid(), signal.SIGKILL)
        return tune(task, *args, **kwargs)

    link.Link.call_once, loop.tune = call_and_note, tune_or_die
    _note("processes", [(os.getpid(), birth(os.getpid()))])


if "TUNERY_WITNESS" in os.environ:
    _install()
