import random
from dataclasses import replace

import pytest

from tests.proto.samples import NEW_TOOLCHAIN, OTHER_HARDWARE, PROBLEMS, TARGET, TOOLCHAIN, matmul
from tests.server.peers import result
from tunery.primitives import wire
from tunery.primitives.builds import Build
from tunery.primitives.target import Target
from tunery.proto.tuning_pb2 import ListResultsRequest
from tunery.store import endings, misses, overview, results, winners
from tunery.store.paging import Page
from tunery.store.similarity import distance, place_of

A, B, C = matmul(1), matmul(2), matmul(3)
BUILD = Build(TOOLCHAIN)
OTHER_TARGET = Target(OTHER_HARDWARE, 2)


def tiles(found):
    return [getattr(each, "winner", each).choice.config["tile"].number for each in found]


def test_winners_are_kept_for_each_target_and_build(store):
    store.add(result(A, 1), result(A, 2, toolchain=NEW_TOOLCHAIN, at=2000), result(A, 3, target=OTHER_TARGET))
    found = winners.find(store.database, [A.key, B.key], TARGET)
    builds = {key: [winner.build for winner in stored] for key, stored in found.items()}
    assert builds == {A.key: [wire.build_of(NEW_TOOLCHAIN), BUILD.name]}


def test_an_import_replaces_only_earlier_winners(store):
    assert store.add(result(A, 2, at=2000), result(A, 1, at=1000)) == 1
    assert store.add(result(A, 3, at=2000), result(A, 4, at=1500)) == 0
    assert store.add(result(A, 5, at=3000)) == 1
    assert (tiles(store.results()), tiles(store.results(history=True))) == ([5], [2, 5])


def test_an_export_imports_as_the_same_results(store):
    store.tune(A, store.worker())
    assert store.add(*store.results()) == 0


def test_nearest_ranks_by_size_within_a_family_and_class(store):
    store.add(
        result(matmul(512, 64, 64), 1),
        result(matmul(80, 64, 64), 2),
        result(matmul(90, 64, 64), 2),
        result(matmul(64, 64, 64), 3, target=replace(TARGET, cold_weights=True)),
        result(matmul(64, 64, 64), 4, target=OTHER_TARGET),
        result(matmul(64, 64, 64, src_type="bf16"), 5),
        result(matmul(64, 64, 64), 6),
    )
    assert tiles(winners.nearest(store.database, matmul(64, 64, 64), TARGET, BUILD, 5)) == [2, 3, 1]
    assert tiles(winners.nearest(store.database, matmul(64, 64, 64), TARGET, BUILD, 5, within=1)) == [2, 3]


def test_the_index_finds_nearly_what_a_scan_of_all_winners_would(store):
    rng = random.Random(1)
    problems = [matmul(*(round(2 ** rng.uniform(3, 12)) for _ in range(3))) for _ in range(1040)]
    stored, asked = problems[:1000], problems[1000:]
    store.add(*(result(problem, tile) for tile, problem in enumerate(stored)))
    places, excess = [place_of(problem) for problem in stored], 0
    for problem in asked:
        distances = [distance(place_of(problem), place.sizes, place.variant) for place in places]
        (tile,) = tiles(winners.nearest(store.database, problem, TARGET, BUILD, 1))
        excess += distances[tile] - min(distances)
    assert excess / len(asked) < 0.25


def test_results_are_filtered(store):
    conv, ip = PROBLEMS[1], PROBLEMS[4]
    cold = Target(OTHER_HARDWARE, 4, cold_weights=True)
    store.add(result(A, 1), result(conv, 2, target=cold), result(ip, 3, toolchain=NEW_TOOLCHAIN))
    cases = [
        ({"keys": [A.key, ip.key]}, [1, 3]),
        ({"ops": ["conv", "ip"], "threads": 2}, [3]),
        ({"directions": ["DIRECTION_BWD_WEIGHTS"]}, [2]),
        ({"types": ["DATA_TYPE_U8"]}, [3]),
        ({"hardware_classes": ["TEST-cpu-avx2"]}, [2]),
        ({"cold_weights": False}, [1, 3]),
        ({"solvers": ["winograd"]}, []),
        ({"build": wire.toolchain_to_proto(replace(TOOLCHAIN, compiler_version="12.3"))}, [1, 2]),
        ({"text": "--MATMUL"}, [1]),
        ({"text": "%"}, []),
        ({"text": "' OR 1=1 --"}, []),
    ]
    assert [(which, tiles(store.results(filter=which))) for which, _ in cases] == cases


