import resource
import sqlite3
from contextlib import closing

import pytest

from tests.fleet import commands
from tests.fleet.faults import KINDS, FaultRun
from tests.fleet.fixtures import installed
from tests.fleet.services import PostgreSQL, wait_for
from tests.proto.samples import matmul
from tests.server.peers import Worker, refused, trial
from tunery.native.machine import local_target
from tunery.native.registry import toolchain
from tunery.proto import tuning_pb2 as pb


@pytest.mark.timeout(900)
def test_a_short_fault_run_loses_nothing(tmp_path, rabbitmq):
    with installed(PostgreSQL) as postgresql, FaultRun(tmp_path, postgresql, rabbitmq, seed=1, workers=2) as run:
        run.run(faults=len(KINDS), task_count=12)
        report = run.check(run.poison())
    assert (set(report.faults), report.tasks >= 12) == (set(KINDS), True)
    assert "given up after 5 tries" in report.poison_failure


def stored_trials(user):
    return list(user.ListTrials(pb.ListTrialsRequest(page_size=1000)).trials)


def test_killing_the_one_machine_server_loses_nothing(tmp_path):
    with commands.serve(tmp_path, "server", f"--db={tmp_path}/db", "--lease-seconds=3") as server:
        user = commands.user_of(server)
        job = user.tune(matmul(32), matmul(48), matmul(64), target=local_target(1), toolchain=toolchain(), seconds=0.5)
        before = wait_for(lambda: stored_trials(user), "a trial")
        server.kill()
        server.start()
        user = commands.user_of(server)
        *_, last = user.WatchJob(pb.WatchJobRequest(id=job.id))
        assert (last.job.done, stored_trials(user)[: len(before)]) == (3, before)
        server.process.terminate()
        assert server.process.wait() == 0


def test_a_server_that_cannot_write_says_so_answers_lookups_and_recovers(tmp_path):
    with commands.serve(tmp_path, "server", f"--db={tmp_path}/db", "--no-worker", "--lease-seconds=3600") as server:
        user, worker = commands.user_of(server), Worker(server.address)
        user.tune(matmul(1), matmul(2))
        worker.finish(worker.claim())
        assignment, acknowledged = worker.claim(), 0
        room = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1 << 20, room[1]))
        with refused("RESOURCE_EXHAUSTED", "is full"):
            while acknowledged < 10**5:
                worker.report(assignment, acknowledged, [trial()] * 500)
                acknowledged += 500
        assert user.lookup(matmul(1)) == [("exact", 1)]
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, room)
        assert worker.finish(assignment, first=acknowledged)
    with closing(sqlite3.connect(tmp_path / "db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert connection.execute("SELECT count(*) FROM trials").fetchone() == (acknowledged + 2,)
