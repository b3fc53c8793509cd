import json
import os
import re
from pathlib import Path

import pytest

from tests.fleet import commands
from tests.fleet.services import free_port, wait_for
from tests.server.peers import User
from tunery.proto import tuning_pb2
from tunery.server import dispatch, tuning

GRPC, FLEET = ((Path(__file__).parents[2] / "docs" / name).read_text() for name in ("grpc.md", "fleet.md"))


def test_the_grpc_page_gives_every_call_with_its_scope():
    rows = re.findall(r"^\| (`.*?`) \| (read|tune|admin) \|", GRPC, re.MULTILINE)
    assert {call: scope for calls, scope in rows for call in re.findall(r"\w+", calls)} == tuning.SCOPES
    assert re.findall(r"^\d\. `(\w+)`", GRPC, re.MULTILINE) == list(dispatch.SCOPES)


def test_the_grpc_example_tunes_a_problem(start_server, tmp_path, capsys):
    address = start_server(lease_seconds=3600).address
    (example,) = re.findall(r"```python\n(.*?)```", GRPC, re.DOTALL)
    with commands.work(tmp_path, "worker", address):
        wait_for(lambda: User(address).ListWorkers(tuning_pb2.ListWorkersRequest()).workers, "the worker")
        exec(example.replace("127.0.0.1:7450", address), {})
    assert float(capsys.readouterr().out.split()[1]) > 0


@pytest.mark.skipif(not os.sched_getaffinity(0) >= {0, 1}, reason="the page's worker takes cores 0 and 1")
def test_the_fleet_pages_commands_work_in_order(postgresql, rabbitmq, tmp_path):
    server, worker, *rest = re.findall(r"(?<!-->\n)```sh\n(.*?)```", FLEET, re.DOTALL)
    wait = "until TUNERY_TOKEN=$(cat ops.token) tunery workers | grep idle; do sleep 0.5; done"
    stop = "kill %2; wait %2; kill %1; wait %1"
    script = "\n".join(["set -e", server, worker, wait, *rest, stop])
    with postgresql.database() as db:
        on_loopback = {
            r"postgresql://\S+": db,
            r"amqp://\S+": rabbitmq.url,
            r"DNS:tunery\.example\.com": "IP:127.0.0.1",
            r"0\.0\.0\.0|tunery\.example\.com": "127.0.0.1",
            **{f":{port}\\b": f":{free_port()}" for port in (7450, 7451, 7452)},
        }
        for pattern, replacement in on_loopback.items():
            script = re.sub(pattern, replacement, script)
        assert "example.com" not in script
        status, output = commands.run_script(script, tmp_path)
    assert status == 0, output
    assert 'tunery_lookups_total{match="exact"} 1' in output and "nothing is stale" in output
    assert len(json.loads((tmp_path / "winners.json").read_text())["answers"]) == 1
    tokens = [path.read_text().strip() for path in tmp_path.glob("*.token")]
    assert not [secret for secret in (*tokens, postgresql.PASSWORD, rabbitmq.PASSWORD) if secret in output]
