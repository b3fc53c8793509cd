"""Jobs on a shared server."""

import pytest

import tunery
from tests.client.answers import matmul, winner
from tunery.client.budgets import budgets
from tunery.server import Server, Settings


@pytest.fixture
def client(server):
    with tunery.Client(server.address) as client:
        yield client


def test_a_job_without_a_worker_says_so_waits_and_can_be_cancelled(client):
    known = winner(matmul())
    client.import_answers([known])
    job = client.tune([matmul(m=2), known.problem], seconds=known.seconds, name="two")
    with pytest.warns(tunery.ServiceWarning, match=f"no live worker serves {client.target.name}"):
        assert next(job.watch()).unserved == (client.target,)
    with pytest.raises(tunery.Timeout, match="1 of 2"):
        job.wait(timeout=0)

    client.job(job.id).cancel()
    with pytest.raises(tunery.TuningFailed, match="cancelled with 1 of 2") as caught:
        job.wait()
    assert [(task.state, task.answer) for task in caught.value.tasks] == [("cancelled", None), ("done", known)]
    assert [(each.id, each.name, each.state) for each in client.jobs()] == [(job.id, "two", "cancelled")]


@pytest.mark.filterwarnings("ignore::tunery.ServiceWarning")
def test_a_job_is_followed_through_a_restart_of_the_server(tmp_path):
    with Server(Settings(db=tmp_path / "db")) as server:
        client = tunery.Client(server.address)
        job = client.tune(matmul())
    with pytest.warns(tunery.ServiceWarning, match="still waiting"), pytest.raises(tunery.Timeout):
        job.wait(timeout=0)
    with Server(Settings(db=tmp_path / "db", listen=server.address)), client:
        updates = job.watch()
        assert next(updates).state == "queued"
        client.job(job.id).cancel()
        assert list(updates)[-1].state == "cancelled"


def test_logged_time_decides_each_problems_share(client):
    hot, cold, unlogged = problems = [matmul(m=m) for m in (1, 2, 3)]
    workload = tunery.Workload(dict.fromkeys(problems, 7), names={hot: "hot"}, logged_milliseconds={hot: 9, cold: 1})
    tasks = client.tune(workload, seconds=4).tasks
    assert [(task.problem, task.seconds) for task in tasks] == [(hot, 6.4), (cold, 1.6), (unlogged, 4)]
    assert (tasks[0].name, tasks[0].count) == ("hot", 7)


def test_a_share_has_a_floor_and_a_ceiling():
    hot, cold = matmul(m=1), matmul(m=2)
    workload = tunery.Workload({hot: 1, cold: 1}, logged_milliseconds={hot: 1e9, cold: 1e-9})
    assert budgets(workload, 4) == [7, 1]
    assert budgets(workload, 3600) == [3600, 900]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda client: client.tune([]), "nothing to tune"),
        (lambda client: client.tune("--matmul 2x2:2x2"), "not a str; tunery.parse"),
        (lambda client: client.lookup(tunery.parse("--matmul 2x2:2x2")), "not a Workload; take one"),
        (lambda client: client.tune(matmul(), seconds=0), "seconds must be a number above 0"),
        (lambda client: client.tune(matmul(), seconds=float("nan")), "seconds must be"),
        (lambda client: client.tune(matmul(), hardware="cray"), "cray"),
        (lambda client: client.job(12345), "12345"),
        (lambda _: tunery.Client(threads=0), "threads must be"),
        (lambda _: tunery.Client(device="abacus"), "abacus"),
        (lambda _: tunery.Client("no-port"), "HOST:PORT"),
    ],
)
def test_a_mistake_is_an_error_that_names_it(client, call, cause):
    with pytest.raises(tunery.Error, match=cause):
        call(client)
