"""Records what a release stores and says. Run it with that release installed, on an idle machine:

python tests/upgrade/write_fixtures.py tests/upgrade/VERSION
"""

import base64
import contextlib
import dataclasses
import os
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import tunery
from tunery.server import Server, Settings, calls

PROBLEMS = """
--conv mb1ic16ih8oc16kh3ph1
--conv mb1ic16ih8oc16kh1
--matmul 8x16:16x32
--softmax 8x64
"""
TIMELY = ("GetJob", "ListWorkers")


def record_calls(lines):
    """A line for each call with one reply: its method, the request and the reply."""
    unary = calls.Guard._unary

    def recording(guard, method, handler, scope):
        def handle(request, call):
            asked = request.SerializeToString()
            reply = handler(request, call)
            if method not in TIMELY and (method != "ClaimTask" or reply.HasField("assignment")):
                lines.append(" ".join([method, *map(encoded, (asked, reply.SerializeToString()))]))
            return reply

        return unary(guard, method, handle, scope)

    calls.Guard._unary = recording


def encoded(content):
    return base64.b64encode(content).decode()


def dump(database, path):
    with contextlib.closing(sqlite3.connect(database)) as connection:
        path.write_text("\n".join(connection.iterdump()) + "\n")


def main(out, home):
    os.environ.update(TUNERY_HOME=str(home), TUNERY_BASELINE="off", TUNERY_LOCK_DIR=str(home))
    record_calls(lines := [])
    server = Server(Settings(db=home / "db"))
    problems = tunery.parse(PROBLEMS)
    naming = "import socket, sys; socket.gethostname = lambda: 'bench'; from tunery.cli.main import main; main()"
    worker = [sys.executable, "-c", naming, "worker", "--server", server.address, "--threads=1", "--name=bench"]
    with tunery.Client(server.address, threads=1, tune_misses=False, timeout=60) as client:
        job = client.tune(problems, seconds=0.01, name="layers")
        with subprocess.Popen(worker) as process:
            try:
                answers = job.wait()
            finally:
                process.terminate()
        assert not any(answer.disturbed for answer in answers), "the machine is not idle"
        (larger,) = tunery.parse("--softmax 16x64")
        client.import_answers([dataclasses.replace(answers[-1], problem=larger, disturbed=True)])
        client.tune(problems, seconds=0.01)
        client.lookup_many([*problems, larger, *tunery.parse("--matmul 9x16:16x32")])
        tunery.write_bundle(client.results(), out / "bundle.json")
        list(client.trials(problems[-1]))
        client.retune_stale()
        client.tune(tunery.parse("--softmax 32x64"), seconds=0.01, name="unfinished")
    server.stop(0)
    (out / "calls.txt").write_text("\n".join(lines) + "\n")
    dump(home / "db", out / "database.sql")
    dump(home / "cache" / "answers-v1.sqlite", out / "cache.sql")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(sys.argv[1]), Path(directory))
