"""Commands that need no worker."""

import csv
import io
import socket
import sys

import pytest

import tunery
from tests.client.answers import matmul, winner
from tunery.cli.main import COMMANDS
from tunery.client import connection

LOG = """\
Loading the model...
onednn_verbose,exec,cpu,matmul,ref,undef,src_f32::blocked:ab:f0 wei_f32::blocked:ab:f0 dst_f32::blocked:ab:f0,,,4x8:8x2,1.5
onednn_verbose,exec,cpu,matmul,ref,undef,src_f32::blocked:ab:f0 wei_f32::blocked:ab:f0 dst_f32::blocked:ab:f0,,,4x8:8x2,1.5
onednn_verbose,exec,cpu,matmul,ref,undef,src_f32::blocked:ab:f0 wei_f32::blocked:ab:f0 dst_f32::blocked:ab:f0,,,9x8:8x2,1
onednn_verbose,exec,cpu,shuffle,ref,forward_training,data_f32::blocked:ab:f0,,axis:1 group:2,4x8,0.5
"""  # noqa: E501


@pytest.fixture
def shared_server(server, monkeypatch):
    monkeypatch.setenv("TUNERY_SERVER", server.address)
    with tunery.Client() as client:
        client.import_answers([winner(matmul(), peak_gflops=100)])


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(command, name):
    assert f"  {name} " in command().out
    outcome = command(name, "--help")
    assert outcome.status == 0 and outcome.out.startswith(f"usage: tunery {name}")


def test_describe_accounts_for_every_line_of_a_log(command, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(LOG.encode())))
    outcome = command("describe", "-")
    rows = [(row["calls"], row["logged ms"], row["of time"]) for row in outcome.rows]
    assert rows == [("2", "3.000", "75.0%"), ("1", "1.000", "25.0%")]
    assert "skipped <stdin>:5" in outcome.err and "shuffle" in outcome.err


def test_inputs_of_each_kind_merge_with_options_between_them(command, tmp_path):
    (tmp_path / "my shapes").write_text("mb1ic4oc2\nmb3ic4oc2\n")
    document = command("describe", tmp_path / "my shapes", "--op", "ip", "mb1ic4oc2", "--json", "--ip mb5ic4oc2").json
    found = [(each["inputs"]["src"]["shape"], each["count"]) for each in document["problems"]]
    assert found == [([1, 4], 2), ([3, 4], 1), ([5, 4], 1)]


@pytest.mark.parametrize("on_terminal", [False, True])
def test_a_name_is_shown_as_text(command, monkeypatch, on_terminal):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: on_terminal)
    monkeypatch.setenv("COLUMNS", "200")
    out = command("describe", '--matmul 2x2:2x2_n"[red]a\x1b[2J"').out
    assert "[red]a" in out and "\x1b[2J" not in out
    assert ("\t" in out) != on_terminal


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["tnue"], "unknown command 'tnue'"),
        (["tune"], "INPUT"),
        (["tune", "--matmul 2x2:2x2", "--secs=3"], "unknown argument --secs"),
        (["tune", "--conv", "mb1ic1ih1oc1kh1"], "goes in quotes"),
        (["tune", "--matmul 2x2:2x2", "--seconds", "-1"], "seconds must be"),
        (["tune", "--matmul 2x2:2x2", "--seconds", "soon"], "soon"),
        (["tune", "--matmul 2x3:4x5"], "3 columns"),
        (["tune", "--matmul --colour=red 2x2:2x2"], "--colour"),
        (["lookup", "missing.log"], "cannot read missing.log"),
        (["lookup", "my run.log"], "cannot read my run.log"),
        (["jobs", "--cancel"], "need a job's id"),
        (["jobs", "99"], "99"),
        (["export", "bundle.json"], "--output bundle.json"),
        (["export", "-o", "no/such/folder/bundle.json"], "cannot write"),
        (["import", "missing.json"], "cannot read missing.json"),
        (["prune", "--days", "-1"], "days must be"),
        (["token", "create"], "needs a name"),
    ],
)
@pytest.mark.usefixtures("shared_server")
def test_a_mistake_is_one_line(command, words, cause):
    command(*words).assert_refused(cause)


def test_an_unreachable_server_is_one_line(command, monkeypatch):
    monkeypatch.setattr(connection, "_RETRY_PAUSES", [0])
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        server = f"--server=127.0.0.1:{deaf.getsockname()[1]}"
        command("tune", matmul(), server).assert_refused("nothing listens there")
        outcome = command("lookup", matmul(), server, "--timeout=200")
    outcome.assert_refused("nothing listens there")
    assert "\tdefault\t" in outcome.out


@pytest.mark.usefixtures("shared_server")
def test_lookup_shows_what_was_measured(command):
    exact, nearest = command("lookup", matmul(), matmul(m=25), "--timeout=200").rows
    shown = [exact[column] for column in ("match", "time", "GFLOP/s", "of peak", "vs default", "error")]
    assert shown == ["exact", "12.5 us", "11.1", "11%", "2.00x", "1e-07"]
    assert (nearest["match"], nearest["time"]) == ("nearest", "")
    assert command("jobs", "--json").json == {"jobs": []}


@pytest.mark.usefixtures("shared_server")
def test_a_background_job_is_listed_and_cancelled(command):
    job = command("tune", matmul(m=3), "--background", "--name", "nightly").out.strip()
    (row,) = command("jobs").rows
    assert (row["id"], row["state"], row["name"]) == (job, "queued", "nightly") and row["no worker for"]
    assert command("jobs", job, "--cancel", "--json").json["state"] == "cancelled"
    assert command("jobs", job, "--wait").status == 1


@pytest.mark.usefixtures("shared_server")
def test_winners_travel_in_a_bundle_to_another_store(command, tmp_path, monkeypatch):
    bundle, table = tmp_path / "bundle.json", tmp_path / "winners.CSV"
    assert "left out 1 problem" in command("export", matmul(), matmul(m=1), "-o", bundle).err
    assert command("export").out == bundle.read_text()
    command("export", "--output", table)
    assert [row["microseconds"] for row in csv.DictReader(table.read_text().splitlines())] == ["12.5"]
    assert command("import", bundle, "--json").json == {"imported": 0, "already_there": 1}

    monkeypatch.delenv("TUNERY_SERVER")
    pinned = command("lookup", matmul(), "--bundle", bundle, "--json").json
    assert pinned["answers"][0]["match"] == "exact"
    assert command("import", bundle).out == "imported 1 answer\n"
    assert command("lookup", matmul(), "--json").json == pinned


def test_a_narrow_terminal_keeps_a_long_descriptor_whole(command, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "40")
    problem = tunery.parse("--conv --dt=bf16 --attr-post-ops=sum+relu mb1ic64ih56oc64kh3ph1")[0]
    header, descriptor, numbers, tensors = command("describe", problem).out.splitlines()
    assert (header.split(), descriptor, numbers.split()) == (["calls", "MFLOP"], str(problem), ["1", "231.2"])
    assert len(header) == len(numbers) and tensors.startswith("    tensors: src=1x64x56x56:bf16:any")
