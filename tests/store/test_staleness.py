"""Which winners count as current, and when one is measured again."""

from dataclasses import replace

import pytest
from sqlalchemy import update

from tests.proto.samples import PROBLEMS, TARGET, TOOLCHAIN, matmul
from tests.server import peers
from tunery.primitives import wire
from tunery.primitives.builds import Build, SolverEntry, solver_set_of
from tunery.proto.results_pb2 import Winner
from tunery.store import endings, overview, tables, winners
from tunery.store.errors import Conflict, NotFound

MATMUL, CONV = matmul(1), PROBLEMS[1]


def build(compiler_version="12.2.0", **revisions):
    ops = {"gemm": ("matmul", "conv"), "winograd": ("conv",), "softmax": ("softmax",), "plugin": ("matmul",)}
    revisions = {"gemm": 1, "winograd": 1, "softmax": 1, **revisions}
    solvers = tuple(SolverEntry(name, revision, ops[name]) for name, revision in revisions.items())
    return Build(replace(TOOLCHAIN, solver_set=solver_set_of(solvers), compiler_version=compiler_version), solvers)


FIRST = build()


def served(store, problem=MATMUL):
    (winner, *_) = winners.find(store.database, [problem.key], TARGET)[problem.key]
    return tile(Winner.FromString(winner.message)), winner.disturbed


def tile(winner):
    return winner.choice.config["tile"].number


def test_only_the_winners_of_an_op_whose_solvers_changed_are_stale(store):
    worker = store.worker(toolchain=FIRST, server="private")
    for problem in (MATMUL, CONV):
        store.tune(problem, worker, toolchain=FIRST, server="private")
    for later, stale in [
        (build(softmax=2), [False, False]),
        (build(winograd=2), [False, True]),
        (build(plugin=1), [True, False]),
        (build(gemm=2), [True, True]),
        (build(compiler_version="13.1"), [True, True]),
        (Build(build(softmax=2).toolchain), [True, True]),  # it lists no solvers, and would call them stale itself
    ]:
        assert [each.stale for each in store.results(toolchain=wire.build_to_proto(later))] == stale
        assert overview.overview(store.database, later).targets[0].stale == sum(stale)
        tasks = store.tasks(store.submit(MATMUL, CONV, toolchain=later))
        assert [not task.HasField("winner") for task in tasks] == stale
        assert not any(task.stale for task in tasks)


def test_a_worker_may_uphold_a_doubted_winner(store):
    store.tune(MATMUL, store.worker(toolchain=FIRST), tile=7, toolchain=FIRST)
    later = build(plugin=1)
    worker, job = store.worker(toolchain=later), store.submit(MATMUL, toolchain=later)
    assignment = store.claim(worker)
    assert dict(assignment.doubted.solvers) == {"gemm": 1}
    with pytest.raises(Conflict):
        endings.uphold(store.database, assignment.lease, assignment.doubted_id + 1)
    assert endings.uphold(store.database, assignment.lease, assignment.doubted_id)
    (task,) = store.tasks(job)
    assert (store.state(job), tile(task.winner), task.stale) == ("done", 7, False)
    for each in (FIRST, later, build(plugin=1, softmax=2)):
        assert [result.stale for result in store.results(toolchain=wire.build_to_proto(each))] == [False]
    store.submit(MATMUL, toolchain=later, force=True)
    assert not store.claim(worker).doubted_id


def test_a_disturbed_winner_is_served_and_measured_again_in_full(store):
    worker = store.worker()
    job = store.submit(MATMUL, seconds=10)
    store.finish(store.claim(worker), 1, disturbed=True)
    assert (store.state(job), served(store), store.claim(worker)) == ("done", (1, True), None)
    store.submit(MATMUL, seconds=3)
    again = store.claim(worker)
    assert (again.seconds, again.HasField("incumbent"), list(again.similar)) == (3, False, [peers.choice(1)])
    store.finish(again, 2)
    assert served(store) == (2, False)
    assert (store.state(store.submit(MATMUL)), store.state(store.submit(MATMUL, seconds=10))) == ("done", "queued")


@pytest.mark.parametrize("asking", [{"force": True}, {"seconds": 10}])
def test_a_disturbed_round_leaves_a_sound_winner_in_place(store, asking):
    store.tune(MATMUL, store.worker(toolchain=FIRST), tile=1, toolchain=FIRST)
    for each in (FIRST, build(softmax=2)):
        worker, job = store.worker(toolchain=each), store.submit(MATMUL, toolchain=each, **asking)
        store.finish(store.claim(worker), 2, disturbed=True)
        assert (store.state(job), tile(store.tasks(job)[0].winner), served(store)) == ("done", 1, (1, False))
    assert [tile(each.winner) for each in store.results()] == [1]


def test_a_machine_that_is_always_busy_is_measured_ever_more_rarely(store):
    worker = store.worker()

    def rounds_in_five_starts(seconds_later):
        with store.database.write() as connection:
            connection.execute(update(tables.results).values(measured_at=tables.results.c.measured_at - seconds_later))
        rounds = 0
        for _ in range(5):
            store.submit(MATMUL)
            if assignment := store.claim(worker):
                rounds += store.finish(assignment, disturbed=True)
        return rounds

    assert [rounds_in_five_starts(seconds) for seconds in (0, 61, 61, 241)] == [3, 1, 0, 1]
    assert store.state(store.submit(MATMUL, force=True)) == "queued"


def test_an_import_prefers_a_sound_winner_to_a_later_one(store):
    assert store.add(peers.result(MATMUL, 1, at=2000, disturbed=True)) == 1
    assert store.add(peers.result(MATMUL, 2, at=1000), peers.result(MATMUL, 3, at=3000, disturbed=True)) == 1
    assert store.add(peers.result(MATMUL, 4, at=4000, disturbed=True)) == 0
    assert store.add(peers.result(MATMUL, 5, at=5000, restricted=True)) == 0
    assert served(store) == (2, False)


def test_a_run_of_named_solvers_answers_only_its_own_kind_of_request(store):
    old, new = store.worker(), store.worker(toolchain=FIRST)
    named = {"toolchain": FIRST, "solvers": ["gemm"]}
    job, everything = store.submit(CONV, **named), store.submit(CONV)
    assignment = store.claim(old)
    assert (list(assignment.solvers), store.claim(store.worker())) == ([], None)
    store.finish(assignment, 1)
    assignment = store.claim(new)
    assert (list(assignment.solvers), assignment.HasField("incumbent")) == (["gemm"], False)
    store.finish(assignment, 2)
    winner = store.tasks(job)[0].winner
    assert (tile(winner), winner.restricted, dict(winner.solvers)) == (2, True, {"gemm": 1})
    assert (served(store, CONV), tile(store.tasks(everything)[0].winner)) == ((1, False), 1)
    assert tile(store.tasks(store.submit(CONV, **named))[0].winner) == 2
    assert store.state(store.submit(CONV, toolchain=FIRST)) == "queued"
    assert store.state(store.submit(CONV, toolchain=FIRST, solvers=["winograd"])) == "queued"
    with pytest.raises(NotFound, match="no solver 'gem'; known: gemm, softmax, winograd"):
        store.submit(CONV, toolchain=FIRST, solvers=["gemm", "gem"])
