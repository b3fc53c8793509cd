"""A server as Helion's remote cache."""

import importlib
import sys
from types import SimpleNamespace

from tests.server import peers
from tunery.proto.tuning_pb2 import ListCacheEntriesRequest, PutCacheEntryRequest
from tunery.store import caches


def test_the_backend_finds_what_it_stored(client, monkeypatch):
    """Helion supplies only the abstract base, and its release 1.6.1 cannot be imported on Python 3.11."""
    monkeypatch.setitem(sys.modules, "helion.autotuner.remote_cache", SimpleNamespace(RemoteCacheBackend=object))
    integration = importlib.import_module("tunery.integrations.helion")
    monkeypatch.setattr(integration, "shared_client", lambda device: client)
    backend = integration.RemoteCache()
    for key, text in [("a", "old"), ("b", '{"é": 1}'), ("a", "new")]:
        backend.put(key, text)
    assert [backend.get(key) for key in "abc"] == ["new", '{"é": 1}', None]
    assert [backend.list(most) for most in (None, 1, 0)] == [["new", '{"é": 1}'], ["new"], []]


def test_entries_and_replies_are_bounded(address, monkeypatch):
    monkeypatch.setattr(caches, "MAX_ENTRIES_PER_TOKEN", 3)
    monkeypatch.setattr(caches, "_MAX_REPLY_BYTES", 4)
    user = peers.User(address)
    for cache, key, text in [("one", "a", "x"), ("one", "b", "éé"), ("two", "a", "y"), ("one", "b", "üü")]:
        user.PutCacheEntry(PutCacheEntryRequest(cache=cache, key=key, text=text))
    assert user.ListCacheEntries(ListCacheEntriesRequest(cache="one", limit=9)).texts == ["üü"]
    assert user.ListCacheEntries(ListCacheEntriesRequest(cache="one", key="a", limit=1)).texts == ["x"]
    with peers.refused("RESOURCE_EXHAUSTED", "limit of 3 cache entries"):
        user.PutCacheEntry(PutCacheEntryRequest(cache="one", key="c"))
    with peers.refused("INVALID_ARGUMENT", "at most 262,144 characters"):
        user.PutCacheEntry(PutCacheEntryRequest(cache="one", key="a", text="x" * 262_145))
