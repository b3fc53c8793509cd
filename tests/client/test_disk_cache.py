"""The cache gives back what was stored or nothing, whatever happens to its file."""

import sqlite3
from contextlib import closing

import pytest

from tests.client.answers import matmul, winner
from tunery.client.disk_cache import DiskCache, Offers
from tunery.primitives import wire
from tunery.proto import tuning_pb2


@pytest.fixture
def offers():
    answers = {f"key{m}": wire.answer_to_proto(winner(matmul(m=m))) for m in (2, 3)}
    return {key: Offers(candidates=[{"match": tuning_pb2.MATCH_EXACT, "winner": a}]) for key, a in answers.items()}


def test_a_bad_byte_anywhere_is_at_worst_a_miss_and_the_cache_heals(tmp_path, offers):
    cache, file = DiskCache(tmp_path, "server", "target"), tmp_path / "answers-v1.sqlite"
    cache.store(offers)
    whole = file.read_bytes()
    assert cache.load(offers) == offers
    in_use = [place for place in range(len(whole)) if any(whole[max(place - 4, 0) : place + 5])]
    for place in in_use[::2]:
        damaged = bytearray(whole)
        damaged[place] ^= (0x01, 0x80, 0xFF)[place % 3]
        file.write_bytes(damaged)
        assert all(offer == offers[key] for key, offer in cache.load(offers).items()), place
        cache.store(offers)
        cache.store(offers)  # the first may be the one that finds the damage
        assert cache.load(offers) == offers, place


def test_programs_from_before_checksums_share_the_file(tmp_path, offers):
    cache = DiskCache(tmp_path, "server", "target")
    cache.store(offers)
    with closing(sqlite3.connect(tmp_path / "answers-v1.sqlite")) as database, database:
        for key, stored in database.execute("SELECT key, candidates FROM answers").fetchall():
            assert Offers.FromString(stored).candidates == offers[key].candidates
            database.execute("UPDATE answers SET candidates = ? WHERE key = ?", (offers[key].SerializeToString(), key))
    assert cache.load(offers) == offers
