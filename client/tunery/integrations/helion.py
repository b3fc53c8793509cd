"""A tunery server as Helion's remote cache: `HELION_REMOTE_CACHE_BACKEND=tunery.integrations.helion.RemoteCache`."""

from collections.abc import Iterable
from typing import Any

from helion.autotuner.remote_cache import RemoteCacheBackend

from tunery.autotuning.answers import shared_client
from tunery.proto.tuning_pb2 import ListCacheEntriesRequest, PutCacheEntryRequest

_CACHE = "helion"
_PATIENCE_SECONDS = 10.0  # a miss costs minutes of tuning
_MOST_LISTED = 1000


class RemoteCache(RemoteCacheBackend):  # type: ignore[misc]
    """Helion logs what these methods raise, and goes on with its local cache."""

    def get(self, key: str) -> str | None:
        return next(iter(_texts(key, 1)), None)

    def put(self, key: str, data: str) -> None:
        _call("PutCacheEntry", PutCacheEntryRequest(cache=_CACHE, key=key, text=data))

    def list(self, max_results: int | None = None) -> Iterable[str]:
        most = _MOST_LISTED if max_results is None else min(max_results, _MOST_LISTED)
        return _texts("", most) if most > 0 else []


def _texts(key: str, most: int) -> list[str]:
    return list(_call("ListCacheEntries", ListCacheEntriesRequest(cache=_CACHE, key=key, limit=most)).texts)


def _call(method: str, request: object) -> Any:
    return shared_client("cpu")._connection.call_once(method, request, _PATIENCE_SECONDS)
