"""The tuner's decisions, with a real kernel process and checker, and scripted times."""

import pytest

from tests.workers import solvers
from tests.workers.solvers import Scripted
from tunery.primitives.errors import Error
from tunery.primitives.results import Choice, Trial
from tunery.workers.task import Task
from tunery.workers.timing import Burst
from tunery.workers.tuner import tune

AMPLE = 3600  # the scripted spaces run out long before


def run(process, problem, target, seconds=AMPLE, **known):
    trials = []
    return tune(Task(problem, target, seconds, **known), process, trials.append), trials


def scripted_choice(tile, block, cheat="no", revision=1):
    return Choice(Scripted.id, revision, {"tile": tile, "block": block, "cheat": cheat})


def test_the_fastest_correct_config_wins_although_wrong_ones_are_faster(scripted, target):
    outcome, trials = run(scripted, solvers.SCRIPTED, target)
    answer = outcome.answer
    assert answer.choice == scripted_choice(5, 2)
    assert (answer.microseconds, answer.default_microseconds, answer.spread) == (100, 118, 0)
    assert answer.error < 1e-5 and answer.peak_gflops == 100 and not answer.disturbed
    assert [t.status for t in trials if t.choice == answer.choice and t.finalist] == ["correct"]
    assert scripted_choice(5, 2, "yes") in {t.choice for t in trials if t.status == "wrong"}
    assert all(t.status != "correct" for t in trials if t.choice.config["cheat"] == "yes")
    assert all((t.error is None) == (t.status == "unchecked") for t in trials if t.status != "wrong")
    assert len({t.choice for t in trials}) == 60  # all but those in conflict


def test_a_rerun_measures_only_what_is_new(scripted, target):
    _, first = run(scripted, solvers.SCRIPTED, target)
    forgotten = scripted_choice(8, 3)
    outcome, second = run(scripted, solvers.SCRIPTED, target, own_trials=[t for t in first if t.choice != forgotten])
    assert {t.choice for t in second if t.samples and not t.finalist} == {forgotten}
    assert outcome.answer.choice == scripted_choice(5, 2)


def test_a_stored_verdict_does_not_spare_the_winner_its_check(scripted, target):
    lie = Trial(scripted_choice(5, 2, "yes"), "correct", (1.0,), 0.0)
    outcome, trials = run(scripted, solvers.SCRIPTED, target, own_trials=[lie], incumbent=lie.choice)
    assert outcome.answer.choice == scripted_choice(5, 2)
    assert [t.status for t in trials if t.choice == lie.choice] == ["wrong"]


def test_the_search_starts_from_the_old_winner_and_from_hints(scripted, target):
    stale = scripted_choice(2, 4, revision=0)
    hints = {
        "similar": [Choice("gone", 1, {}), scripted_choice(50, 1)],
        "other_trials": [
            Trial(scripted_choice(3, 3), "correct", (9.0,)),
            Trial(scripted_choice(4, 4), "unchecked", (5.0,)),
        ],
    }
    outcome, trials = run(scripted, solvers.SCRIPTED, target, incumbent=stale, **hints)
    first = [(t.choice.config["tile"], t.choice.config["block"]) for t in trials[:5]]
    assert first == [(2, 4), (1, 1), (4, 4), (8, 1), (3, 3)]
    assert outcome.incumbent.microseconds == 126


@pytest.mark.parametrize(("incumbent", "winner"), [((6, 2), (6, 2)), ((7, 2), (7, 2)), ((5, 3), (5, 2))])
def test_an_incumbent_is_replaced_only_by_a_gain_beyond_noise(scripted, target, incumbent, winner):
    outcome, _ = run(scripted, solvers.SCRIPTED, target, incumbent=scripted_choice(*incumbent))
    assert outcome.answer.choice == scripted_choice(*winner)


def test_a_lead_that_does_not_repeat_replaces_nothing(scripted, target, monkeypatch):
    lucky, incumbent, time = scripted_choice(5, 2), scripted_choice(5, 3), scripted.time

    def unlucky_in_the_rematch(entrant, patience, seconds, best, keep):
        rematch = entrant == lucky and set(keep) == {lucky, incumbent}
        return Burst((110.0,)) if rematch else time(entrant, patience, seconds, best, keep)

    monkeypatch.setattr(scripted, "time", unlucky_in_the_rematch)
    assert run(scripted, solvers.SCRIPTED, target, incumbent=incumbent)[0].answer.choice == incumbent


@pytest.mark.parametrize(("gain", "layout"), [(2, "ab"), (5, "ba")])
def test_another_layout_needs_a_gain_beyond_noise(scripted, target, gain, layout):
    problem = solvers.matmul(101, columns=gain, layout="any")
    assert run(scripted, problem, target)[0].answer.layouts == {"dst": layout}


def test_a_task_fails_in_one_line_if_nothing_is_correct(scripted, target):
    with pytest.raises(Error, match=r"^no config gave a correct result; test\.dropped_term\.102: wrong, [^\n]+$"):
        run(scripted, solvers.BROKEN, target)


def test_only_the_named_solvers_are_tried(scripted, target):
    named, other = (solver.id for solver in list(solvers.EXPECTED_STATUS)[1::-1])
    trials, task = [], Task(solvers.FAULTY, target, AMPLE, incumbent=Choice(other, 1, {}), solvers=[named])
    with pytest.raises(Error, match="no config gave a correct result"):
        tune(task, scripted, trials.append)
    assert [trial.choice.solver for trial in trials] == [named]
