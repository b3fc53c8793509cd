"""Callers claim their own kernels' tasks, and are no part of the fleet."""

from tests.proto.samples import TARGET
from tunery.primitives.builds import Build
from tunery.primitives.target import Toolchain
from tunery.primitives.user_kernel import UserKernel
from tunery.proto.tuning_pb2 import ListResultsRequest
from tunery.store import assignments, leases, overview, results, user_kernels, workers

BUILD = Build(Toolchain("triton-3.6", "3.6.0", "user", "0.1.0"))
CALLER = user_kernels.Caller(UserKernel(name="sort", digest="0"), TARGET, BUILD, 1.0, "host", "rank", None)


def claim(store, **changes):
    return user_kernels.claim(store.database, CALLER._replace(**changes), 3600)


def test_one_caller_measures_and_its_winner_stands_for_its_budget_and_compiler(store):
    worker, first = store.worker(), claim(store)
    assert claim(store) is None
    assert store.finish(assignments.assignment_of(store.database, first), disturbed=True)
    assert claim(store).worker == "rank"
    assert [result.stale for result in results.list_results(store.database, ListResultsRequest())[0]] == [False]
    with store.database.read() as connection:
        assert BUILD not in workers.newest_builds(connection).values()
    for changes in ({"seconds": 2.0}, {"build": Build(Toolchain("triton-3.7", "3.7.0", "user", "0.1.0"))}):
        assert leases.abandon(store.database, assignments.assignment_of(store.database, claim(store, **changes)).lease)
        assert overview.has_queued_tasks(store.database) and store.claim(worker) is None
    user_kernels.cancel_unheld(store.database)
    assert not overview.has_queued_tasks(store.database)
