"""Times two builds on this machine in turns, so that whatever slows it for a while slows both alike.

One kernel also differs between two processes, however long each is timed. So every sitting starts new ones.
"""

import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tunery.cli.output import note, plural
from tunery.client.bundle import write_bundle
from tunery.native.machine import allowed_cpus
from tunery.primitives.errors import Error
from tunery.reports.comparison import Comparison, Pair, Times, compare_measured
from tunery.workers.devices.registry import open_device
from tunery.workers.lock import device_lock

_SITTINGS = 8
_LEAST_ROUNDS = 3
_SECONDS_A_PROBLEM = 0.08  # in each sitting


class Stopwatch:
    """A process of stopwatch.py. It is stopped between requests, or its idle threads would spin on the cores."""

    def __init__(self, python: str, environment: Mapping[str, str]) -> None:
        self._python = python
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                [python, "-P", str(Path(__file__).with_name("stopwatch.py"))],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                env={**os.environ, **environment},
                process_group=0,  # the system hangs up on a stopped group that has lost its parent
            )
        except OSError as error:
            self._errors.close()
            raise Error(f"cannot run {python}: {error.strerror}; name the old build's bin/python") from None

    def ask(self, *request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            self._signal(signal.SIGCONT)
            self._process.stdin.write(f"{json.dumps(request)}\n".encode())
            reply = json.loads(self._process.stdout.readline())
            self._signal(signal.SIGSTOP)
        except (OSError, ValueError):
            self._errors.seek(0)
            words = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise Error(f"{self._python} could not time a kernel: {words or 'it gave no answer'}") from None
        return reply

    def close(self) -> None:
        with self._errors, self._process:
            self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        """To the group, since the interpreter may be a wrapper's child."""
        os.killpg(self._process.pid, number)


def compare_in_turns(pairs: Sequence[Pair], old_python: str) -> Comparison:
    device = open_device()
    local = [
        pair
        for pair in pairs
        if pair.old.target == pair.new.target
        and (pair.old.target.hardware, pair.old.target.cold_weights) == (device.hardware, False)
        and pair.old.target.threads <= len(allowed_cpus())
    ]
    if not local:
        raise Error(
            f"--old-python times two builds with warm weights on {device.hardware.name}, and neither side is that"
        )
    if len(local) < len(pairs):
        note(f"left out {plural(len(pairs) - len(local), 'result')} of other machines or with cold weights")
    with tempfile.TemporaryDirectory() as directory, device_lock(device.lock_names, lambda: None):
        bundles = f"{directory}/old.json", f"{directory}/new.json"
        write_bundle((pair.old for pair in local), bundles[0])
        write_bundle((pair.new for pair in local), bundles[1])
        sittings = []
        for number in range(_SITTINGS):
            if sys.stderr.isatty():
                print(f"timing both builds: {number}/{_SITTINGS}", end="\r", file=sys.stderr, flush=True)
            with (
                contextlib.closing(Stopwatch(old_python, device.environment())) as old,
                contextlib.closing(Stopwatch(sys.executable, device.environment())) as new,
            ):
                sittings.append([_race(pair, old, new, *bundles) for pair in local])
    return compare_measured(local, sittings)


def _race(pair: Pair, old: Stopwatch, new: Stopwatch, old_bundle: str, new_bundle: str) -> Times:
    subject = pair.old.target.threads, str(pair.old.problem)
    if old.ask("bind", "old", old_bundle, *subject) != "exact":
        raise Error("the old winners were measured with another build than --old-python has")
    new.ask("bind", "new", new_bundle, *subject)
    entrants = {"old": old, "new": new}
    # Any other match is a config that the new build has adapted, because it no longer takes the old one.
    if not pair.keeps_config and new.ask("bind", "carried", old_bundle, *subject) in ("exact", "stale"):
        entrants["carried"] = new
    rounds: list[dict[str, float]] = []
    end = time.perf_counter() + _SECONDS_A_PROBLEM
    while len(rounds) < _LEAST_ROUNDS or time.perf_counter() < end:
        order = list(entrants)[:: -1 if len(rounds) % 2 else 1]
        rounds.append({slot: entrants[slot].ask("time", slot) for slot in order})
    base = statistics.median(each["old"] for each in rounds)
    times = {slot: base * statistics.median(each[slot] / each["old"] for each in rounds) for slot in entrants}
    return Times(base, times["new"] if pair.keeps_config else times.get("carried"), times["new"])
