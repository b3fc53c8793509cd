"""Commands as the processes that users run, with real workers."""

import contextlib
import json
import os
import pty
import re
import shutil
import signal
import subprocess

import pytest

import tunery
from tests.client.answers import matmul, of_an_older_build, winner
from tests.client.processes import TUNERY, descendants, eventually, is_alive, running
from tunery.client import connection
from tunery.native.machine import local_hardware, supported_isas


def test_ctrl_c_keeps_the_trials_and_leaves_nothing_running():
    with running([*TUNERY, "tune", matmul(), "--seconds=1000"], stderr=subprocess.PIPE) as tuning:
        with tunery.Client() as client:
            eventually(lambda: next(client.trials(matmul()), None))
            helpers = descendants(tuning.pid)
            tuning.send_signal(signal.SIGINT)
            assert "its trials are kept" in tuning.stderr.read()
            assert tuning.wait() == 130
            assert [job.state for job in client.jobs()] == ["cancelled"] and list(client.trials(matmul()))
        eventually(lambda: not any(map(is_alive, helpers)))


@pytest.mark.skipif(
    os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") > 200e9, reason="nothing is too large here"
)
def test_a_terminal_gets_a_table_and_a_failure_does_not_stop_the_rest():
    too_large = "--matmul 140000x140000:140000x140000_nhuge"
    controller, terminal = pty.openpty()
    options = {"stdout": terminal, "stderr": terminal, "env": {**os.environ, "COLUMNS": "160", "TERM": "xterm"}}
    with running([*TUNERY, "tune", too_large, f"{matmul()}_nsmall", "--seconds=0.1"], **options) as tuning:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # how a terminal says that it is closed
            while chunk := os.read(controller, 4096):
                shown += chunk
        os.close(controller)
        assert tuning.wait() == 1
    *_, header, row, failure = (line for line in shown.decode().splitlines() if "marked ~" not in line)
    assert "GFLOP/s" in header and "vs default" in header and "\t" not in header
    assert row.startswith("small ") and re.search(r" \d+\.\d+x ", row)
    assert failure.startswith("tunery: cannot tune huge") and "memory" in failure


@pytest.mark.skipif(len(supported_isas()) < 2, reason="this processor has one instruction set")
def test_a_small_fleet_tunes_two_classes_and_retunes_what_is_stale(command, monkeypatch):
    with running([*TUNERY, "serve", "--listen=127.0.0.1:0", "--log-json"], stderr=subprocess.PIPE) as server:
        monkeypatch.setenv("TUNERY_SERVER", server.stdout.readline().split()[-1])
        older = {**os.environ, "TUNERY_MAX_ISA": "portable"}
        with running([*TUNERY, "worker", "--name=older"], env=older) as worker:
            eventually(lambda: len(command("workers", "--json").json["workers"]) == 2)
            classes = {local_hardware().name, local_hardware("portable").name}
            assert {row["class"] for row in command("workers").rows} == classes

            tuned = command("tune", matmul(), "--hardware=all", "--seconds=0.1", "--json").json["answers"]
            by_isa = {answer["target"]["hardware"]["isa"]: answer for answer in tuned}
            assert len(by_isa) == 2
            for isa, answer in by_isa.items():
                with monkeypatch.context() as patch:
                    patch.setenv("TUNERY_MAX_ISA", isa)
                    (found,) = command("lookup", matmul(), "--json", "--timeout=200").json["answers"]
                assert found["match"] == "exact" and found.items() <= answer.items()
            worker.terminate()
            assert worker.wait() == 0

        stale = of_an_older_build(winner(matmul(m=5)))
        with tunery.Client() as client:
            client.import_answers([stale])
            assert [row["descriptor"] for row in command("retune", "--stale").rows] == [str(stale.problem)]
            assert stale.choice in {trial.choice for trial in client.trials(stale.problem)}
        assert "nothing is stale" in command("retune", "--stale").err
        losers = command("prune", "--days=0", "--dry-run", "--json").json["trials"]
        assert losers == command("prune", "--days=0", "--json").json["trials"]
        assert command("prune", "--days=0").out == "deleted 0 losing trials\n"

        helpers = descendants(server.pid)
        server.terminate()
        assert all("message" in json.loads(line) for line in server.stderr)
        assert server.wait() == 0
        eventually(lambda: not any(map(is_alive, helpers)))


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_tls_and_tokens_let_in_only_those_with_both(command, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "_RETRY_PAUSES", [])
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=tunery"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(["openssl", *request.split(), *names], check=True, capture_output=True)
    secret = command("token", "create", "reader", "--scopes=read").out.strip()
    serve = [*TUNERY, "serve", "--listen=127.0.0.1:0", "--no-worker", "--tls-cert", certificate, "--tls-key", key]
    with running(serve) as server:
        address = server.stdout.readline().split()[-1]
        monkeypatch.setenv("TUNERY_SERVER", address)
        command("jobs").assert_refused("grpcs://")
        command("jobs", f"--server=grpcs://{address}").assert_refused("certificate is not trusted")
        monkeypatch.setenv("TUNERY_CA_FILE", str(certificate))
        command("jobs").assert_refused("needs a token")
        monkeypatch.setenv("TUNERY_TOKEN", secret)
        assert command("lookup", matmul(), "--timeout=200").rows[0]["match"] == "default"
        command("tune", matmul()).assert_refused("lacks the scope 'tune'")
        assert secret not in command("tune", "--help").out

        command("token", "revoke", "reader")
        command("lookup", matmul(), "--timeout=200").assert_refused("revoked")
    (row,) = command("token", "list").rows
    assert (row["name"], row["scopes"]) == ("reader", "read") and row["revoked_at"]
