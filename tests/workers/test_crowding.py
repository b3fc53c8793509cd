"""How other work is noticed, on made-up system files and clocks."""

import itertools
import os
import types

import pytest

from tunery.native import peak
from tunery.native.machine import local_target
from tunery.workers import crowding
from tunery.workers.crowding import CrowdMeter
from tunery.workers.devices import cpu_load


@pytest.fixture
def system(monkeypatch, tmp_path):
    """Writes the files of a machine whose processors have these lists of siblings."""
    monkeypatch.setattr(cpu_load, "_ROOT", tmp_path)
    (tmp_path / "proc").mkdir()

    def write(siblings, flags="fpu"):
        monkeypatch.setattr(os, "sysconf", {"SC_NPROCESSORS_CONF": len(siblings)}.get)
        (tmp_path / "proc/cpuinfo").write_text(f"flags\t: {flags}\n")
        for cpu, text in enumerate(siblings):
            topology = tmp_path / f"sys/devices/system/cpu/cpu{cpu}/topology"
            topology.mkdir(parents=True)
            (topology / "thread_siblings_list").write_text(f"{text}\n")

    return write


@pytest.mark.parametrize(
    ("allowed", "threads", "cpus"),
    [((0, 1, 2, 3), 1, {0, 2}), ((1,), 1, {1, 3}), ((0, 1), 2, {0, 1, 2, 3}), ((0, 2), 2, {0, 2}), ((7,), 1, {7})],
)
def test_a_team_is_watched_on_its_cores_and_their_other_hyperthreads(system, allowed, threads, cpus):
    system(["0,2", "1,3", "0,2", "1,3"])
    assert cpu_load.cpus_of_team.__wrapped__(allowed, threads) == cpus


@pytest.mark.parametrize(
    ("siblings", "flags", "shares"),
    [(["0", "1"], "fpu hypervisor", True), (["0-1", "0-1"], "fpu hypervisor", False), (["0", "1"], "fpu", False)],
)
def test_only_a_guest_without_hyperthreads_may_share_its_cores_unseen(system, siblings, flags, shares):
    system(siblings, flags)
    assert cpu_load.may_share_cores_with_guests() == shares


def test_others_time_is_the_cores_work_and_steal_less_our_own(system, tmp_path, monkeypatch):
    monkeypatch.setattr(cpu_load, "time", types.SimpleNamespace(process_time=lambda: 0.5))
    lines = ["cpu  9 9 9 9 9 9 9 9 0 0", "cpu0 400 10 50 7000 30 4 6 15 0 0", "cpu1 900 0 0 0 0 0 0 0 0 0", "intr 5"]
    (tmp_path / "proc/stat").write_text("\n".join(lines))
    (tmp_path / "proc/7").mkdir()
    (tmp_path / "proc/7/stat").write_text("7 (a) b) R 1 7 7 0 -1 0 11 12 13 14 180 20 99 99 20 0 2")
    assert cpu_load.others_seconds(frozenset([0]), 7) == 300 / os.sysconf("SC_CLK_TCK") - 0.5


def verdicts(monkeypatch, busy_cores):
    """One for each 10 ms, in which others use that many cores."""
    machine = types.SimpleNamespace(now=0.0, others=0.0)
    monkeypatch.setattr(crowding, "time", types.SimpleNamespace(monotonic=lambda: machine.now))
    meter, found = CrowdMeter(lambda: machine.others // 0.01 / 100, threads=2), []
    for cores in busy_cores:
        machine.now, machine.others = machine.now + 0.01, machine.others + 0.01 * cores
        found.append(meter.is_crowded())
    return found


def test_one_busy_program_is_noticed_and_forgotten_within_a_tenth_of_a_second(monkeypatch):
    found = verdicts(monkeypatch, [0] * 50 + [1] * 50 + [0] * 50)
    assert not any(found[:50]) and all(found[60:100]) and not any(found[110:])


def test_housekeeping_is_no_crowd(monkeypatch):
    assert not any(verdicts(monkeypatch, ([0.1] * 30 + [1] * 3) * 5))


@pytest.mark.parametrize(("waits", "measured"), [([0], True), ([1, 0, 0, 0], True), ([1], False)])
def test_a_peak_needs_runs_that_never_waited_for_a_core(monkeypatch, waits, measured):
    monkeypatch.setattr(peak, "_INSTRUCTIONS", 1000)
    stolen = itertools.accumulate(step for wait in itertools.cycle(waits) for step in (0, wait))
    assert (peak.measure_peaks(local_target(1), lambda: next(stolen)).get("f32", 0) > 0) == measured
