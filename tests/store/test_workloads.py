"""How workloads stand on each target, and the search for problems by a person's text."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.proto.samples import OTHER_HARDWARE, PROBLEMS, TARGET, matmul
from tests.server import peers
from tunery.primitives import wire
from tunery.proto.tuning_pb2 import ListWorkloadsRequest, Workload
from tunery.store.standings import Item, Measured, Measurements
from tunery.store.workloads import FOLLOW_UP, list_workloads

OTHER = replace(TARGET, hardware=OTHER_HARDWARE)


def listed(store, **fields):
    return list_workloads(store.database, ListWorkloadsRequest(**fields), None)


def won(microseconds, seconds=3, gain=0, is_current=True, disturbed=False):
    return Measured(0, is_current, disturbed, microseconds, seconds, gain, 0)


def measurements(work, **winners):
    return Measurements({key: Item(key, "op", 1) for key in work}, winners, work.get)


def test_a_workload_is_the_newest_job_of_a_name_that_someone_chose(store):
    for count, name in enumerate(("a", "b", "a", "", "misses", "retune", FOLLOW_UP, "--matmul 8x8:8x8", "c"), 1):
        store.submit(*map(matmul, range(1, count + 1)), name=name)
    first = listed(store, page_size=2)
    found = [*first.workloads, *listed(store, page_token=first.next_page_token).workloads]
    assert [(each.name, each.problems) for each in found] == [("c", 9), ("a", 3), ("b", 2)]


def test_a_class_that_has_tuned_none_of_it_is_listed_with_what_would_matter_most(store):
    store.add(peers.result(matmul(1), 1, 10), peers.result(matmul(2), 1, 30))
    store.submit(matmul(1), matmul(2), matmul(1), name="model")
    store.worker(OTHER)
    ((own, other),) = (each.targets for each in listed(store, parts=1).workloads)
    assert (own.tuned_share, own.microseconds, own.workers) == (1, 50, 0)
    assert (wire.target_from_proto(other.target), other.untuned, other.tuned_share, other.workers) == (OTHER, 2, 0, 1)
    (part,) = other.parts
    assert (wire.problem_from_proto(part.problem), part.share, part.microseconds) == (matmul(2), 0.6, 0)


def test_a_search_matches_sizes_whole_and_in_any_order(store):
    store.add(*map(peers.result, PROBLEMS[:2]))
    for text, count in {"kh3ic8mb1": 1, "oc4 BWD_W": 1, "ic8": 2, "mb1ic8kh": 0, "_%": 0}.items():
        assert len(store.results(filter={"search": {"text": text}})) == count, text


def test_an_untuned_problem_is_estimated_from_its_size_at_the_defaults_pace():
    standing, parts = measurements({"a": 100, "b": 300}, here={"a": won(10, gain=2)}).standing("here", 2)
    assert (parts["b"].microseconds, standing.microseconds, list(parts)) == (60, 70, ["b", "a"])


def test_a_problem_that_tells_no_size_and_was_never_timed_is_left_out_and_counted():
    standing, parts = measurements({"a": 0, "b": 0}, here={"a": won(10)}).standing("here", 2)
    assert (standing.unestimated, standing.tuned_share, parts["b"].HasField("share")) == (1, 1, False)


def test_a_gain_past_belief_is_left_out():
    gain = (
        measurements({"a": 1, "b": 1}, here={"a": won(10, gain=2), "b": won(1, gain=4494)})
        .standing("here", 0)[0]
        .over_default
    )
    assert (gain.other_microseconds, gain.microseconds, gain.problems) == (20, 10, 1)


@pytest.mark.parametrize(("seconds", "need"), [(3, Workload.NEED_LONGER_SEARCH), (12, Workload.NEED_UNSPECIFIED)])
def test_a_problem_with_most_of_the_time_needs_a_longer_search_until_it_had_one(seconds, need):
    here = {"a": won(80, seconds), **{key: won(5) for key in "bcde"}}
    _, parts = measurements(dict.fromkeys(here, 1), here=here).standing("here", 5)
    assert [part.need for part in parts.values()] == [need, *[Workload.NEED_UNSPECIFIED] * 4]


_KEYS = st.sampled_from("abcde")
_WON = st.builds(won, st.floats(1e-3, 1e9), st.floats(0, 100), st.floats(0, 1e4), st.booleans(), st.booleans())


@given(
    st.fixed_dictionaries(dict.fromkeys("abcde", st.integers(0, 10**15))),
    st.dictionaries(st.sampled_from(["here", "x", "y"]), st.dictionaries(_KEYS, _WON, min_size=1)),
)
def test_the_shares_of_any_workload_add_up(work, winners):
    standing, parts = measurements(work, **winners).standing("here", 5)
    untuned = sum(part.share for part in parts.values() if part.need == Workload.NEED_UNTUNED)
    assert standing.tuned + standing.stale + standing.untuned == len(parts) == 5
    assert standing.tuned_share + standing.stale_share + untuned == pytest.approx(float(standing.unestimated < 5))
    assert standing.unestimated == sum(not part.HasField("share") for part in parts.values())
