"""A database that is full, damaged or away is named to whoever waits for a job, and workers do not insist for ever."""

import resource
import sqlite3
import threading
from contextlib import closing

import grpc
import pytest

import tunery
from tests.client.answers import matmul
from tests.client.processes import descendants
from tests.fleet import commands
from tests.proto import samples
from tests.server.peers import User, Worker, refused, result, trial
from tunery.client import job as job_module
from tunery.proto import dispatch_pb2, tuning_pb2
from tunery.store import trials
from tunery.store.errors import StoreUnavailable
from tunery.transport.channel import Endpoint
from tunery.workers import link

pytestmark = pytest.mark.filterwarnings("ignore:no live worker")


def fill_disk(pid):
    """Returns what gives the room back."""
    room = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, room[1]))
    return lambda: resource.prlimit(pid, resource.RLIMIT_FSIZE, room)


def damage(path, table):
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        query = "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?"
        page, size = database.execute(query, [table]).fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


def test_an_embedded_tune_names_a_full_disk_and_goes_on_when_there_is_room():
    before = descendants()
    with tunery.Client(threads=1) as client:
        job = client.tune(matmul(), seconds=0.05)
        (server,) = (pid for pid, words in descendants().items() if pid not in before and "serve" in words)
        make_room = fill_disk(server)
        with pytest.raises(tunery.Refused, match=r"disk .*tunery\.db is full"):
            job.wait()
        make_room()
        assert job.wait()[0].match == "exact"


def test_a_full_disk_is_not_blamed_on_workers_that_another_server_cannot_register(tmp_path):
    with commands.serve(tmp_path, "server", f"--db={tmp_path}/db", "--no-worker") as server:
        commands.user_of(server)
        with tunery.Client(server.address) as client:
            job = client.tune(matmul())
            fill_disk(server.process.pid)
            with pytest.raises(tunery.Refused, match=f"disk .* is full.*job {job.id} is stored") as caught:
                job.wait()
    assert caught.value.code == "RESOURCE_EXHAUSTED"


def test_a_damaged_page_is_named_to_the_user_and_ends_the_worker(start_server, tmp_path, monkeypatch):
    start_server().stop()
    damage(tmp_path / "tunery.db", "trials")
    address = start_server(lease_seconds=3600).address
    monkeypatch.setitem(link._PATIENCE, grpc.StatusCode.DATA_LOSS, 0.3)
    with tunery.Client(address) as client, closing(link.Link(Endpoint(address))) as worker_link:
        worker = Worker(address)
        updates = client.job(User(address).tune(samples.matmul()).id).watch()
        next(updates)
        lease = dispatch_pb2.Lease(task_id=1, attempt=1)
        with pytest.raises(link.Denied, match=r"gave up on .* is damaged"):
            worker_link.call(worker_link.stub.ClaimTask, dispatch_pb2.ClaimTaskRequest(worker_id=worker.me.id), int)
            worker_link.call(
                worker_link.stub.ReportTrials, dispatch_pb2.ReportTrialsRequest(lease=lease, trials=[trial()]), int
            )
        with pytest.raises(tunery.Refused, match=r"tunery\.db is damaged") as caught:
            list(updates)
    assert caught.value.code == "DATA_LOSS"


def test_a_damaged_record_is_named(server, tmp_path):
    user = User(server.address)
    user.store(result(samples.matmul()))
    with closing(sqlite3.connect(tmp_path / "tunery.db")) as database, database:
        database.execute("UPDATE results SET message = x'ffff'")
    with refused("DATA_LOSS", "is damaged"):
        user.ListResults(tuning_pb2.ListResultsRequest())


def failing(error):
    def fail(*_):
        raise error

    return fail


def test_a_call_that_meets_a_bug_is_refused_in_the_end(server, monkeypatch):
    monkeypatch.setattr(trials, "report", failing(KeyError()))
    monkeypatch.setitem(link._PATIENCE, grpc.StatusCode.INTERNAL, 0.2)
    with closing(link.Link(Endpoint(server.address))) as worker_link, pytest.raises(link.Refused, match="gave up"):
        worker_link.call(worker_link.stub.ReportTrials, dispatch_pb2.ReportTrialsRequest(), int)


def test_a_database_that_takes_no_writes_is_named_and_not_waited_for_without_end(server, monkeypatch):
    reason = "cannot use the database db: connection refused"
    monkeypatch.setattr(trials, "report", failing(StoreUnavailable(reason)))
    monkeypatch.setattr(job_module, "OUTAGE_SECONDS", 2)
    worker, ended = Worker(server.address), threading.Event()

    def insist():
        while not ended.wait(0.2):
            worker.ReportTrials.future(dispatch_pb2.ReportTrialsRequest()).exception()

    with tunery.Client(server.address) as client:
        job = client.tune(matmul())
        threading.Thread(target=insist, daemon=True).start()
        try:
            with pytest.warns(tunery.ServiceWarning, match=reason), pytest.raises(tunery.Unavailable, match=reason):
                job.wait()
        finally:
            ended.set()
