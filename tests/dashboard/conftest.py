"""A browser, a server with made-up times, and one that has tuned for real and has met the worst names."""

import contextlib
import importlib.util
import os
import shutil
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pytest

import tunery
from tests.client.answers import of_an_older_build
from tests.client.processes import TUNERY, eventually, running
from tests.dashboard.pages import FORMULA, MARKUP, watched_page
from tests.dashboard.staged import stage
from tests.proto.samples import TARGET, matmul
from tests.server import peers
from tunery.primitives import wire
from tunery.primitives.results import Choice, Trial
from tunery.proto import dispatch_pb2
from tunery.server import Server, Settings

_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium or not importlib.util.find_spec("playwright"):
        missing = pytest.fail if os.environ.get("TUNERY_REQUIRE_SERVICES") else pytest.skip
        missing("browser tests need Playwright, and chromium on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=_OFFLINE) as opened:
        yield opened


@pytest.fixture
def page(browser):
    """It fails the test for an error in the console, which is also where a breach of the page's policy shows."""
    with watched_page(browser, permissions=["clipboard-read", "clipboard-write"]) as page:
        yield page


@pytest.fixture(scope="session")
def plain_page(browser):
    """It runs none of the page's scripts, which saves the seconds that Plotly takes to load."""
    with browser.new_context(java_script_enabled=False) as context:
        context.set_default_timeout(120_000)
        yield context.new_page()


@pytest.fixture(scope="session")
def staged(tmp_path_factory):
    settings = Settings(db=tmp_path_factory.mktemp("staged") / "db", dashboard="127.0.0.1:0", lease_seconds=3600)
    with Server(settings) as server:
        yield stage(server)


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    settings = Settings(db=tmp_path_factory.mktemp("fleet") / "db", dashboard="127.0.0.1:0", lease_seconds=3600)
    with Server(settings) as server, contextlib.ExitStack() as stack:
        client = stack.enter_context(tunery.Client(server.address, threads=1, timeout=200, tune_misses=False))
        workload = tunery.parse("--conv mb1ic16ih14oc32kh3ph1\n--matmul 24x40:40x72\n--softmax 8x64")
        with running([*TUNERY, "worker", "--server", server.address, "--threads=1", f"--name={FORMULA}"]):
            eventually(lambda: list(client.workers()))
            job = client.tune(workload, 0.3, name=MARKUP)
            answers = [replace(answer, disturbed=False, spread=0.0) for answer in job.wait()]
        before = [
            replace(a, microseconds=a.microseconds * 1e6, measured_at=a.measured_at - timedelta(1)) for a in answers
        ]
        left_behind = replace(before[1], problem=matmul(5))
        client.import_answers(of_an_older_build(replace(answer, solvers={})) for answer in [*before, left_behind])
        client.import_answers(replace(answer, target=TARGET) for answer in answers)
        client.lookup(matmul(777))
        hostile = _tune_with_markup(server, answers[0].toolchain)
        yield SimpleNamespace(url=server.dashboard_url, job=job.id, answers=answers, hostile=hostile)


def _tune_with_markup(server, toolchain):
    """Everything that a user or a worker may name holds markup."""
    problem, user = matmul(13), peers.User(server.address)
    request = peers.tune_request(problem, name=FORMULA, toolchain=toolchain)
    request.items[0].name = MARKUP
    job = user.Tune(request)
    worker = peers.Worker(server.address, TARGET, toolchain, name=MARKUP)
    choices = [Choice(MARKUP, 1, {MARKUP: value}) for value in (FORMULA, MARKUP, 3)]
    trials = [Trial(choices[0], "correct", (10.0,)), Trial(choices[1], "unchecked", (20.0,))]
    trials.append(Trial(choices[2], "crashed", detail=MARKUP))
    winner = {"choice": wire.choice_to_proto(choices[0]), "microseconds": 10, "default_microseconds": 20}
    ending = {"trials": map(wire.trial_to_proto, trials), "winner": winner}
    assert worker.FinishTask(dispatch_pb2.FinishTaskRequest(lease=worker.claim(200).lease, **ending)).accepted
    return SimpleNamespace(key=problem.key, job=job.id)
