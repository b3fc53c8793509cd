import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from tests.fleet.services import wait_for
from tests.proto.samples import NEW_TOOLCHAIN, OTHER_HARDWARE, PROBLEMS, TOOLCHAIN, matmul
from tests.server.peers import User, Worker, lookup_request, refused, result
from tunery.primitives.target import Target
from tunery.proto import tuning_pb2 as pb
from tunery.store.database import Database

A = matmul(64, 64, 64)


def counted_misses(user):
    return [miss.count for miss in user.ListMisses(pb.ListMissesRequest()).misses]


def test_each_match_is_labelled(server):
    user = User(server.address)
    user.store(result(A, 7))
    assert user.lookup(A) == user.lookup(A, toolchain=replace(TOOLCHAIN, compiler_version="12.9")) == [("exact", 7)]
    assert user.lookup(A, toolchain=NEW_TOOLCHAIN) == [("stale", 7)]
    assert user.lookup(A, toolchain=replace(TOOLCHAIN, compiler="clang")) == [("stale", 7)]
    assert user.lookup(matmul(60, 64, 64)) == [("nearest", 7)]
    assert user.lookup(matmul(1, 4096, 4096)) == user.lookup(A, target=Target(OTHER_HARDWARE, 2)) == []


def test_a_batch_keeps_its_order_and_only_measured_candidates_have_a_time(server):
    user = User(server.address)
    user.store(result(A, microseconds=5))
    answers = user.Lookup(lookup_request(PROBLEMS[0], A, matmul(60, 64, 64), A)).answers
    assert [[each.winner.microseconds for each in answer.candidates] for answer in answers] == [[], [5], [0], [5]]


def test_the_key_is_optional_and_must_be_the_problems(server):
    user, request = User(server.address), lookup_request(A)
    user.store(result(A))
    request.queries[0].key = ""
    assert user.Lookup(request).answers[0].candidates[0].match == pb.MATCH_EXACT
    request.queries[0].key = matmul(1).key
    with refused("INVALID_ARGUMENT", "not its problem's"):
        user.Lookup(request)


def test_a_hundred_clients_that_miss_together_cause_one_task(start_server, any_db):
    addresses = [start_server(db=any_db).address for _ in range(2)]
    users, together = [User(addresses[index % 2]) for index in range(100)], threading.Barrier(100)

    def miss(user):
        together.wait()
        return user.lookup(A, tune_misses=True)

    with ThreadPoolExecutor(100) as threads:
        assert list(threads.map(miss, users)) == [[]] * 100
    wait_for(lambda: counted_misses(users[0]) == [100], "both servers to count their misses")
    (job,) = users[0].jobs()
    assert (job.total, job.priority) == (1, pb.PRIORITY_BACKGROUND)
    worker = Worker(addresses[0])
    assert worker.finish(worker.claim())
    assert (worker.claim(), users[1].lookup(A), counted_misses(users[1])) == (None, [("exact", 1)], [])


def test_a_miss_queues_nothing_unless_both_sides_want_it(start_server):
    cases = [({}, False), ({"miss_seconds": 0}, True), ({"private": True, "listen": None}, True)]
    for count, (settings, asked) in enumerate(cases, 1):
        user = User(start_server(**settings).address)
        user.lookup(A, tune_misses=asked)
        assert (counted_misses(user), user.jobs()) == ([count], [])


def test_a_lookup_does_not_wait_for_writers(start_server, any_db):
    user = User(start_server(db=any_db).address)
    user.store(result(A))
    with Database(any_db) as database, database.write():
        assert user.lookup(A) + user.lookup(matmul(60, 64, 64), tune_misses=True) == [("exact", 1), ("nearest", 1)]
