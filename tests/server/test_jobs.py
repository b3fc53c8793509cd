import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from tests.fleet.services import wait_for
from tests.proto.samples import HARDWARE, NEW_TOOLCHAIN, OTHER_HARDWARE, TARGET, matmul
from tests.server.peers import User, Worker, choice, refused, result, trial
from tunery.primitives import wire
from tunery.primitives.target import Target
from tunery.proto import tuning_pb2 as pb
from tunery.proto.dispatch_pb2 import ClaimTaskRequest

A, B = matmul(1), matmul(2)


def test_a_watcher_sees_every_task_then_progress_then_the_end(server):
    user, worker = User(server.address), Worker(server.address)
    job = user.tune(A, B, name="two")
    updates = user.WatchJob(pb.WatchJobRequest(id=job.id))
    assert [(task.item, task.state) for task in next(updates).tasks] == [(0, pb.STATE_QUEUED), (1, pb.STATE_QUEUED)]
    assignment = worker.claim()
    worker.report(assignment, 0, [trial(5, 30), trial(6, 20)])
    running = next(task for update in updates for task in update.tasks if task.trials)
    assert (running.state, running.trials, running.best_microseconds) == (pb.STATE_RUNNING, 2, 20)
    worker.finish(assignment, 7, first=2)
    worker.finish(worker.claim(), 8)
    rest = list(updates)
    assert (rest[-1].job.state, rest[-1].job.done, rest[-1].job.name) == (pb.STATE_DONE, 2, "two")
    assert {task.item: task.winner.choice for update in rest for task in update.tasks} == {0: choice(7), 1: choice(8)}


def test_only_the_last_update_of_a_large_job_says_that_it_has_ended(server):
    user, problems = User(server.address), [matmul(size) for size in range(1, 451)]
    user.store(*map(result, problems))
    job = user.tune(*problems)
    assert job.state == pb.STATE_DONE
    updates = list(user.WatchJob(pb.WatchJobRequest(id=job.id)))
    assert [update.job.state for update in updates] == [pb.STATE_RUNNING, pb.STATE_RUNNING, pb.STATE_DONE]
    assert [task.index for update in updates for task in update.tasks] == list(range(450))


def test_work_and_progress_cross_between_servers(start_server, any_db):
    user, worker = User(start_server(db=any_db).address), Worker(start_server(db=any_db).address)
    with ThreadPoolExecutor() as threads:
        finished = threads.submit(lambda: worker.finish(wait_for(lambda: worker.claim(wait=60), "a task")))
        *_, last = user.WatchJob(pb.WatchJobRequest(id=user.tune(A).id))
    assert (finished.result(), last.job.state, user.lookup(A)) == (True, pb.STATE_DONE, [("exact", 1)])


def test_cancelling_stops_the_worker_and_keeps_its_trials(server):
    user, worker = User(server.address), Worker(server.address)
    job, assignment = user.tune(A), worker.claim()
    _, renew = worker.hold(assignment)
    assert renew()
    assert user.CancelJob(pb.CancelJobRequest(id=job.id)).state == pb.STATE_CANCELLED
    assert not renew()
    assert not worker.report(assignment, 0, [trial()])
    assert len(user.ListTrials(pb.ListTrialsRequest(job_id=job.id)).trials) == 1


def test_a_broken_stream_frees_the_task_long_before_its_lease_ends(start_server):
    address = start_server(lease_seconds=3600).address
    User(address).tune(A)
    first, second = Worker(address), Worker(address)
    call, renew = first.hold(first.claim())
    assert renew()
    call.cancel()
    assert wait_for(lambda: second.claim(wait=60), "the task").lease.attempt == 2


def test_a_worker_that_leaves_frees_a_task_that_never_reached_it(start_server):
    address = start_server(lease_seconds=3600).address
    User(address).tune(A)
    leaving = Worker(address)
    leaving.claim()
    Worker(address, id=leaving.me.id, state="WORKER_STATE_STOPPED")
    assert Worker(address).claim().lease.attempt == 2


