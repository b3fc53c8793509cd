"""The verdicts, on made-up times with known noise."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.proto.samples import TARGET, TOOLCHAIN, matmul
from tunery.primitives.results import Answer
from tunery.reports.comparison import Pair, Times, compare_measured, compare_stored


def answer(microseconds, tile=1, **fields):
    return Answer(matmul(), TARGET, "exact", "gemm", 1, {"tile": tile}, {}, microseconds, toolchain=TOOLCHAIN, **fields)


def beside(baseline_microseconds):
    return {"baseline": "torch", "baseline_microseconds": baseline_microseconds}


@pytest.mark.parametrize(
    ("pair", "verdict"),
    [
        (Pair(answer(100), answer(115)), "slower"),
        (Pair(answer(100), answer(108)), "inconclusive"),
        (Pair(answer(100), answer(85)), "faster"),
        (Pair(answer(100), answer(115, spread=0.15)), "inconclusive"),
        (Pair(answer(100), answer(5000, disturbed=True)), "inconclusive"),
        (Pair(answer(5000, disturbed=True), answer(100)), "inconclusive"),
        (Pair(answer(100, disturbed=True), answer(115)), "slower"),
        (Pair(answer(100, **beside(200)), answer(130, **beside(260))), "inconclusive"),
        (Pair(answer(100, **beside(200)), answer(130, **beside(200))), "slower"),
        (Pair(answer(100), answer(101, tile=2), carried=140), "retuning fixes it"),
        (Pair(answer(100), answer(125, tile=2), carried=140), "slower"),
        (Pair(answer(100), answer(109, tile=2), carried=111), "inconclusive"),
    ],
)
def test_stored_times(pair, verdict):
    found = compare_stored([pair])
    assert (found.rows[0].verdict, found.change.verdict) == (verdict, found.rows[0].change.verdict)


@pytest.mark.parametrize(
    ("pairs", "interval"),
    [
        ([Pair(answer(100), answer(120))], "+9% to +32%"),
        ([Pair(answer(100), answer(120, disturbed=True))], "at most +32%"),
        ([Pair(answer(100, disturbed=True), answer(120))], "at least +9%"),
        ([Pair(answer(100), answer(2000))], "18x to 22x"),
        ([Pair(answer(2000), answer(100))], "1/22 to 1/18"),
        ([Pair(answer(1), answer(4494, disturbed=True))], "unknown"),
        ([Pair(answer(4494, disturbed=True), answer(1))], "unknown"),
        ([Pair(answer(100, spread=40), answer(120))], "unknown"),
        ([Pair(answer(1), answer(1)), Pair(answer(5000), answer(5000, disturbed=True))], "at most +10%"),
    ],
)
def test_an_interval_has_no_end_that_tells_nothing(pairs, interval):
    assert compare_stored(pairs).change.interval == interval


def test_rows_rank_by_their_effect_on_the_workload():
    pairs = [Pair(answer(10), answer(30)), Pair(answer(100), answer(50)), Pair(answer(10), answer(12), calls=100)]
    found = compare_stored(pairs)
    assert [row.effect for row in found.rows] == [200, -50, 20]
    assert (found.old_microseconds, found.new_microseconds) == (1110, 1280)


@given(st.floats(1e-3, 1e9), st.floats(1e-3, 1e9), st.floats(0, 10), st.floats(0, 1e6))
def test_swapping_the_sides_inverts_the_interval(old, new, drift, spread):
    sides = answer(old, spread=spread), answer(new)
    one, other = (compare_stored([Pair(*sides[::step])], drift).change for step in (1, -1))
    assert one.low <= one.ratio <= one.high and one.low * other.high == pytest.approx(1)


@pytest.mark.parametrize(("problems", "planted", "least", "most"), [(3, 1, 0, 5), (40, 1, 0, 5), (3, 1.15, 95, 100)])
def test_measured_times_keep_their_rates_on_a_drifting_machine(problems, planted, least, most):
    rng, pairs = random.Random(0), [Pair(answer(100), answer(100))] * problems

    def times(slowdown):
        machine, new = rng.uniform(100, 200), slowdown * rng.lognormvariate(0, 0.04)
        return Times(machine, None, machine * new)

    def reports_slower():
        sittings = [[times(planted), *(times(1) for _ in pairs[1:])] for _ in range(8)]
        found = compare_measured(pairs, sittings)
        return "slower" in (found.change.verdict, *(row.verdict for row in found.rows))

    assert least <= sum(reports_slower() for _ in range(100)) <= most
