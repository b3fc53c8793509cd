"""The pages' data, CSV, refusals and access rules."""

import base64
import csv
import io
import signal
import ssl
import subprocess
import sys

import pytest

import tunery
from tests.client.processes import TUNERY, running
from tests.dashboard.pages import FORMULA, MARKUP, data, fetch
from tests.proto.samples import TARGET, matmul
from tests.server import peers
from tunery.primitives.results import Choice, Trial
from tunery.server import tokens
from tunery.server.dashboard.pages.problem import rank_parameters

ANY_PORT = "127.0.0.1:0"


def test_json_has_what_tuning_found(fleet):
    conv = fleet.answers[0]
    found = data(f"{fleet.url}/problems/{conv.problem.key}?target={conv.target.name}")
    (winner,) = (each for each in found["winners"] if each["target"]["name"] == conv.target.name)
    assert (winner["microseconds"], winner["config"]) == (conv.microseconds, conv.config)
    assert tunery.parse(found["problem"])[0] == conv.problem
    seconds = [trial["seconds"] for trial in found["search"]["trials"]]
    assert seconds == sorted(seconds) and str(conv.choice) in {each["choice"] for each in found["search"]["trials"]}
    assert data(f"{fleet.url}/jobs/{fleet.job}")["job"]["name"] == MARKUP


def test_csv_keeps_names_from_becoming_formulas(fleet):
    rows = list(csv.DictReader(io.StringIO(fetch(f"{fleet.url}/results.csv").text)))
    assert {row["worker"] for row in rows} == {f"'{FORMULA}", MARKUP}
    assert not any(cell.startswith(("=", "+", "-", "@")) for row in rows for cell in row.values())


def test_pages_and_csv_have_every_result_once(start_server):
    server = start_server(dashboard=ANY_PORT)
    peers.User(server.address).store(*(peers.result(matmul(m), microseconds=m) for m in range(1, 1051)))
    times, token = [], "900"
    while token:
        found = data(f"{server.dashboard_url}/results?sort=microseconds&page={token}")
        times, token = times + [each["microseconds"] for each in found["results"]], found["next_page"]
    assert times == list(range(901, 1051))
    rows = csv.DictReader(io.StringIO(fetch(f"{server.dashboard_url}/results.csv?sort=-microseconds").text))
    assert [float(row["microseconds"]) for row in rows] == list(range(1050, 0, -1))


def test_parameters_rank_by_what_another_value_costs():
    times = {(1, "x"): 100, (2, "x"): 110, (1, "y"): 200, (2, "y"): 150}
    trials = [Trial(Choice("s", 1, {"a": a, "b": b, "c": 0}), "unchecked", (time,)) for (a, b), time in times.items()]
    assert [(each["name"], each["cost"]) for each in rank_parameters(trials, trials[0].choice)] == [
        ("b", 1.5),
        ("a", 1.1),
    ]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/nowhere", 404, "no such page"),
        ("/problems/1-0", 404, "no problem has the key"),
        ("/problems/%00", 400, "key is missing"),
        ("/jobs/99", 404, "no job 99"),
        (f"/jobs/{'9' * 30}", 400, "whole number"),
        ("/results?sort=name", 400, "not one of"),
        ("/results?page=-1", 400, "page_token"),
        ("/results.csv?type=%3Cb%3E", 400, "&lt;b&gt;"),
        ("/results?threads=many", 400, "whole number"),
        ("/workloads/99", 404, "no job 99"),
        ("/workloads/1?target=nowhere", 400, "target must be one of"),
        ("/misses?page=x", 400, "page_token"),
        ("/compare?noise=1000.5", 400, "between 0 and 1000"),
        ("/compare?old=nothing", 400, "old must be one of"),
        (f"/compare?old={TARGET.name}&new={TARGET.name}&job=99", 404, "no job 99"),
        ("/compare?noise=nan", 400, "number of percent"),
    ],
)
def test_a_bad_address_is_refused_with_its_cause(fleet, path, status, cause):
    response = fetch(fleet.url + path)
    assert (response.status, cause in response.text) == (status, True), response.text


def test_it_only_reads_and_only_under_its_own_name(fleet):
    assert fetch(f"{fleet.url}/jobs", method="POST").status == 405
    assert fetch(f"{fleet.url}/", {"Host": "elsewhere.example"}).status == 403
    assert fetch(f"{fleet.url}/", {"Host": "localhost:8000"}).status == 200
    for path in ("/", "/nowhere", "/static/dashboard.js"):
        policy = fetch(fleet.url + path).headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'; script-src 'self';") and "unsafe" not in policy


def test_it_needs_the_servers_tls_and_tokens(start_server, certificate, tmp_path):
    db, tls = tmp_path / "tunery.db", ssl.create_default_context(cafile=certificate["tls_cert"])
    reader, worker = tokens.create(db, "reader", ["read"]), tokens.create(db, "worker", ["worker"])
    url = start_server(dashboard=ANY_PORT, **certificate).dashboard_url

    def status(authorization, path="/"):
        return fetch(url + path, {"Authorization": authorization}, tls=tls).status

    assert url.startswith("https://") and fetch(f"{url}/", tls=tls).headers["WWW-Authenticate"].startswith("Basic")
    assert [status("", path) for path in ("/results.csv", "/jobs?format=json", "/static/icon.svg")] == [401] * 3
    basic = f"Basic {base64.b64encode(f'anyone:{reader}'.encode()).decode()}"
    given = (f"Bearer {reader}", basic, f"Bearer {worker}", "Bearer wrong", "Basic ?A")
    assert list(map(status, given)) == [200, 200, 403, 401, 401]
    tokens.revoke(db, "reader")
    assert status(basic) == 401


def test_it_refuses_to_listen_in_the_open_or_on_a_taken_port(start_server):
    with pytest.raises(tunery.Error, match="beyond loopback, needs TLS"):
        start_server(dashboard="0.0.0.0:0")
    with pytest.raises(tunery.Error, match=r"cannot serve the dashboard .* in use"):
        start_server(dashboard=start_server(dashboard=ANY_PORT).dashboard_url.removeprefix("http://"))


@pytest.mark.parametrize(
    "words", [["dashboard", "--listen"], ["serve", "--no-worker", "--listen", ANY_PORT, "--dashboard"]]
)
def test_both_commands_serve_the_embedded_store(words, start_server, tunery_home):
    peers.User(start_server(db=tunery_home / "tunery.db").address).store(peers.result(matmul()))
    with running([*TUNERY, *words, ANY_PORT]) as process:
        url = next(line.split()[-1] for line in process.stdout if line.startswith("dashboard on "))
        assert data(f"{url}/")["totals"]["tuned"] == 1
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0


def test_a_server_without_one_loads_none_of_its_libraries(tmp_path):
    program = "import sys; from tunery.server import *; Server(Settings(db=sys.argv[1])).stop(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program, tmp_path / "db"], text=True).split()
    assert "sqlalchemy" in loaded and not {"starlette", "uvicorn", "jinja2", "plotly"} & set(loaded)
