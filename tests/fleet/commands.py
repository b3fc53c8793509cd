"""Servers and workers as the processes that an operator starts."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import grpc

from tests.fleet.services import free_port, tied, wait_for
from tests.server.peers import User
from tunery.proto.tuning_pb2 import ListJobsRequest

_CHECKOUT = Path(__file__).resolve().parents[2]


class Command:
    """`tunery ARGUMENTS`, which can be killed and started again. Its log goes to `directory / name`."""

    def __init__(self, directory, name, *arguments, **environment):
        self.name, self._log = name, directory / f"{name}.log"
        self._command = tied([sys.executable, "-P", "-m", "tunery.cli", *arguments, "--log-json"])
        # Workers on one machine take turns unless each has a lock of its own.
        own = {"PYTHONPATH": _CHECKOUT, "TUNERY_LOCK_DIR": directory / f"{name}.locks", "TUNERY_BASELINE": "off"}
        given = {name: str(value) for name, value in (own | environment).items()}
        self._environment = os.environ | given | {"OMP_WAIT_POLICY": "passive"}
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                self._command, env=self._environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=log
            )

    def kill(self):
        self.process.kill()
        self.process.wait()

    def log(self):
        return self._log.read_text()


def serve(directory, name, *arguments, **environment):
    address = f"127.0.0.1:{free_port()}"
    command = Command(directory, name, "serve", f"--listen={address}", *arguments, **environment)
    command.address = address
    return command


def work(directory, name, server, *arguments, **environment):
    options = f"--server={server}", f"--name={name}", "--threads=1"
    return Command(directory, name, "worker", *options, *arguments, **environment)


def user_of(server):
    """Waits until the server answers."""
    user = User(server.address)
    wait_for(lambda: user.ListJobs.future(ListJobsRequest()).code() == grpc.StatusCode.OK, "the server")
    return user


def run_script(script, directory):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with (directory / "output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-c", script], cwd=directory, env=environment, stdout=output, stderr=output, process_group=0
        )
    try:
        return shell.wait(240), (directory / "output").read_text()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
