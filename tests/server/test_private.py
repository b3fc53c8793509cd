import subprocess
import sys

from tests.fleet.services import tied, wait_for
from tests.proto.samples import matmul
from tests.server.peers import User, Worker
from tunery.server import tokens

A, B = matmul(1), matmul(2)

_SERVER = """
import sys
from tunery.server import Server, Settings
server = Server(Settings(db=sys.argv[1], listen=sys.argv[2], private=True, lease_seconds=3600))
print("ready", flush=True)
sys.stdin.read()
"""


def test_a_program_takes_over_at_once_from_one_that_was_killed(start_server, tmp_path):
    theirs = f"unix:{tmp_path}/a"
    command = tied([sys.executable, "-c", _SERVER, tmp_path / "tunery.db", theirs])
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline() == b"ready\n"
        their_job = User(theirs).tune(A, B)
        Worker(theirs).claim()
        ours = start_server(private=True, listen=None).address
        user, worker = User(ours), Worker(ours)
        our_job = user.tune(A)
        assert worker.claim() is None
        other.kill()
    assert worker.finish(wait_for(lambda: worker.claim(wait=60), "the shared task"))
    assert (user.state(their_job), user.state(our_job), worker.claim()) == ("cancelled", "done", None)
    assert len(list((tmp_path / "tunery.db-locks").glob("*.server"))) == 1


def test_a_private_servers_jobs_end_with_it_and_it_needs_no_token(start_server, tmp_path):
    tokens.create(tmp_path / "tunery.db", "someone", ["read"])
    private = start_server(private=True, listen=None)
    job = User(private.address).tune(A)
    assert not job.unserved
    private.stop()
    assert User(start_server().local_address).state(job) == "cancelled"
