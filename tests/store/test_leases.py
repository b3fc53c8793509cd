from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.proto.samples import TARGET, matmul
from tests.server.peers import choice, trial, winner, worker_message
from tunery.proto.dispatch_pb2 import Lease
from tunery.proto.results_pb2 import WORKER_STATE_DRAINING
from tunery.server.settings import MAX_TRIALS_PER_REPORT
from tunery.store import endings, leases, overview, trials, workers
from tunery.store.errors import Conflict, NotFound
from tunery.store.paging import Page

A, B = matmul(1), matmul(2)
ALREADY_OVER = -1


def test_only_the_current_attempt_may_finish(store):
    job = store.submit(A)
    first = store.claim(store.worker(), ALREADY_OVER)
    trials.report(store.database, first.lease, 0, [trial(1)])
    assert leases.expire(store.database) == [first.lease.task_id]
    second = store.claim(store.worker())
    assert (second.lease.attempt, len(second.own_trials)) == (2, 1)
    assert not trials.report(store.database, first.lease, 1, [trial(2)])
    assert not leases.abandon(store.database, first.lease)
    assert not store.finish(first, 3, first=2)
    assert store.finish(second, 4)
    assert not store.finish(first, 3, first=2)
    assert [result.winner.choice for result in store.results(history=True)] == [choice(4)]
    assert store.tasks(job)[0].trials == len(store.trials()) == 4


def test_of_too_many_known_trials_the_failed_and_the_fastest_are_passed_on(store):
    store.submit(A)
    worker = store.worker()
    batch = [trial(1, 20), trial(2, 40), trial(3, 50, "wrong"), trial(4, 10, "unchecked")]
    trials.report(store.database, store.claim(worker).lease, 0, batch)
    claim = leases.claim(store.database, worker, 60)
    assert trials.known(store.database, claim, 3, 10**6) == ([batch[0], *batch[2:]], [])
    assert trials.known(store.database, claim, 9, 2 * batch[0].ByteSize()) == (batch[2:], [])


def test_a_renewed_lease_does_not_end(store):
    store.submit(A)
    assignment = store.claim(store.worker(), ALREADY_OVER)
    assert leases.renew(store.database, assignment.lease, 3600)
    assert leases.expire(store.database) == []


def test_the_largest_report_is_stored_whole(store):
    store.submit(A)
    batch = [trial(tile, 10.0 + tile) for tile in range(MAX_TRIALS_PER_REPORT)]
    worker = store.worker()
    assert trials.report(store.database, store.claim(worker).lease, 0, batch)
    assert list(store.claim(worker).own_trials) == batch


def test_repeated_reports_and_endings_are_stored_once(store):
    job = store.submit(A)
    assignment = store.claim(store.worker())
    batch = [trial(1, 30), trial(2, 5, "wrong"), trial(3, 20)]
    for first, some in [(0, batch[:2]), (0, batch), (1, batch[1:2])]:
        assert trials.report(store.database, assignment.lease, first, some)
    assert [stored.trial for stored in store.trials()] == batch
    (task,) = store.tasks(job)
    assert (task.trials, task.best_microseconds) == (3, 20)
    assert store.finish(assignment, first=3)
    assert store.finish(assignment, first=3)
    assert (len(store.trials()), len(store.results(history=True))) == (4, 1)


def test_calls_that_are_repeated_at_the_same_moment_count_once(store):
    job, worker = store.submit(A), store.worker()
    assignment = store.claim(worker)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(store.finish, [assignment] * 4)) == [True] * 4
        store.submit(*map(matmul, range(2, 9)))
        list(threads.map(store.claim, [worker] * 4))
    assert (store.state(job), len(store.trials()), len(store.results(history=True))) == ("done", 1, 1)
    assert overview.open_tasks(store.database)[TARGET.name, "running"] == 1


def test_a_winner_must_have_been_a_correct_trial(store):
    store.submit(A)
    lease = store.claim(store.worker()).lease
    trials.report(store.database, lease, 0, [trial(1), trial(2, status="wrong"), trial(3, status="unchecked")])
    for tile in (2, 3, 4):
        with pytest.raises(Conflict, match="correct trials"):
            endings.finish(store.database, lease, winner(tile))
    assert endings.finish(store.database, lease, winner(1))


