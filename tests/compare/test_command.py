"""`tunery compare` on bundles, on a real server and on two real builds."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

import tunery
from tests.client import answers
from tests.client.processes import descendants
from tests.compare.builds import slower_build, this_build
from tests.dashboard.pages import data
from tests.proto.samples import NEW_TOOLCHAIN, OTHER_HARDWARE, TARGET, matmul
from tests.server import peers
from tunery.native.machine import local_target
from tunery.native.registry import default_choice
from tunery.primitives.target import Target
from tunery.proto import dispatch_pb2

OTHER = Target(OTHER_HARDWARE, 4)
WORSE, RETUNED, SAME, LEFT = (matmul(m) for m in (1, 2, 3, 4))


@pytest.fixture
def upgraded(start_server, any_db):
    """Four winners at 100 us, three of them retuned twice by a new build, and two on another machine."""
    server = start_server(db=any_db, dashboard="127.0.0.1:0", lease_seconds=3600)
    user, worker = peers.User(server.address), peers.Worker(server.address, TARGET, NEW_TOOLCHAIN)
    user.store(*(peers.result(problem, 1, 100) for problem in (WORSE, RETUNED, SAME, LEFT)))
    user.store(peers.result(WORSE, 1, 50, OTHER), peers.result(SAME, 1, 150, OTHER))
    for problem, finalists in {WORSE: {2: 130, 1: 150}, RETUNED: {2: 98, 1: 160}, SAME: {1: 101}}.items():
        for entrants in (list(finalists.items()), list(finalists.items())[:1]):
            request = peers.tune_request(problem, toolchain=NEW_TOOLCHAIN, force=True)
            request.items[0].count = 7
            user.Tune(request)
            trials = [peers.trial(*entrant, finalist=True) for entrant in entrants]
            ending = {"trials": trials, "winner": peers.winner(*entrants[0])}
            worker.FinishTask(dispatch_pb2.FinishTaskRequest(lease=worker.claim(200).lease, **ending))
    return server


def summary(found):
    names = ("old_microseconds", "carried_microseconds", "new_microseconds", "verdict")
    return [tuple(each[name] for name in names) for each in found["problems"]]


def test_an_upgrade_has_three_times_and_the_dashboard_agrees(command, upgraded):
    outcome = command("compare", "0.1.0", "BBBB", "--server", upgraded.address, "--hardware=test-cpu-avx512", "--json")
    found = json.loads(outcome.out)
    expected = [(100, 150, 130, "slower"), (100, 160, 98, "retuning fixes it"), (100, 101, 101, "inconclusive")]
    assert (outcome.status, summary(found), found["unpaired"]) == (3, expected, 1)
    address = f"{upgraded.dashboard_url}/compare?old=aaaa-gcc-12&new=bbbb-gcc-12"
    shown = data(address)["comparison"]
    assert all(shown[name] == found[name] for name in ("problems", "change", "old_microseconds", "new_microseconds"))
    assert [
        (each["calls"], each["effect_microseconds"]) for each in data(f"{address}&job=1")["comparison"]["problems"]
    ] == [(7, 210)]


def test_a_workload_narrows_and_weighs_it(command, upgraded, tmp_path):
    (tmp_path / "model.txt").write_text(f"{RETUNED}\n{LEFT}\n" + f"{SAME}\n" * 5)
    outcome = command("compare", "aaaa", "bbbb", tmp_path / "model.txt", "--server", upgraded.address)
    assert [(row["calls"], row["effect"]) for row in outcome.rows] == [("5", "+5 us"), ("1", "-2 us")]
    assert "600 us to 603 us" in outcome.err and "left out 1 problem" in outcome.err


def test_two_machines_compare_by_their_latest_winners(command, upgraded):
    found = command("compare", "avx512", "avx2", "--server", upgraded.address, "--json").json
    assert summary(found) == [(130, None, 50, "faster"), (101, None, 150, "slower")] and found["verdict"] == "faster"
    assert command("compare", "avx2", "avx512", "--server", upgraded.address).status == 3


def test_names_are_listed_and_bad_ones_explained(command, upgraded):
    server = f"--server={upgraded.address}"
    names = [row["name"] for row in command("compare", server).rows]
    assert names == ["aaaa-gcc-12", "bbbb-gcc-12", OTHER.name, TARGET.name]
    for words, cause in {
        "aaaa": "name the new side",
        "gcc bbbb": "any of aaaa-gcc-12, bbbb-gcc-12",
        "aaaa zzz": "'zzz' is no bundle",
        "aaaa avx2": "is a build, and the other",
        "aaaa current": "no problem has a winner in both",
        "missing.json aaaa": "cannot read missing.json",
        "aaaa bbbb --noise=nan": "--noise must be",
        f"aaaa bbbb --old-python={sys.executable}": "--old-python times",
    }.items():
        command("compare", *words.split(), server).assert_refused(cause)


def test_bundles_of_two_builds_or_two_machines(command, tmp_path):
    old = answers.winner(answers.matmul())
    new = replace(old, microseconds=old.microseconds * 1.15, measured_at=old.measured_at.replace(year=2025))
    for name, content in {"old": [old], "new": [new, old], "other": [replace(new, target=OTHER)]}.items():
        tunery.write_bundle(content, tmp_path / name)
    statuses = [command("compare", tmp_path / "old", tmp_path / name).status for name in ("old", "new", "other")]
    assert statuses == [0, 3, 3]
    assert command("compare", tmp_path / "old", tmp_path / "new", "--noise=20").rows[0]["verdict"] == "inconclusive"


def test_two_builds_are_timed_in_turns(tmp_path):
    """The stored times agree, and the planted slowdown is too large for any noise to hide."""
    problem, target = answers.matmul(), local_target(1)
    old = answers.winner(problem, target)
    tunery.write_bundle([old], tmp_path / "old.json")
    tunery.write_bundle([replace(old, config=default_choice(problem, target).config)], tmp_path / "new.json")
    words = ["compare", tmp_path / "old.json", tmp_path / "new.json", "--old-python", this_build(tmp_path), "--json"]
    done = subprocess.run([slower_build(tmp_path / "build", 200), "-m", "tunery.cli", *words], stdout=subprocess.PIPE)
    (row,) = json.loads(done.stdout)["problems"]
    assert (done.returncode, row["verdict"]) == (3, "slower")
    assert min(row["carried_microseconds"], row["new_microseconds"]) > 5 * row["old_microseconds"]


def test_the_wrong_interpreter_is_refused_and_nothing_stays_running(command, tmp_path):
    bundle, before = tmp_path / "old.json", descendants().keys()
    tunery.write_bundle([answers.of_an_older_build(answers.winner(answers.matmul()))], bundle)
    for python, cause in {
        sys.executable: "another build",
        tmp_path / "none": "cannot run",
        "false": "no answer",
    }.items():
        command("compare", bundle, bundle, "--old-python", python).assert_refused(cause)
    assert descendants().keys() <= before
