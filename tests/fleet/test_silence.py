"""Connections that stop carrying anything, with the keepalive times that users get."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tunery
from tests.client.answers import matmul, winner
from tests.fleet import commands
from tests.fleet.proxy import Proxy
from tests.fleet.services import wait_for
from tests.proto import samples
from tests.server.peers import User, Worker
from tunery.proto import tuning_pb2 as pb

RECOVERY_SECONDS = 30


@pytest.mark.filterwarnings("ignore::tunery.ServiceWarning")
def test_clients_and_a_worker_dial_again(server, tmp_path):
    user = User(server.address)
    with (
        Proxy(server.address) as proxy,
        commands.work(tmp_path, "worker", proxy.address) as worker,
        tunery.Client(proxy.address, threads=1) as idle,
        tunery.Client(proxy.address, threads=1) as waiting,
        tunery.Client(server.address, threads=1) as direct,
        ThreadPoolExecutor() as threads,
    ):
        wait_for(lambda: "serves" in worker.log(), "the worker")
        list(idle.jobs())
        job = user.tune(samples.matmul())  # for another class, so it waits
        updates = waiting.job(job.id).watch()
        next(updates)

        proxy.fall_silent()
        silenced, connections = time.time(), proxy.connections
        user.CancelJob(pb.CancelJobRequest(id=job.id))
        known = winner(matmul(m=3), target=idle.target)
        direct.import_answers([known])
        hearing = threads.submit(lambda: (list(updates)[-1].state, time.time() - silenced))

        def worker_is_heard():
            return user.ListWorkers(pb.ListWorkersRequest()).workers[0].seen_at.seconds > silenced + 5

        wait_for(worker_is_heard, "the worker", RECOVERY_SECONDS)
        state, seconds = hearing.result()
        assert (state, seconds < RECOVERY_SECONDS) == ("cancelled", True)
        # The idle client has no call that could fail, so give its pings their time.
        time.sleep(max(silenced + 22 - time.time(), 0))
        assert list(idle.results([known.problem])) == [known]
        assert time.time() - silenced < RECOVERY_SECONDS and proxy.connections == connections + 3

        (answer,) = waiting.tune(matmul(), seconds=0.05).wait()
        assert answer.worker == "worker"


def test_a_worker_that_has_dialled_again_keeps_its_task_when_its_old_stream_ends(start_server):
    address = start_server(lease_seconds=3600).address
    User(address).tune(samples.matmul())
    worker, other = Worker(address), Worker(address)
    assignment = worker.claim()
    (old, renew_old), (_, renew_new) = worker.hold(assignment), worker.hold(assignment)
    assert renew_old() and renew_new()
    old.cancel()
    assert other.claim(wait=1) is None
    assert renew_new()
