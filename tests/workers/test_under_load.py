"""The whole tuner beside each kind of other work, on a simulated machine."""

import dataclasses
import functools
import types

import pytest

from tests.workers import simulation as sim
from tests.workers.simulation import BEST, DEFAULT, Machine, choice
from tests.workers.solvers import matmul
from tunery.native import registry
from tunery.native.machine import local_target
from tunery.primitives.results import Trial
from tunery.workers import trials as trials_module
from tunery.workers.search.bayesian import BayesianSearch
from tunery.workers.task import Task
from tunery.workers.timing import Burst
from tunery.workers.tuner import tune


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setattr(registry, "_SOLVERS", {sim.Threaded.id: sim.Threaded()})
    target = dataclasses.replace(local_target(1), threads=2)

    def run(machine, seconds=1, **known):
        monkeypatch.setattr(trials_module, "time", types.SimpleNamespace(perf_counter=lambda: machine.now))
        trials, search = [], functools.partial(BayesianSearch, seed=machine.seed)
        return tune(Task(matmul(8), target, seconds, **known), machine, trials.append, search).answer, trials

    return run


LOADS = {
    "hogs": sim.hogs,
    "uncounted hogs": sim.uncounted_hogs,
    "bursts": sim.bursts,
    "sibling": sim.sibling,
    "steal": sim.steal,
    "hogs in the finals": sim.only_in_finals(sim.hogs),
    "steal in the finals": sim.only_in_finals(sim.steal),
    "hogs in the search": sim.only_in_search(sim.hogs),
}


@pytest.mark.parametrize("load", LOADS)
def test_no_load_makes_a_config_slower_than_the_default_win(run, load):
    for seed in range(6):
        machine = Machine(LOADS[load], seed)
        answer, _ = run(machine, seconds=(0.2, 1, 3)[seed % 3])
        assert machine.idle_microseconds(answer.choice) <= machine.idle_microseconds(DEFAULT), seed
        # An answer that claims to be sound has true times.
        assert answer.disturbed or max(answer.microseconds, answer.default_microseconds) < 1.4 * 108, seed


def test_a_default_that_was_stalled_unseen_in_every_turn_is_marked(run):
    def stalled_but_for_one_early_reading(machine, threads, microseconds):
        spared = threads == 1 or (machine.entrant == choice(2, 12) and not machine.in_finals)
        return Burst((microseconds + (not spared) * sim.TIME_SLICE,))

    answer, _ = run(Machine(stalled_but_for_one_early_reading))
    assert answer.disturbed


@pytest.mark.parametrize("load", ["hogs", "sibling", "hogs in the finals"])
@pytest.mark.parametrize("incumbent", [None, choice(2, 5)])
def test_a_round_that_cannot_tell_keeps_what_stood_and_says_so(run, load, incumbent):
    answer, _ = run(Machine(LOADS[load]), incumbent=incumbent)
    assert answer.choice == (incumbent or DEFAULT) and answer.disturbed


def test_a_crowded_round_still_finds_a_large_gain_on_as_many_threads(run):
    answer, _ = run(Machine(sim.sibling, gain_per_tile=15))
    assert answer.choice == BEST and answer.disturbed


def test_a_calm_round_after_a_spoilt_search_is_marked(run):
    answer, trials = run(Machine(LOADS["hogs in the search"]))
    assert answer.disturbed and not any(trial.disturbed for trial in trials if trial.finalist)


def test_work_that_only_fills_the_searchs_pauses_marks_nothing(run):
    answer, _ = run(Machine(sim.only_in_search(lambda _, __, microseconds: Burst((microseconds,), crowded=True))))
    assert answer.choice == BEST and not answer.disturbed


@pytest.mark.parametrize("seed", range(6))
def test_a_slightly_noisy_machine_is_tuned_like_an_idle_one(run, seed):
    answer, _ = run(Machine(sim.housekeeping, seed, hides_neighbours=True))
    assert answer.choice == BEST and not answer.disturbed


def test_an_unseen_guest_beside_one_core_does_not_cost_a_thread(run):
    answer, _ = run(Machine(sim.guest, alone=1.25, hides_neighbours=True))
    assert answer.choice == BEST


@pytest.mark.parametrize(("alone", "hides_neighbours"), [(0.9, False), (0.7, True)])
def test_fewer_threads_win_where_they_are_faster(run, alone, hides_neighbours):
    answer, _ = run(Machine(sim.idle, alone=alone, hides_neighbours=hides_neighbours))
    assert answer.choice == choice(1, 6) and not answer.disturbed


@pytest.mark.parametrize("victim", [DEFAULT, "eager"])
def test_a_gain_over_a_disturbed_time_is_marked(run, victim):
    def load(machine, threads, microseconds):
        return Burst((4000,), disturbed=True) if machine.entrant == victim else Burst((microseconds,))

    assert run(Machine(load, has_baseline=True))[0].disturbed


def test_a_resumed_search_measures_again_what_a_busy_one_stored(run):
    _, spoilt = run(Machine(sim.hogs))
    assert all(trial.disturbed for trial in spoilt)
    answer, trials = run(Machine(sim.idle), own_trials=[*spoilt, Trial(BEST, "unchecked", (9e3,), disturbed=True)])
    assert answer.choice == BEST and not answer.disturbed
    assert len({trial.choice for trial in trials if not trial.finalist}) == 24
