"""`tunery.tunable`: its checks, and what it leaves of the caller's arrays."""

import contextlib
import contextvars
import dataclasses
import enum
import functools
import os
import shutil
import signal
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tunery
from tunery.autotuning.arrays import difference
from tunery.autotuning.identity import digest_of
from tunery.primitives import wire
from tunery.primitives.user_kernel import UserKernel, as_word


@pytest.fixture
def tunable(client):
    return functools.partial(tunery.tunable, client=client, seconds=0.02)


def statuses(client, answer):
    return {trial.choice.config["way"]: trial.status for trial in client.trials(answer.problem)}


@pytest.mark.parametrize("reference", [None, lambda x, out: np.copyto(out, np.sqrt(x))])
@pytest.mark.parametrize("holds_the_answer", [False, True])
def test_a_config_that_is_first_fastest_and_wrong_never_wins(tunable, client, reference, holds_the_answer):
    @tunable({"way": ["lazy", "root", "power"]}, reference=reference)
    def root(x, out, *, way):
        if way == "lazy":
            out[0] = 0
        else:
            out[:] = np.sqrt(x) if way == "root" else x**0.5

    x = np.arange(1000.0)
    out = np.sqrt(x) if holds_the_answer else np.full(1000, 1e300)
    with pytest.warns(tunery.ServiceWarning, match="wrong, and never used: way=lazy .*out differs") as caught:
        root(x, out)
    assert caught[0].filename == __file__
    np.testing.assert_allclose(out, np.sqrt(x))
    assert statuses(client, root.answer(x, out)) == {"lazy": "wrong", "root": "correct", "power": "correct"}


@pytest.mark.parametrize("size", [8, 1000, 100_000])
def test_a_config_gains_nothing_from_memory_that_held_the_answer(tunable, client, size):
    @tunable({"way": ["whole", "short"]}, reference=np.sqrt)
    def root(x, *, way):
        y, end = np.empty_like(x), len(x) - (way == "short")
        np.sqrt(x[:end], out=y[:end])
        return y

    with pytest.warns(tunery.ServiceWarning, match="wrong, and never used: way=short"):
        root(np.arange(float(size)))


@pytest.mark.parametrize("first", ["racy", "nan"])
def test_of_two_configs_that_disagree_the_sound_one_stands(tunable, first):
    @tunable({"way": [first, "sound"]})
    def double(x, *, way):
        return x * {"racy": np.random.default_rng().random(len(x)), "nan": np.nan, "sound": 2}[way]

    with pytest.warns(tunery.ServiceWarning):
        assert double(np.ones(4)).tolist() == [2] * 4


def test_arrays_are_left_as_one_call_leaves_them_even_in_shared_memory(tunable, tmp_path):
    @tunable({"way": ["dies", "whole", "halves"]})
    def accumulate(total, x, *, way):
        assert total[0] == 1  # in every trial
        for part in np.split(np.arange(8), 2 if way == "halves" else 1):
            total[part] += x[part]
        if way == "dies":
            os._exit(1)

    total = np.memmap(tmp_path / "total", np.int64, "w+", shape=8)
    total[:] = 1
    accumulate(total, np.arange(8))
    assert total.tolist() == list(range(1, 9))


def test_outputs_that_differ_for_good_reason_reject_not_every_config(tunable, client):
    def partial_sums(x, sums, *, way):
        sums[:way] = x.reshape(way, -1).sum(axis=1)
        return x.sum()

    x, space = np.arange(8.0), {"way": [1, 2, 4]}
    with pytest.warns(tunery.ServiceWarning) as caught:
        (held := tunable(space)(partial_sums))(x, np.zeros(4))
    assert "no majority" in str(caught[0].message) and held.answer(x, np.zeros(4)).config == {"way": 1}
    (named := tunable(space, compare="return")(partial_sums))(x, np.zeros(4))
    assert set(statuses(client, named.answer(x, np.zeros(4))).values()) == {"correct"}
    with pytest.warns(tunery.ServiceWarning, match=r"return\[1\] differs between two runs"):
        tunable(space)(lambda x, way: (x.sum(), np.random.default_rng().random(4)))(x)


def test_the_search_keeps_to_where_and_the_function_gets_the_values_themselves(tunable, client):
    @tunable({"way": [np.negative, np.abs, None], "scale": [0.5, 2.0]}, where=lambda way: way is np.negative)
    def negate(x, *, way, scale):
        return way(x * scale) / scale

    assert negate(np.ones(2)).tolist() == [-1, -1]
    assert statuses(client, negate.answer(np.ones(2))) == {"negative": "correct"}
    assert negate.answer(x=np.zeros(2)).match == "exact"
    assert negate.answer(np.ones(4)[::2]).problem.arguments == ("x=float64[2]/2",)


