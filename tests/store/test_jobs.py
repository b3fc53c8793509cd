from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.proto.samples import HARDWARE, NEW_TOOLCHAIN, OTHER_HARDWARE, PROBLEMS, TARGET, matmul
from tests.server.peers import choice
from tunery.primitives import wire
from tunery.primitives.target import Target
from tunery.proto.tuning_pb2 import STATE_CANCELLED, STATE_DONE, STATE_FAILED
from tunery.store import endings, jobs, leases, progress
from tunery.store.database import Database
from tunery.store.errors import NotFound, OverQuota
from tunery.store.paging import Page

A, B, C = matmul(1), matmul(2), matmul(3)


def problem_of(assignment):
    return assignment and wire.problem_from_proto(assignment.problem)


def test_a_job_runs_through_its_states_for_every_op(store):
    job, worker = store.submit(*PROBLEMS), store.worker(name="one")
    assert store.state(job) == "queued"
    for problem in PROBLEMS:
        assignment = store.claim(worker)
        assert (problem_of(assignment), assignment.seconds, store.state(job)) == (problem, 3, "running")
        assert store.finish(assignment, 7)
    assert (store.state(job), store.claim(worker)) == ("done", None)
    seen = {(t.state, t.trials, t.winner.worker, t.winner.seconds, t.stale) for t in store.tasks(job)}
    assert seen == {(STATE_DONE, 1, "one", 3, False)}


def test_a_winner_with_enough_budget_is_reused(store):
    store.tune(A, store.worker(), 7)
    job = store.submit(A, seconds=2)
    (task,) = store.tasks(job)
    assert (store.state(job), task.id, task.winner.choice) == ("done", 0, choice(7))


def test_a_larger_budget_continues_the_search(store):
    worker = store.worker()
    store.tune(A, worker, 7)
    job = store.submit(A, seconds=10)
    assignment = store.claim(worker)
    assert (assignment.seconds, assignment.incumbent, len(assignment.own_trials)) == (7, choice(7), 1)
    store.finish(assignment, 8)
    assert store.tasks(job)[0].winner.seconds == 10
    assert [(result.superseded, result.winner.choice) for result in store.results(history=True)] == [
        (True, choice(7)),
        (False, choice(8)),
    ]


def test_forcing_measures_afresh_and_keeps_the_incumbent(store):
    worker = store.worker()
    store.tune(A, worker, 7, seconds=10)
    job = store.submit(A, force=True)
    assignment = store.claim(worker)
    assert (assignment.force, assignment.seconds, assignment.incumbent) == (True, 3, choice(7))
    assert (len(assignment.own_trials), len(assignment.other_trials)) == (0, 1)
    store.finish(assignment)
    assert store.tasks(job)[0].winner.seconds == 10


def test_trials_from_another_host_only_order_the_search(store):
    store.tune(A, store.worker(host="here"))
    store.submit(A, seconds=5)
    assignment = store.claim(store.worker(host="there"))
    assert (len(assignment.own_trials), len(assignment.other_trials)) == (0, 1)


def test_jobs_share_a_task_that_gets_the_larger_budget(store):
    first, second = store.submit(A), store.submit(A, A, seconds=5)
    assignment = store.claim(store.worker())
    assert (assignment.seconds, store.claim(store.worker())) == (5, None)
    store.finish(assignment)
    assert store.state(first) == store.state(second) == "done"


@pytest.mark.parametrize("more", [{"seconds": 5}, {"force": True}])
def test_a_job_that_asks_more_of_a_running_task_gets_another(store, more):
    first, worker = store.submit(A), store.worker()
    assignment = store.claim(worker)
    second = store.submit(A, **more)
    store.finish(assignment)
    assert (store.state(first), store.state(second)) == ("done", "queued")
    store.finish(store.claim(worker))
    assert store.state(second) == "done"


def test_a_shared_task_is_cancelled_with_its_last_job(store):
    first, second = store.submit(A, B), store.submit(A)
    assignment = store.claim(store.worker())
    jobs.cancel(store.database, first)
    assert {task.state for task in store.tasks(first)} == {STATE_CANCELLED}
    assert leases.renew(store.database, assignment.lease, 60)
    assert store.claim(store.worker()) is None
    jobs.cancel(store.database, second)
    assert not leases.renew(store.database, assignment.lease, 60)
    assert not store.finish(assignment)
    assert (len(store.trials()), store.results()) == (1, [])


def test_cancelling_leaves_an_ended_job_alone(store):
    job = store.tune(A, store.worker())
    jobs.cancel(store.database, job)
    assert store.state(job) == "done"
    with pytest.raises(NotFound):
        jobs.cancel(store.database, job + 1)


