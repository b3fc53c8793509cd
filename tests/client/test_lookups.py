"""Lookups through a shared server, and without it."""

import socket
import warnings
from dataclasses import replace

import pytest
from hypothesis import given, settings

import tunery
from tests.client.answers import assert_multiplies, matmul, of_an_older_build, winner
from tests.client.processes import eventually
from tests.proto.malformed import damaged
from tunery.client import lookups, sources
from tunery.client.candidates import choose
from tunery.native.kernel import build_kernel
from tunery.native.machine import local_target
from tunery.native.registry import local_build
from tunery.primitives import wire
from tunery.proto import tuning_pb2
from tunery.server import Server, Settings

pytestmark = pytest.mark.filterwarnings("error::tunery.ServiceWarning")

PATIENT = 200


@pytest.fixture
def client(server):
    with tunery.Client(server.address, timeout=PATIENT, tune_misses=False) as client:
        yield client


@pytest.fixture
def clock(monkeypatch):
    """The lookups' time, which moves only when a test adds to `clock[0]`."""
    now = [1000.0]
    for module in (lookups, sources):
        monkeypatch.setattr(module, "monotonic", lambda: now[0])
    return now


def test_each_kind_of_match_is_labelled_and_runs(client):
    exact, stale = winner(matmul()), of_an_older_build(winner(matmul(m=5)))
    other_op = tunery.Eltwise(shape=(4, 4), algorithm="relu")
    assert client.import_answers([exact, stale]) == 2
    problems = [exact.problem, stale.problem, matmul(m=26), other_op, exact.problem]
    answers = client.lookup_many(problems)
    assert [answer.match for answer in answers] == ["exact", "stale", "nearest", "default", "exact"]
    assert [answer.microseconds for answer in answers] == [12.5, 12.5, None, None, 12.5]
    assert [answer.problem for answer in answers] == problems
    assert answers[0] == exact
    for problem in problems[:3]:
        assert_multiplies(client.kernel(problem))


def test_a_winner_that_this_build_cannot_run_is_passed_over(client):
    gone, changed = winner(matmul(), solver="retired"), winner(matmul(m=999, k=999, n=1))
    client.import_answers([gone])
    assert client.lookup(gone.problem).match == "default"
    client.import_answers([replace(changed, config={**changed.config, "retired_parameter": 1})])
    answer = client.lookup(changed.problem)
    assert (answer.match, answer.config, answer.microseconds) == ("nearest", changed.config, None)


def test_problems_that_share_a_key_keep_their_own_values(client):
    halved, doubled = (matmul(scales=(tunery.Quantization("src", value=value),)) for value in (0.5, 2))
    client.import_answers([winner(halved)])
    for problem in (halved, doubled, halved):
        answer = client.lookup(problem)
        assert (answer.match, answer.problem) == ("exact", problem)


def test_a_remembered_miss_gives_way_to_someone_elses_winner(server, client, clock):
    assert client.lookup(matmul()).match == "default"
    with tunery.Client(server.address) as other:
        other.import_answers([winner(matmul())])
    assert client.lookup(matmul()).match == "default"
    clock[0] += lookups.MISS_SECONDS
    assert client.lookup(matmul()).match == "exact"


def test_a_miss_queues_one_background_job_unless_told_not_to(server, client):
    client.lookup(matmul(m=3))
    for _ in range(2):
        with tunery.Client(server.address, timeout=PATIENT) as eager:
            assert eager.lookup(matmul()).match == "default"
    (job,) = eventually(lambda: list(client.jobs()))
    assert job.background and [task.problem for task in client.job(job.id).tasks] == [matmul()]


def test_an_outage_gives_cached_answers_and_one_warning_until_it_ends(tmp_path, clock):
    known, unknown, database = winner(matmul()), matmul(m=1, k=1, n=1), tmp_path / "db"
    with Server(Settings(db=database)) as server, tunery.Client(server.address, timeout=PATIENT) as first:
        first.import_answers([known])
        first.lookup(known.problem)
    with tunery.Client(server.address, timeout=PATIENT) as client:
        with pytest.warns(tunery.ServiceWarning, match=f"cannot reach the server at {server.address}") as caught:
            for _ in range(3):
                assert client.lookup(known.problem) == known
                assert client.lookup(unknown).match == "default"
                clock[0] += lookups.EXACT_SECONDS
        assert len(caught) == 1

        with Server(Settings(db=database, listen=server.address)):
            with tunery.Client(server.address) as other:
                other.import_answers([winner(unknown)])

            def recovered():
                clock[0] += sources.RETRY_SECONDS
                return client.lookup(unknown).match == "exact"

            eventually(recovered)


def test_a_silent_server_costs_one_deadline(clock):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = tunery.Client(f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.05)
        with client, pytest.warns(tunery.ServiceWarning, match="did not answer within 0.05 s"):
            assert_multiplies(client.kernel(matmul()))
    # The client is closed, so asking the server again would raise.
    assert client.lookup(matmul(m=2)).match == "default"


def test_a_damaged_cache_is_started_afresh(server, tunery_home):
    known = winner(matmul())
    (tunery_home / "cache").mkdir(parents=True)
    (tunery_home / "cache" / "answers-v1.sqlite").write_bytes(b"junk" * 1000)
    for _ in range(2):
        with tunery.Client(server.address, timeout=PATIENT) as client:
            client.import_answers([known])
            assert client.lookup(known.problem) == known
    server.stop()
    with tunery.Client(server.address) as client, warnings.catch_warnings(action="ignore"):
        assert client.lookup(known.problem) == known


def test_lookups_work_where_no_cache_can_be_written(server, tunery_home):
    tunery_home.write_text("a file where the folder should be")
    with tunery.Client(server.address, timeout=PATIENT) as client:
        assert client.lookup(matmul()).match == "default"


_CANDIDATES = [
    tuning_pb2.Candidate(match=match, winner=wire.answer_to_proto(winner(matmul())))
    for match in (tuning_pb2.MATCH_EXACT, tuning_pb2.MATCH_NEAREST)
]


@settings(max_examples=150)
@given(damaged(_CANDIDATES))
def test_any_candidate_leads_to_a_right_kernel(candidate):
    answer = choose(matmul(), local_target(), local_build(), [candidate])
    assert_multiplies(build_kernel(answer.problem, answer.target, answer.choice))
