"""A decoder's cache of keys or values, which grows by a token a call without being copied.

A cache lies tokens first, in memory with room to spare. The longer one is then a new tensor over the same memory, and
the shorter one stays as it was. Only one continuation can have that room, so a second one from the same past is a copy.
"""

import threading
from typing import Any

import torch

_ROOM = 1.5
_LEAST_TOKENS_SPARE = 64
_LOCK = threading.Lock()


def grown(shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any, nbytes: int, past: Any) -> Any:
    """A tensor that begins where `past` does if there is room, and is uninitialized beyond that or else throughout."""
    storage = None if past is None else past.untyped_storage()
    with _LOCK:
        # PyTorch keeps a storage's Python object, and so this attribute, for as long as the memory.
        is_latest = storage is not None and getattr(storage, "tunery_filled", None) == past.nbytes
        if storage is None or not is_latest or storage.nbytes() < nbytes or storage.is_shared():
            storage = torch.UntypedStorage(int(nbytes * _ROOM) + nbytes // shape[2] * _LEAST_TOKENS_SPARE, device="cpu")
        storage.tunery_filled = nbytes
    # Not a view, or Dynamo would guard on the size of its base.
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, strides)