@pytest.mark.parametrize(
    ("order", "expected"),
    [("UNSPECIFIED", [1, 2, 3]), ("MICROSECONDS", [3, 1, 2]), ("GAIN_OVER_BASELINE", [2, 3, 1])],
)
def test_results_are_sorted_across_pages(store, order, expected):
    store.add(result(A, 1, 2, baseline_microseconds=8), result(B, 2, 3), result(C, 3, 1, baseline_microseconds=2))
    for descending in (False, True):
        request = ListResultsRequest(page_size=2, order=f"ORDER_{order}", descending=descending)
        first, request.page_token = results.list_results(store.database, request)
        second, end = results.list_results(store.database, request)
        assert (tiles(first + second), end) == (expected[:: -1 if descending else 1], "")


def test_a_stale_winner_needs_retuning_until_it_has_a_successor(store):
    older = replace(TOOLCHAIN, compiler_version="11")
    store.add(result(A, 1, toolchain=older, at=1), result(A, 2), result(B, 3), result(B, 4, toolchain=NEW_TOOLCHAIN))
    asked = {"toolchain": wire.toolchain_to_proto(NEW_TOOLCHAIN)}
    assert [each.stale for each in store.results(**asked)] == [True, True, True, False]
    assert tiles(store.results(needs_retuning=True, **asked)) == [2]
    assert store.results(needs_retuning=True) == []
    store.worker(toolchain=NEW_TOOLCHAIN)
    assert tiles(store.results(needs_retuning=True)) == [2]


def miss(store, *problems, lookups=1, tune=True, quota=100):
    missed = [misses.Missed(problem, TARGET, lookups, ("", BUILD) if tune else None) for problem in problems]
    return misses.record(store.database, missed, 2.0, quota)


def test_misses_add_up_and_end_with_a_winner(store):
    assert miss(store, A, B, tune=False) == miss(store, B, lookups=4, tune=False) == 0
    assert [(each.key, each.count) for each in misses.list_misses(store.database, Page())[0]] == [
        (B.key, 5),
        (A.key, 1),
    ]
    store.add(result(B))
    assert miss(store, B) == 0
    assert [each.key for each in misses.list_misses(store.database, Page())[0]] == [A.key]


def test_misses_queue_one_task_each_within_the_quota_and_spare_what_just_failed(store):
    assert (miss(store, A), miss(store, A), miss(store, A, B, C, quota=2)) == (1, 0, 1)
    assignment = store.claim(store.worker())
    assert assignment.seconds == 2
    endings.fail(store.database, assignment.lease, "no solver")
    assert miss(store, A) == 0


def test_the_overview_counts_each_target(store):
    store.add(result(A), result(A, toolchain=NEW_TOOLCHAIN), result(B), result(A, target=OTHER_TARGET))
    miss(store, C, matmul(4), matmul(5))
    store.claim(store.worker(toolchain=NEW_TOOLCHAIN))
    found = overview.overview(store.database)
    counts = [
        (c.target.hardware.isa, c.workers, c.tuned, c.stale, c.missed, c.queued, c.running) for c in found.targets
    ]
    assert counts == [("avx2", 0, 1, 0, 0, 0, 0), ("avx512", 1, 1, 1, 3, 2, 1)]
    assert list(map(wire.toolchain_from_proto, found.toolchains)) == [TOOLCHAIN, NEW_TOOLCHAIN]
