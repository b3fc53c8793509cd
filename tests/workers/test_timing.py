"""Bursts and races on a simulated clock."""

import itertools
import math
import types

import pytest

from tunery.workers import timing
from tunery.workers.race import Race
from tunery.workers.timing import Burst, time_burst


class Machine:
    """Each call takes the next of `durations`, of which `stolen_share` goes to another process."""

    def __init__(self, monkeypatch, durations, stolen_share=lambda microseconds: 0.0):
        self.now = self.stolen = self.calls = 0
        self._durations, self._stolen_share = iter(durations), stolen_share
        monkeypatch.setattr(timing, "time", types.SimpleNamespace(perf_counter=lambda: self.now))

    def timer(self, calls):
        durations = list(itertools.islice(self._durations, calls))
        self.calls += calls
        self.now += sum(durations) / 1e6
        self.stolen += sum(each * self._stolen_share(each) for each in durations) / 1e6
        return sum(durations) / calls

    def burst(self, seconds=0.002, **options):
        return time_burst(self.timer, lambda: self.stolen, seconds, **options)


@pytest.mark.parametrize("steady", [0.3, 20, 900, 9000])
def test_a_slow_first_call_does_not_count(monkeypatch, steady):
    machine = Machine(monkeypatch, itertools.chain([steady + 500], itertools.repeat(steady)))
    burst = machine.burst()
    assert burst.samples == pytest.approx([steady] * len(burst.samples)) and not burst.disturbed
    assert machine.now < 0.006 + 2 * steady / 1e6


def test_a_kernel_that_takes_several_calls_to_settle_is_timed_after_them(monkeypatch):
    machine = Machine(monkeypatch, itertools.chain([391, 292, 259, 249], itertools.repeat(240)))
    assert set(machine.burst(seconds=0.0006, best=240).samples) == {240}


def test_short_calls_are_timed_in_batches(monkeypatch):
    machine = Machine(monkeypatch, itertools.repeat(0.3))
    assert len(machine.burst().samples) < 10 and machine.calls > 5000


@pytest.mark.parametrize(("microseconds", "best"), [(3000, 1000), (50_000, 50_000)])
def test_a_clear_loser_or_a_long_kernel_runs_once(monkeypatch, microseconds, best):
    machine = Machine(monkeypatch, itertools.repeat(microseconds))
    assert machine.burst(best=best) == Burst((microseconds,)) and machine.calls == 1


@pytest.mark.parametrize("microseconds", [10, 50_000])
def test_waiting_for_a_core_marks_a_burst(monkeypatch, microseconds):
    assert Machine(monkeypatch, itertools.repeat(microseconds), lambda _: 0.1).burst().disturbed


def test_an_interruption_that_the_median_ignores_does_not(monkeypatch):
    durations = itertools.chain([200] * 6, [500], itertools.repeat(200))
    burst = Machine(monkeypatch, durations, lambda each: 1 - 200 / each).burst()
    assert max(burst.samples) > 200 and burst.microseconds == 200 and not burst.disturbed


class Track:
    """Stands in for Trials: `turn(entrant, round)` gives each burst."""

    def __init__(self, turn):
        self.elapsed, self.fastest, self._turn, self._rounds = 0.0, {}, turn, {}

    def time(self, entrant, seconds, keep):
        self.elapsed += 0.001
        self._rounds[entrant] = self._rounds.get(entrant, -1) + 1
        if burst := self._turn(entrant, self._rounds[entrant]):
            self.fastest[entrant] = min(burst.microseconds, self.fastest.get(entrant, math.inf))
        return burst


def race(turn, entrants="ab"):
    result = Race(Track(turn), entrants)
    result.run(0.02, overtime=0.04)
    return result


def test_a_race_sees_through_a_drifting_machine():
    result = race(lambda entrant, index: Burst(({"a": 105, "b": 100}[entrant] * (1 + index / 100),)))
    assert result.standings() == ["b", "a"] and result.beats("b", "a") and not result.beats("a", "b")


def test_a_lead_within_the_scatter_beats_nothing():
    result = race(lambda entrant, index: Burst((100 if entrant == "b" else (98, 104, 110)[index % 3],)))
    assert result.standings() == ["b", "a"] and not result.beats("b", "a")


def test_a_race_outlasts_a_hog_that_favours_the_slower_entrant():
    def turn(entrant, index):
        hogged = index < 15
        return Burst((150,)) if entrant == "b" else Burst((900 if hogged else 100,), hogged)

    result = race(turn)
    assert result.standings() == ["a", "b"] and set(result.result("a").samples) == {100}
    assert not result.result("a").disturbed


def test_a_race_that_is_never_left_alone_says_so_and_ends():
    result = race(lambda entrant, _: Burst(({"a": 105, "b": 100}[entrant],), disturbed=True))
    assert result.result("b").disturbed and not result.beats("b", "a")


def test_one_calm_round_among_many_proves_nothing():
    result = race(lambda entrant, index: Burst(({"a": 150, "b": 100}[entrant],), disturbed=index != 7))
    assert not result.beats("b", "a") and not result.is_settled("a")


@pytest.mark.parametrize(("microseconds", "beats"), [(93, False), (85, True)])
def test_a_race_of_one_calm_round_takes_a_large_gain(microseconds, beats):
    result = Race(Track(lambda entrant, _: Burst((100 if entrant == "a" else microseconds,))), "ab")
    result.run(0)
    assert result.beats("b", "a") == beats and not result.result("b").disturbed


def test_a_usual_lead_is_no_proof_against_an_entrant_that_is_faster_at_its_best():
    result = race(lambda entrant, index: Burst((120 if entrant == "b" else 150 if index % 5 else 100,)))
    assert result.standings() == ["b", "a"] and not result.beats("b", "a") and result.is_contradictory("b", "a")


def test_an_entrant_that_fails_leaves_the_race():
    assert race(lambda entrant, index: None if (entrant, index) == ("a", 2) else Burst((1,))).standings() == ["b"]