@pytest.mark.parametrize("loss", ["expire", "abandon", "claim again"])
def test_a_task_that_loses_every_worker_fails_with_a_reason(store, loss):
    job, worker = store.submit(A), store.worker(name="doomed")
    tries = 0
    while assignment := store.claim(worker, ALREADY_OVER):
        tries += 1
        if loss == "expire":
            leases.expire(store.database)
        elif loss == "abandon":
            assert leases.abandon(store.database, assignment.lease)
    assert (tries, store.state(job)) == (leases.MAX_TRIES, "failed")
    assert "given up after 5 tries; the last worker, doomed" in store.tasks(job)[0].failure


def test_a_release_is_not_a_try(store):
    job, worker = store.submit(A), store.worker()
    for _ in range(leases.MAX_TRIES + 1):
        assert endings.release(store.database, store.claim(worker).lease)
    assert store.finish(store.claim(worker))
    assert store.state(job) == "done"


def test_unknown_workers_and_attempts_are_named(store):
    with pytest.raises(NotFound, match="nobody"):
        store.claim("nobody")
    with pytest.raises(NotFound, match="no attempt 1"):
        trials.report(store.database, Lease(task_id=1, attempt=1), 0, [trial()])


def test_a_private_worker_gets_only_what_its_servers_jobs_want(store):
    store.submit(A, B, server="theirs")
    store.submit(B, server="ours")
    assert [bool(store.claim(store.worker(server="ours"))) for _ in range(2)] == [True, False]


def test_the_end_of_a_private_server_cancels_its_jobs_and_frees_shared_tasks(store):
    theirs, ours = store.submit(A, B, server="theirs"), store.submit(A, server="ours")
    store.claim(store.worker(server="theirs"))
    assert leases.private_servers(store.database) == {"theirs", "ours"}
    leases.retire_servers(store.database, ["theirs"])
    assert leases.private_servers(store.database) == {"ours"}
    store.finish(store.claim(store.worker(server="ours")))
    assert (store.state(theirs), store.state(ours), store.claim(store.worker())) == ("cancelled", "done", None)


def test_workers_are_listed_with_their_state_and_task(store):
    store.submit(A, B)
    busy, lost = store.worker(peak_gflops={"f32": 100}), store.worker(patience=ALREADY_OVER)
    draining = store.worker(state=WORKER_STATE_DRAINING)
    task = store.claim(busy).lease.task_id
    assert store.claim(draining) is None

    def listed(*states, classes=()):
        return {worker.id: worker for worker in workers.list_workers(store.database, Page(), states, classes)[0]}

    assert (listed("lost").keys(), listed("live", "draining").keys()) == ({lost}, {busy, draining})
    assert (listed()[busy].task_id, dict(listed()[busy].peak_gflops)) == (task, {"f32": 100})
    assert (len(listed(classes=[TARGET.hardware.name[:8]])), len(listed(classes=["%"]))) == (3, 0)


def test_a_workers_id_cannot_pass_to_another_machine(store):
    store.worker(id="same", host="one")
    with pytest.raises(Conflict):
        workers.announce(store.database, worker_message(id="same", host="two"), 60)


def test_pruning_keeps_results_finalists_and_what_is_recent_or_running(store):
    job, worker = store.submit(A, B), store.worker()
    for finished in (True, False):
        assignment = store.claim(worker)
        trials.report(store.database, assignment.lease, 0, [trial(5), trial(6, status="crashed")])
        if finished:
            store.finish(assignment, first=2)
    assert trials.prune(store.database, 3600) == 0
    assert (trials.prune(store.database, 0, dry_run=True), len(store.trials())) == (2, 5)
    assert trials.prune(store.database, 0) == 2
    assert [stored.trial.finalist for stored in store.trials(job_id=job)] == [True, False, False]
    assert len(store.results()) == 1


def test_trials_are_filtered_and_paged(store):
    job, worker = store.submit(A, B), store.worker(name="one")
    for _ in range(2):
        assignment = store.claim(worker)
        trials.report(store.database, assignment.lease, 0, [trial(5), trial(6, status="crashed")])
        store.finish(assignment, first=2)
    assert {(stored.key, stored.worker) for stored in store.trials(key=A.key, target=TARGET.name)} == {(A.key, "one")}
    assert [len(store.trials(**which)) for which in ({"statuses": ["crashed"]}, {"task_id": 2})] == [2, 3]
    assert (len(store.trials(job_id=job)), store.trials(job_id=job + 1), store.trials(target="x")) == (6, [], [])
    first, token = trials.list_trials(store.database, Page(4), trials.Filter())
    second, end = trials.list_trials(store.database, Page(4, token), trials.Filter())
    assert (first + second, end) == (store.trials(), "")
