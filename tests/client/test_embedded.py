"""The embedded server and its worker, as real processes."""

import os
import threading
from dataclasses import replace

import pytest

import tunery
from tests.client.answers import assert_multiplies, matmul
from tests.client.processes import descendants, eventually, is_alive, kill, running, script
from tunery.native.machine import default_threads, team_cpus


@pytest.fixture
def started():
    """Lists the processes that have been started since the test began, optionally those of one command."""
    before = descendants()
    return lambda word="": [pid for pid, words in descendants().items() if pid not in before and word in words]


def test_a_winner_is_tuned_once_stored_and_run_by_a_later_client(started):
    problem = matmul()
    with tunery.Client() as client:
        assert not started()
        # The thread that starts the processes ends, and they must not.
        first_use = threading.Thread(target=client.lookup, args=[problem])
        first_use.start()
        first_use.join()
        (server,) = started()
        assert client.lookup(problem).match == "default"

        (answer,) = client.tune([problem], seconds=0.2).wait()
        assert started("serve") == [server]
        assert (answer.match, answer.problem, answer.target) == ("exact", problem, client.target)
        assert answer.microseconds > 0 and answer.error < 1e-5
        assert client.lookup(problem) == answer
        trials = list(client.trials(problem))
        assert answer.choice in {trial.choice for trial in trials if trial.status == "correct"}
        # Other tests may have disturbed it, and then it would be measured again.
        client.import_answers([answer := replace(answer, disturbed=False)])
    eventually(lambda: not started())

    with tunery.Client() as client:
        job = client.tune(problem, seconds=0.2)
        assert job.wait() == [answer] and job.tasks[0].reused
        assert not started("worker") and list(client.trials(problem)) == trials
        kernel = client.kernel(problem)
    assert_multiplies(kernel)
    with pytest.raises(tunery.Error, match="closed"):
        client.lookup(matmul(m=1))


def test_a_programs_helpers_have_all_its_cores_and_die_with_it_even_if_its_fork_lives(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_PROC_BIND", "true")
    source = """
        import os, sys, tunery
        client = tunery.Client()
        (problem,) = tunery.parse("--matmul 64x64:64x64")
        job = client.tune(problem, seconds=1000)
        next(status for status in job.watch() if status.running)
        if fork := os.fork():
            print(fork)
        sys.stdin.read()
    """
    with running(script(tmp_path, source)) as program:
        fork = int(program.stdout.readline())
        helpers = {pid: words for pid, words in descendants(program.pid).items() if pid != fork}
        (worker,) = (pid for pid, words in helpers.items() if "worker" in words)
        assert os.sched_getaffinity(worker) == team_cpus(default_threads())
        program.kill()
        eventually(lambda: not any(map(is_alive, helpers)))
        assert is_alive(fork)


def test_a_fork_and_its_parent_tune_at_once_and_share_their_winners(tmp_path):
    source = """
        import os, tunery
        shared, childs, parents = tunery.parse("--matmul 16x16:16x16 8x32:32x32 4x64:64x8")
        client = tunery.Client()
        client.lookup(shared)
        fork = os.fork()
        client.tune([shared, parents if fork else childs], seconds=0.1).wait()
        if fork:
            print(os.waitpid(fork, 0)[1], *(answer.match for answer in client.lookup_many([shared, childs, parents])))
            print(len(list(client.results())))
    """
    with running(script(tmp_path, source)) as program:
        assert program.stdout.read().split() == ["0", "exact", "exact", "exact", "3"]
        assert program.wait() == 0


def test_a_killed_worker_or_server_is_replaced(started):
    with tunery.Client(threads=1) as client:
        job = client.tune(matmul(), seconds=0.1)
        kill(*started("worker"))
        (answer,) = job.wait()
        assert answer.target.threads == 1
        job = client.tune(matmul(), seconds=1000)
        kill(*started("serve"))
        with pytest.raises(tunery.TuningFailed, match="embedded server died"):
            job.wait()
        assert client.lookup(matmul()) == answer


def test_a_store_that_cannot_be_opened_is_one_line(tunery_home):
    tunery_home.mkdir()
    (tunery_home / "tunery.db").write_text("not a database, but somebody's notes" * 100)
    with tunery.Client() as client, pytest.raises(tunery.Unavailable, match=r"did not start: .*tunery\.db") as caught:
        client.lookup(matmul())
    assert "\n" not in str(caught.value)
    assert (tunery_home / "tunery.db").read_text().startswith("not a database")
