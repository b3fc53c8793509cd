"""Remembers what was prepared for the latest sizes, so that memory does not grow with their number."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """Thread-safe. One value is made at a time, while those that exist are handed out without waiting."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._values: dict[K, V] = {}
        self._lock = threading.Lock()

    def get(self, key: K, make: Callable[[], V]) -> V:
        try:
            return self._values[key]
        except KeyError:
            pass
        with self._lock:
            if key not in self._values:
                if len(self._values) >= self._capacity:
                    del self._values[next(iter(self._values))]
                self._values[key] = make()
            return self._values[key]
