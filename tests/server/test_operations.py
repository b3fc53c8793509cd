import json
import logging
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.proto.samples import HARDWARE, TARGET, matmul
from tests.server.peers import User, Worker, refused, result
from tunery.proto import tuning_pb2
from tunery.server import Settings, logs


def test_metrics_count_calls_lookups_tasks_and_workers(start_server):
    server = start_server(metrics="127.0.0.1:0", lease_seconds=3600)
    user = User(server.address)
    user.store(result(matmul(8)))
    user.lookup(matmul(8)), user.lookup(matmul(8)), user.lookup(matmul(9))
    user.tune(matmul(1), matmul(2), matmul(3))
    Worker(server.address).claim()
    with refused("NOT_FOUND"):
        user.GetJob(tuning_pb2.GetJobRequest(id=99))
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{server.metrics_address}") as page:
        families = text_string_to_metric_families(page.read().decode())
    found = {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}
    expected = {
        ("tunery_lookups_total", "exact"): 2,
        ("tunery_lookups_total", "nearest"): 1,
        ("tunery_calls_total", "GetJob", "NOT_FOUND"): 1,
        ("tunery_call_seconds_count", "Lookup"): 3,
        ("tunery_tasks", "queued", TARGET.name): 2,
        ("tunery_tasks", "running", TARGET.name): 1,
        ("tunery_workers", HARDWARE.name): 1,
        ("tunery_database_up",): 1,
    }
    assert {name: found.get(name) for name in expected} == expected


@pytest.fixture
def own_logging(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    yield
    logging.getLogger("tunery").setLevel(logging.NOTSET)


def test_json_logs_have_one_event_a_line_with_its_fields(own_logging, capsys, start_server):
    logs.configure(json=True)
    job = User(start_server().address).tune(matmul())
    events = [json.loads(line) for line in capsys.readouterr().err.splitlines()]
    assert {"level": "info", "job": job.id, "tasks": 1}.items() <= events[-1].items()


@pytest.mark.parametrize("as_json", [False, True])
def test_logs_hide_the_secrets_that_a_library_quotes(own_logging, capsys, as_json):
    logs.configure(json=as_json)
    error = ValueError("amqp://me:hunter2@host// tunery_hunter2" + "x" * 36)
    logging.getLogger("library").error("at %s", "postgresql://me:a@hunter2@host/db", exc_info=error)
    logged = capsys.readouterr().err
    assert "hunter2" not in logged
    assert "amqp://me:***@host" in logged
    assert "hunter2" not in repr(Settings(db="postgresql://me:hunter2@host", broker="amqp://me:hunter2@host"))
