"""The search alone, on made-up times."""

import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tunery.native.solver import Solver
from tunery.workers.search.bayesian import BayesianSearch
from tunery.workers.search.space import Grid
from tunery.workers.search.strategy import Reading


def grid(name, space, conflict=lambda config: False):
    members = {
        "id": name,
        "space": lambda *_: space,
        "conflict": lambda self, problem, target, config: "no" if conflict(config) else None,
        "default": None,
        "plan": None,
    }
    return Grid(type(name, (Solver,), members)(), None, None)


def drive(search, microseconds, trials):
    asked = []
    while len(asked) < trials and (choice := search.ask()):
        asked.append(choice)
        time = microseconds(choice)
        search.tell(choice, time and Reading(time, at=0.003 * len(asked)))
    return asked


@settings(max_examples=25)
@given(st.lists(st.integers(1, 4), max_size=3), st.integers(2, 5), st.integers(2, 5))
def test_each_valid_config_is_proposed_and_then_the_search_ends(sizes, conflicts, failures):
    space = {f"p{axis}": range(size) for axis, size in enumerate(sizes)}
    tested = grid("a", space, lambda config: sum(config.values()) % conflicts == 1)
    search = BayesianSearch([tested], seed=0)
    asked = drive(search, lambda choice: sum(choice.config.values()) % failures or None, 1000)
    valid = {tested.choice(point) for point in np.ndindex(*sizes) if sum(point) % conflicts != 1}
    assert set(asked) == valid and search.ask() is None
    assert set(search.ranking()) == {choice for choice in valid if sum(choice.config.values()) % failures}


def test_it_comes_close_to_the_best_of_a_million_noisy_configs_in_the_better_solver():
    random = np.random.default_rng(0)
    space = {name: [1, 2, 4, 8, 16, 32, 64, 128] for name in "mnkxyz"} | {"order": ["mn", "nm"], "pack": ["no", "yes"]}

    def true_time(choice):
        c = choice.config
        tile = abs(math.log2(c["m"] * c["n"] / 128)) * 0.15 + abs(math.log2(c["m"] / 8)) * 0.04
        blocks = abs(math.log2(c["k"] / (32 if c["pack"] == "yes" else 4))) * 0.05 + (c["pack"] == "no") * 0.06
        return (100 if choice.solver == "b" else 140) * (1 + tile + blocks + (c["order"] == "mn") * 0.05)

    search = BayesianSearch([grid("a", space), grid("b", space)], seed=0)
    for name in "ab":
        start = grid(name, space).choice((0,) * 8)
        search.tell(start, Reading(true_time(start), at=0))
    asked = drive(search, lambda choice: true_time(choice) * random.normal(1, 0.015), 200)
    assert true_time(search.ranking()[0]) <= 104  # true of one config in 1,400
    assert sum(choice.solver == "b" for choice in asked) > 120


def test_an_abandoned_solver_is_not_proposed():
    search = BayesianSearch([grid("a", {"p": range(5)}), grid("b", {"p": range(5)})], seed=0)
    search.abandon("a")
    assert {choice.solver for choice in drive(search, lambda _: 1.0, 100)} == {"b"}
