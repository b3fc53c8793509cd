"""The dashboard as a team runs it: on PostgreSQL, behind TLS and tokens, with real workers of two builds."""

import resource
import shlex
import subprocess
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pytest

import tunery
from tests.client.processes import eventually, running
from tests.compare.builds import slower_build
from tests.dashboard.pages import cells, shell_environment, watched_page
from tests.proto.samples import matmul
from tunery.reports.comparison import build_name
from tunery.server import Server, Settings, tokens

pytest.importorskip("playwright.sync_api")

MISSED = [matmul(24, 40, 72), tunery.parse("--softmax 8x64")[0]]
HUGE = matmul(1 << 16, 1 << 8, 1 << 19)


@pytest.fixture(scope="module")
def team(browser, postgresql, certificate):
    with postgresql.database() as db:
        reader, admin = tokens.create(db, "lead", ["read"]), tokens.create(db, "admin", ["admin"])
        login = {"http_credentials": {"username": "lead", "password": reader}, "ignore_https_errors": True}
        with (
            Server(Settings(db=db, dashboard="127.0.0.1:0", **certificate)) as server,
            watched_page(browser, **login) as page,
        ):
            access = {"token": admin, "ca_file": certificate["tls_cert"], "timeout": 200, "tune_misses": False}
            with tunery.Client(server.address, threads=1, cold_weights=True, **access) as client:
                client.lookup_many(MISSED)
                environment = shell_environment(TUNERY_TOKEN=admin, TUNERY_CA_FILE=str(certificate["tls_cert"]))
                yield SimpleNamespace(
                    url=server.dashboard_url, address=server.address, page=page, client=client, environment=environment
                )


@pytest.fixture(scope="module")
def pasted(team):
    """Does what the page of misses says, and then gives that worker a task that it cannot do."""
    assert team.page.goto(f"{team.url}/misses").ok
    tune, start_worker = team.page.locator(".missed code").all_text_contents()
    with running(["env", *shlex.split(start_worker)], env=team.environment) as worker:
        resource.prlimit(worker.pid, resource.RLIMIT_AS, (64 << 30, 64 << 30))  # however large this machine is
        eventually(lambda: list(team.client.workers()))
        subprocess.run(f"{tune} --seconds 0.05", shell=True, env=team.environment, check=True)
        job = team.client.tune([*MISSED, HUGE], 0.05, name="too much")
        with pytest.raises(tunery.TuningFailed):
            job.wait()
        worker.terminate()
        worker.wait()
    return job


def test_a_browser_without_a_token_sees_nothing(browser, team):
    with browser.new_context(ignore_https_errors=True) as context:
        assert team.url.startswith("https://") and context.request.get(f"{team.url}/workloads").status == 401


def test_pasting_what_the_page_offers_makes_those_misses_exact(team, pasted):
    assert [answer.match for answer in team.client.lookup_many(MISSED)] == ["exact"] * 2
    team.page.goto(f"{team.url}/misses")
    assert "No lookup has gone without a winner" in team.page.locator("main").inner_text()


def test_a_failed_task_shows_its_reason_in_its_job_and_its_workload(team, pasted):
    page = team.page
    page.goto(f"{team.url}/jobs/{pasted.id}")
    assert page.locator(".badge").all_inner_texts() == ["failed", "done", "done", "failed"]
    assert "too large for the worker's memory" in cells(page.locator("tbody tr").last)[0]
    page.goto(f"{team.url}/workloads/{pasted.id}")
    assert cells(page.locator("#machines tbody tr"))[1] == "<1% 2 of 3 problems"
    first = cells(page.locator("#parts tbody tr").first)
    assert "too large for the worker's memory" in first[0] and first[-1] == "untuned failed"


def test_a_comparison_finds_a_build_that_is_really_slower(team, pasted, tmp_path):
    slower = [slower_build(tmp_path / "build", 20), "-m", "tunery.cli", "worker", "--threads=1"]
    with running([*slower, "--server", team.address], env=team.environment):
        eventually(lambda: len(list(team.client.workers())) == 2)
        team.client.tune(MISSED[0], 0.05, force=True).wait()
    # Other tests disturb these times, but by far less than the slowdown.
    later = timedelta(milliseconds=1)
    measured = team.client.results(MISSED[0])
    team.client.import_answers(
        replace(a, disturbed=False, spread=0.0, measured_at=a.measured_at + later) for a in measured
    )
    old, new = sorted(team.client.results(MISSED[0]), key=lambda answer: answer.measured_at)

    page = team.page
    page.goto(f"{team.url}/compare")
    page.select_option("[name=old]", build_name(old.toolchain))
    page.select_option("[name=new]", build_name(new.toolchain))
    with page.expect_navigation():
        page.get_by_role("button", name="Compare").click()
    assert page.locator(".badge").all_inner_texts() == ["slower"] * 2
    assert cells(page.locator("tbody tr"))[0].startswith(str(MISSED[0]))
