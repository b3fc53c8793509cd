"""What streams of `WatchJob` ask of the database."""

from tests.fleet.services import wait_for
from tests.proto.samples import matmul
from tests.server.peers import User, Worker, trial
from tunery.proto import tuning_pb2 as pb
from tunery.server import watching
from tunery.store import progress


def counted(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: (calls.append(arguments), real(*arguments))[1])
    return calls


def watch(user, job):
    updates = user.WatchJob(pb.WatchJobRequest(id=job.id))
    next(updates)
    return updates


def test_idle_streams_read_nothing_and_a_change_is_read_once_for_all_its_streams(start_server, any_db, monkeypatch):
    user, elsewhere = User(start_server(db=any_db).address), User(start_server(db=any_db).address)
    looks = counted(monkeypatch, watching, "activity")

    def some_looks():
        enough = len(looks) + 2
        wait_for(lambda: len(looks) >= enough, "looks")

    popular, *others = (user.tune(matmul(size)) for size in range(1, 11))
    of_popular, of_others = [watch(user, popular) for _ in range(20)], [watch(user, job) for job in others]
    some_looks()
    some_looks()
    reads = counted(monkeypatch, progress, "running_indexes")
    some_looks()
    assert not reads
    elsewhere.CancelJob(pb.CancelJobRequest(id=popular.id))
    assert [list(updates)[-1].job.state for updates in of_popular] == [pb.STATE_CANCELLED] * 20
    assert {job_id for _, job_id in reads} == {popular.id} and len(reads) <= 2

    for updates in of_others[1:]:
        updates.cancel()
    wait_for(lambda: len(looks[-1][1]) == 1, "the cancelled streams to end")


def test_every_change_on_another_server_reaches_a_stream(start_server, any_db):
    user, other = User(start_server(db=any_db).address), start_server(db=any_db, lease_seconds=3600).address
    job = user.tune(matmul(1), matmul(2))
    _first, updates = watch(user, job), watch(user, job)  # the second shares what is read for the first

    worker = Worker(other)
    assert not next(updates).job.unserved
    assignment = worker.claim()
    assert [(task.index, task.state) for task in next(updates).tasks] == [(0, pb.STATE_RUNNING)]
    worker.report(assignment, 0, [trial()])
    assert [task.trials for task in next(updates).tasks] == [1]
    worker.finish(assignment, first=1)
    worker.finish(worker.claim())
    assert {task.index: task.state for update in updates for task in update.tasks} == dict.fromkeys(
        (0, 1), pb.STATE_DONE
    )