def test_trials_run_in_the_callers_context_on_what_its_dataclasses_and_enums_hold(tunable, client):
    Halves, Sign = dataclasses.make_dataclass("Halves", ["left", "right"]), enum.Enum("Sign", ["PLUS", "MINUS"])
    (factor := contextvars.ContextVar("factor")).set(3)

    @tunable({"way": ["lazy", "slices", "split"]})
    def halve(x, sign, *, way):
        return Halves(*np.split(x if way == "lazy" else factor.get() * x, 2))

    with pytest.warns(tunery.ServiceWarning, match=r"way=lazy .*return\[left\] differs"):
        assert halve(np.ones(4), Sign.PLUS).left.tolist() == [3, 3]
    assert [halve.answer(np.ones(4), sign).match for sign in Sign] == ["exact", "default"]
    (add := tunable({"way": [0]})(lambda halves, way: halves.left + halves.right))(Halves(np.ones(2), 1))
    assert [add.answer(Halves(np.ones(size), 2)).match for size in (2, 3)] == ["exact", "nearest"]


def test_trials_may_start_threads_in_a_program_that_ignores_its_children(tunable):
    inner = tunable({"way": [0, 1]})(lambda x, way: x + 1)

    @tunable({"way": ["dies", "pooled"]}, timeout=5)
    def outer(x, *, way):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(inner, x).result() if way == "pooled" else os._exit(1)

    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        assert outer(1) == 2
    finally:
        signal.signal(signal.SIGCHLD, before)


def test_no_config_is_blamed_for_a_fork_that_dies_as_it_starts(tunable, client, monkeypatch, tmp_path):
    def die_once(_):
        with contextlib.suppress(FileExistsError):
            (tmp_path / "died").mkdir()
            os._exit(1)

    monkeypatch.setattr("tunery.autotuning.fork.tie_to_parent", die_once)
    (double := tunable({"way": [0, 1]})(lambda x, way: 2 * x))(1)
    assert set(statuses(client, double.answer(1)).values()) == {"correct"} and (tmp_path / "died").exists()


def test_mistakes_get_a_clear_error(tunable):
    def add(x, *, way):
        return x + way

    for message, attempt in {
        "needs a list": lambda: tunable({"way": 3}),
        "limit of 1024 values": lambda: tunable({"way": range(10**12)}),
        "must take block": lambda: tunable({"block": [1]})(add),
        "compare must name": lambda: tunable({"way": [1]}, compare="y")(add),
        "allows no config": lambda: tunable({"way": [1]}, where=lambda: False)(add)(1),
        "reference failed: ZeroDivisionError": lambda: tunable({"way": [1]}, reference=lambda x: x / 0)(add)(1),
        "no config gave a correct result": lambda: tunable({"way": [1, 2]}, reference=abs)(add)(1),
    }.items():
        with pytest.raises(tunery.Error, match=message), warnings.catch_warnings(action="error"):
            attempt()


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_the_example_survives_a_segfault_and_a_hang(address):
    example = Path(__file__).parents[2] / "examples/tune_c_kernel.py"
    environment = {**os.environ, "TUNERY_SERVER": address}
    done = subprocess.run([sys.executable, example], env=environment, capture_output=True, text=True)
    assert "configs: 6 correct, 1 crashed, 1 timed_out, 1 wrong" in done.stdout, done.stderr


def test_a_digest_follows_what_the_code_does(tmp_path):
    def digest(source, made=iter(range(99))):  # noqa: B008
        (path := tmp_path / f"{next(made)}.py").write_text(source)
        exec(compile(source, str(path), "exec"), names := {"__name__": "app"})
        return digest_of(names["kernel"])

    source = "N = 1\ndef helper(x): return x + N\nkernel = lambda x: [helper(y) for y in x]\n"
    assert digest(source) == digest("# moved\n\n" + source.replace("x + N", "x+N  # tidied"))
    changes = [("N = 1", "N = 2"), ("x + N", "x - N"), ("helper(y)", "-helper(y)"), ("", "")]
    assert len({digest(source.replace(*change)) for change in changes}) == 4
    method = "class A:\n    def f(self): return 1\nkernel = A().f\n"
    assert digest(method) != digest(method.replace("1", "2"))


@given(st.lists(st.text(max_size=300), min_size=2, max_size=4, unique=True))
def test_any_text_survives_as_distinct_words(texts):
    problem = UserKernel(name=as_word(texts[0]), digest="0", arguments=tuple(map(as_word, texts)))
    assert len(set(problem.arguments)) == len(texts)
    assert UserKernel.parse(str(problem)) == wire.problem_from_proto(wire.problem_to_proto(problem)) == problem


def test_special_values_and_garbage_hide_no_error():
    expected = np.array([1, np.nan, np.inf, 1e30], np.float32)
    before = np.array([0, 0, 0, 1e30], np.float32)
    assert difference(expected.copy(), expected, before) == 0
    for index, value in [(0, 1.5), (0, np.nan), (1, 0), (2, -np.inf)]:
        actual = expected.copy()
        actual[index] = value
        assert difference(actual, expected, before) >= 0.25
    assert difference(np.array([2**60 + 1]), np.array([2**60]), None) == np.inf
