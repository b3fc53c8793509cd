"""Processes that want the same answer, and what a server lets them do."""

import os
import subprocess
import sys
import warnings
import weakref
from dataclasses import replace
from pathlib import Path

import grpc
import numpy as np
import pytest

import tunery
from tests.dashboard.pages import fetch
from tests.proto.samples import TARGET, matmul
from tests.server import peers
from tunery.primitives import wire
from tunery.primitives.target import Toolchain
from tunery.primitives.user_kernel import UserKernel
from tunery.proto import dispatch_pb2, tuning_pb2
from tunery.proto.user_kernels_pb2 import ClaimKernelRequest
from tunery.proto.user_kernels_pb2_grpc import UserKernelsStub
from tunery.server import tokens

SORT = UserKernel(name="app.sort", digest="0123", arguments=("x=float32[8]", "batch=4"))
PYTHON = Toolchain("python", "3.11.0", "user", "0.1.0")


def run_ranks(count, address, folder):
    """The winners that the ranks print, and each (process, block) that was measured."""
    (folder / "measured").write_text("")
    program = [sys.executable, Path(__file__).with_name("ranks.py"), str(count), folder]
    done = subprocess.run(program, env={**os.environ, "TUNERY_SERVER": address}, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done.stdout.splitlines(), [line.split() for line in (folder / "measured").read_text().splitlines()]


def test_eight_processes_measure_each_config_once_and_a_ninth_nothing(address, tmp_path):
    winners, measured = run_ranks(8, address, tmp_path)
    assert len(winners) == 8 and len(set(winners)) == 1
    assert sorted(block for _, block in measured) == ["1", "2", "4", "8"]
    assert run_ranks(1, address, tmp_path) == (winners[:1], [])


def test_another_process_takes_over_from_one_that_dies(address, tmp_path):
    (tmp_path / "die").touch()
    winners, measured = run_ranks(3, address, tmp_path)
    assert len(winners) == 2 and len(set(winners)) == 1
    _, second = dict.fromkeys(process for process, _ in measured)
    assert winners[0].endswith(f":{second}")


def doubling(client, **options):
    @tunery.tunable({"way": ["add", "multiply"]}, seconds=0.02, client=client, **options)
    def double(x, batch=1, *, way):
        return x + x if way == "add" else 2 * x

    return double


def test_without_its_server_a_kernel_runs_from_the_cache_or_is_tuned_here(start_server):
    server, known, new = start_server(), np.ones(4), np.ones(5)
    with tunery.Client(server.address, timeout=60) as client:
        (double := doubling(client))(known)
    server.stop(0)
    with tunery.Client(server.address) as client, pytest.warns(tunery.ServiceWarning) as caught:
        assert doubling(client).answer(known) == double.answer(known)
        first, second = doubling(client), doubling(client)
        assert first(new).tolist() == second(new).tolist() == [2] * 5
    assert first.answer(new).measured_at == second.answer(new).measured_at is not None
    assert any("going on without the server" in str(warning.message) for warning in caught)


def test_a_winner_is_in_lookups_bundles_and_the_dashboard(start_server, tmp_path):
    server, x = start_server(dashboard="127.0.0.1:0"), np.ones(4)
    with tunery.Client(server.address, timeout=60) as client:
        (double := doubling(client))(x)
        answer = double.answer(x)
        assert list(client.results()) == [answer] == [client.lookup(answer.problem)]
        assert (list(client.workers()), client.retune_stale().status.total) == ([], 0)
        with pytest.raises(tunery.Refused, match="no worker has a package that offers"):
            client.tune(answer.problem)
    tunery.write_bundle([answer], tmp_path / "bundle.json")
    assert doubling(tunery.Client(bundle=tmp_path / "bundle.json")).answer(x) == answer
    for path in ("/results?op=kernel", f"/problems/{answer.problem.key}"):
        assert "x=float64[4]" in fetch(server.dashboard_url + path).text


def test_the_nearest_winner_spares_a_new_length_the_wait(client):
    double = doubling(client, on_miss="nearest")
    for x in (np.ones(64), np.ones(80), np.ones(64, np.float32)):
        double(x)
    assert double.answer(np.ones(80)).match == "nearest"
    assert double.answer(np.ones(80)).config == double.answer(np.ones(64)).config
    assert len(list(client.results())) == 2


def test_a_config_from_outside_the_space_is_never_run(client):
    x = np.ones(4)
    (double := doubling(client))(x)
    forged = replace(double.answer(x), config={"way": "subtract"})
    assert client.import_answers([replace(forged, measured_at=forged.measured_at.replace(year=2999))])
    with pytest.warns(tunery.ServiceWarning, match="not among its configs"):
        (double := doubling(client))(x)
    assert double.answer(x).config["way"] in ("add", "multiply")


def claim(address, secret=None, problem=SORT):
    request = ClaimKernelRequest(
        problem=wire.problem_to_proto(problem),
        target=wire.target_to_proto(TARGET),
        toolchain=wire.toolchain_to_proto(PYTHON),
        host="host",
    )
    return UserKernelsStub(grpc.insecure_channel(address)).ClaimKernel(request, metadata=peers.bearer(secret))


def test_a_fork_leaves_its_parents_channel_alone(client):
    list(client.results())
    channel = weakref.ref(client._connection._open[0])
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        if not (fork := os.fork()):
            os._exit(channel() is None)
    assert os.waitpid(fork, 0)[1] == 0


def test_a_worker_is_never_handed_a_users_kernel(address):
    worker, user = peers.Worker(address), peers.User(address)
    lease = claim(address).assignment.lease
    assert not claim(address).WhichOneof("outcome")
    user.lookup(SORT, tune_misses=True)
    assert user.ListMisses(tuning_pb2.ListMissesRequest()).misses and not user.jobs()
    assert worker.FinishTask(dispatch_pb2.FinishTaskRequest(lease=lease, released=True)).accepted
    assert worker.claim() is None
    assert claim(address).HasField("assignment")


def test_the_scope_tune_reaches_users_kernels_and_no_other_task(address, tmp_path):
    peers.User(address).tune(matmul())
    lease = peers.Worker(address).claim().lease
    reader, tuner = (tokens.create(tmp_path / "tunery.db", scope, [scope]) for scope in ("read", "tune"))
    with peers.refused("PERMISSION_DENIED", "lacks the scope 'tune or worker'"):
        claim(address, reader)
    assert claim(address, tuner).HasField("assignment")
    with peers.refused("INVALID_ARGUMENT", "only a user's kernel"):
        claim(address, tuner, matmul())
    stub, as_tuner = UserKernelsStub(grpc.insecure_channel(address)), {"metadata": peers.bearer(tuner)}
    for attempt in (
        lambda: stub.FinishTask(dispatch_pb2.FinishTaskRequest(lease=lease, failure="no"), **as_tuner),
        lambda: stub.ReportTrials(dispatch_pb2.ReportTrialsRequest(lease=lease), **as_tuner),
        lambda: next(stub.HoldTask(iter([lease]), **as_tuner)),
    ):
        with peers.refused("PERMISSION_DENIED", "takes the scope 'worker'"):
            attempt()


def test_the_first_release_is_not_sent_what_it_cannot_read(address):
    user, other = peers.User(address), replace(TARGET, threads=TARGET.threads + 1)
    for target in (TARGET, other):
        user.store(peers.result(SORT, target=target, toolchain=PYTHON), peers.result(matmul(), target=target))
    as_released = tuning_pb2.ListResultsRequest(toolchain=peers.tune_request().toolchain)
    assert len(user.ListResults(as_released).results) == 2
    assert len(user.ListResults(tuning_pb2.ListResultsRequest()).results) == 4
    sides = {"old": wire.target_to_proto(TARGET), "new": wire.target_to_proto(other)}
    assert user.PairResults(tuning_pb2.PairResultsRequest(targets=sides)).total == 1
    assert user.PairResults(tuning_pb2.PairResultsRequest(targets={**sides, "every_problem": True})).total == 2