def test_a_silent_worker_loses_its_task(start_server):
    address = start_server(lease_seconds=0.2).address
    User(address).tune(A)
    first, second = Worker(address), Worker(address)
    lost = first.claim()
    assert wait_for(lambda: second.claim(wait=60), "the task").lease.attempt == 2
    assert not first.finish(lost)


def test_a_server_that_stops_ends_its_streams_and_leaves_workers_their_tasks(start_server):
    old = start_server(lease_seconds=3600)
    user, worker, idle = User(old.address), Worker(old.address), Worker(old.address)
    job, assignment = user.tune(A), worker.claim()
    updates = user.WatchJob(pb.WatchJobRequest(id=job.id))
    next(updates)
    _, renew = worker.hold(assignment)
    renew()
    waiting = idle.ClaimTask.future(ClaimTaskRequest(worker_id=idle.me.id, wait_seconds=60))
    stopping = threading.Thread(target=old.stop, args=[3600])
    stopping.start()
    for call in (lambda: list(updates), renew):
        with refused("UNAVAILABLE", "shutting down"):
            call()
    assert waiting.code().name in ("UNAVAILABLE", "CANCELLED")  # the latter if no handler had it yet
    stopping.join()
    new = start_server().address
    assert Worker(new, id=worker.me.id).finish(assignment)
    assert User(new).state(job) == "done"


def test_one_job_names_several_classes_or_all(server):
    user = User(server.address)
    with refused("FAILED_PRECONDITION", "no hardware class has a live worker"):
        user.tune(A, target=None, classes={"all": True})
    Worker(server.address)
    Worker(server.address, Target(OTHER_HARDWARE, 8))
    gone = Target(replace(HARDWARE, model="Gone"), 4)
    Worker(server.address, gone, state="WORKER_STATE_STOPPED")

    def targets(**classes):
        return {wire.target_from_proto(task.target) for task in user.tasks(user.tune(A, target=None, classes=classes))}

    assert targets(all=True) == {TARGET, Target(OTHER_HARDWARE, 8)}
    assert targets(names=["test-cpu-avx2"], threads=1, cold_weights=True) == {Target(OTHER_HARDWARE, 1, True)}
    waiting = user.tune(A, classes={"names": [gone.hardware.name]})
    assert (waiting.total, list(waiting.unserved)) == (2, [wire.target_to_proto(gone)])
    with refused("NOT_FOUND", HARDWARE.name):
        targets(names=["m68k"])
    with refused("INVALID_ARGUMENT", "several"):
        targets(names=["test"])


def test_retuning_starts_from_each_stale_winner_with_its_budget(server):
    user, worker = User(server.address), Worker(server.address, toolchain=NEW_TOOLCHAIN)
    user.store(result(A, 7, seconds=5), result(B, 8, toolchain=NEW_TOOLCHAIN))
    request = pb.RetuneStaleRequest(toolchain=wire.toolchain_to_proto(NEW_TOOLCHAIN))
    assert user.RetuneStale(request).total == 1
    assignment = worker.claim()
    assert (assignment.incumbent, assignment.seconds, list(assignment.similar)) == (choice(7), 5, [choice(8)])
    worker.finish(assignment, 9)
    assert (user.lookup(A), user.lookup(A, toolchain=NEW_TOOLCHAIN)) == ([("exact", 7)], [("exact", 9)])
    again = user.RetuneStale(request)
    assert (again.total, again.state) == (0, pb.STATE_DONE)


def test_health_and_reflection_answer(server):
    with grpc.insecure_channel(server.address) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service="tunery.v1.Tuning"))
        mirror = ProtoReflectionDescriptorDatabase(channel)
        assert health.status == health.SERVING
        assert {"tunery.v1.Tuning", "tunery.v1.Dispatch"} < set(mirror.get_services())
        assert mirror.FindFileContainingSymbol("tunery.v1.Conv").name == "tunery/proto/problems.proto"