def test_a_job_fails_only_once_all_its_tasks_have_ended(store):
    job, worker = store.submit(A, B), store.worker()
    lease = store.claim(worker).lease
    assert endings.fail(store.database, lease, "too large")
    assert endings.fail(store.database, lease, "too large")
    assert store.state(job) == "running"
    store.finish(store.claim(worker))
    assert store.state(job) == "failed"
    assert [(task.state, task.failure) for task in store.tasks(job)] == [(STATE_FAILED, "too large"), (STATE_DONE, "")]


def test_a_job_ends_although_its_server_died_right_after_the_last_winner(store, monkeypatch):
    over, waiting = store.submit(A), store.submit(B)
    with monkeypatch.context() as dying:
        dying.setattr(jobs, "settle_finished", lambda *_: None)
        store.finish(store.claim(store.worker()))
    assert store.state(over) == "running"
    jobs.settle_overdue(store.database)
    assert (store.state(over), store.state(waiting)) == ("done", "queued")


def test_what_someone_waits_for_goes_first(store):
    store.submit(A, B, C, priority=jobs.BACKGROUND)
    jobs.cancel(store.database, store.submit(B))
    store.submit(C)
    assert [problem_of(store.claim(store.worker())) for _ in range(3)] == [C, A, B]


def test_a_worker_serves_its_class_with_up_to_its_threads(store):
    store.submit(A, target=Target(OTHER_HARDWARE, 2))
    store.submit(B, target=Target(HARDWARE, 4))
    store.submit(C, target=Target(HARDWARE, 1, cold_weights=True))
    assert [problem_of(store.claim(store.worker())) for _ in range(2)] == [C, None]


def test_a_job_says_which_targets_have_no_live_worker(store):
    job = store.submit(A)
    store.worker(patience=-1)
    store.worker(replace(TARGET, threads=1))
    store.worker(state="WORKER_STATE_DRAINING")
    assert list(progress.get_job(store.database, job).unserved) == [wire.target_to_proto(TARGET)]
    store.worker()
    assert not progress.get_job(store.database, job).unserved


def test_during_an_upgrade_a_task_waits_for_a_worker_of_the_callers_build(store):
    old, new = store.worker(), store.worker(toolchain=NEW_TOOLCHAIN)
    store.tune(A, old, 7)
    job = store.submit(A, toolchain=NEW_TOOLCHAIN)
    assert store.claim(old) is None
    assignment = store.claim(new)
    assert (assignment.seconds, assignment.incumbent, len(assignment.own_trials)) == (3, choice(7), 0)
    store.finish(assignment, 8)
    assert not store.tasks(job)[0].stale
    assert [result.winner.choice for result in store.results()] == [choice(7), choice(8)]


def test_a_caller_of_a_build_that_no_worker_has_does_not_measure_again_and_again(store):
    store.tune(A, store.worker(), toolchain=NEW_TOOLCHAIN)
    job = store.submit(A, toolchain=NEW_TOOLCHAIN)
    assert (store.state(job), store.tasks(job)[0].stale) == ("done", True)


def test_a_repeated_request_returns_the_same_job(store):
    job = store.submit(A, request_id="x")
    assert store.submit(A, request_id="x") == job != store.submit(A, request_id="x", owner="another")


def test_a_job_past_the_quota_leaves_nothing_behind(store):
    store.submit(A, quota=2)
    with pytest.raises(OverQuota, match="3 tasks"):
        store.submit(B, C, quota=2)
    assert len(progress.list_jobs(store.database, Page())[0]) == 1
    assert [problem_of(store.claim(store.worker())) for _ in range(2)] == [A, None]
    store.submit(B, C, quota=2, owner="another")


def test_jobs_are_listed_newest_first_by_state(store):
    done, queued, cancelled = store.tune(A, store.worker()), store.submit(B), store.submit(C)
    jobs.cancel(store.database, cancelled)
    first, token = progress.list_jobs(store.database, Page(2))
    second, end = progress.list_jobs(store.database, Page(2, token))
    assert ([job.id for job in first + second], end) == ([cancelled, queued, done], "")
    assert [job.id for job in progress.list_jobs(store.database, Page(), ["queued", "done"])[0]] == [queued, done]


def test_servers_side_by_side_share_each_task_and_hand_it_out_once(store, any_db):
    problems = [matmul(size) for size in range(1, 13)]

    def submit(_):
        with Database(any_db) as database:
            return type(store)(database).submit(*problems)

    def work(_):
        with Database(any_db) as database:
            own = type(store)(database)
            worker, finished = own.worker(), []
            while assignment := own.claim(worker):
                finished.append((assignment.lease.task_id, own.finish(assignment)))
            return finished

    with ThreadPoolExecutor(4) as threads:
        submitted = list(threads.map(submit, range(4)))
        finished = [ending for each in threads.map(work, range(4)) for ending in each]
    assert sorted(finished) == [(task, True) for task in range(1, 13)]
    assert {store.state(job) for job in submitted} == {"done"}
