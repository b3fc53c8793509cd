"""Computes constants from a model's weights, and keeps what was made from them until they change.

Weights are inputs of the graph, and one graph serves every module of the same structure. So there is an entry for each
set of weights, which lives as long as their memory does.

PyTorch counts most writes in a tensor's version. It misses those through `.data`, NumPy or shared memory, those of
collectives and of batch norm, and all to a tensor made under `inference_mode`. A fingerprint catches these.
"""

import operator
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Generic, TypeVar

import torch
from torch import fx
from torch.optim.optimizer import register_optimizer_step_post_hook

from tunery.graph.constants import Array
from tunery.graph.nodes import Node
from tunery.integrations.pytorch.tensors import as_array
from tunery.native import _core
from tunery.runtime import fingerprints
from tunery.runtime.binding import Weights

T = TypeVar("T")

_CACHES: "weakref.WeakSet[WeightCache[Any]]" = weakref.WeakSet()


class WeightCache(Generic[T]):
    """`make` makes an entry from the `constants`. It must not keep the weights, or they would never be freed."""

    def __init__(
        self, source: fx.GraphModule, constants: Iterable[fx.Node], full: bool, make: Callable[[Weights], T]
    ) -> None:
        self._source, self._make = source, make
        self._spans = fingerprints.whole if full else fingerprints.sampled
        used = _ancestors(constants)
        self._positions = {
            node: position for position, node in enumerate(source.graph.find_nodes(op="placeholder")) if node in used
        }
        self._entries: dict[tuple[int, ...], _Entry[T]] = {}
        self._lock = threading.Lock()
        _CACHES.add(self)

    def get(self, inputs: Sequence[Any]) -> T:
        tensors = [inputs[position] for position in self._positions.values()]
        addresses = tuple(map(torch.Tensor.data_ptr, tensors))
        entry = self._entries.get(addresses)
        if entry is None or not entry.is_current(tensors):
            with self._lock:
                entry = self._entries.get(addresses)
                if entry is None or not entry.is_current(tensors):
                    entry = self._new_entry(inputs, tensors, addresses)
        return entry.made

    def weights(self, inputs: Sequence[Any]) -> Weights:
        return _Weights(self._source, lambda node: inputs[self._positions[node]])

    def forget(self, changed: set[int]) -> None:
        for addresses in list(self._entries):
            if not changed.isdisjoint(addresses):
                self._entries.pop(addresses, None)

    def _new_entry(self, inputs: Sequence[Any], tensors: list[Any], addresses: tuple[int, ...]) -> "_Entry[T]":
        """The caller still holds the entry that this replaces, so what has not changed is not packed again."""
        entries = self._entries
        spans = [span for tensor in tensors for span in _spans_of(tensor, self._spans)]
        entry: _Entry[T] = _Entry(tensors, spans, lambda _: entries.pop(addresses, None))
        for other, known in list(entries.items()):
            if known.has_tensors(tensors):  # whose memory has moved, as `share_memory` moves it
                entries.pop(other, None)
        with torch.inference_mode(False), torch.no_grad():
            entry.made = self._make(self.weights(inputs))
        entries[addresses] = entry
        return entry


class _Weights:
    """It remembers no arrays, so folded weights are freed as soon as they are packed."""

    def __init__(self, source: fx.GraphModule, given: Callable[[fx.Node], Any]) -> None:
        self._source, self._given = source, given

    def array(self, node: Node) -> Array:
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            return as_array(self._tensor(node.origin))  # type: ignore[no-any-return]

    def identity(self, node: Node) -> Hashable:
        return self._identity(node.origin)

    def _tensor(self, node: fx.Node) -> Any:
        if node.op == "placeholder":
            return self._given(node).detach()
        if node.op == "get_attr":
            return operator.attrgetter(node.target)(self._source)
        arguments, keywords = fx.map_arg((node.args, node.kwargs), self._tensor)
        return node.target(*arguments, **keywords)

    def _identity(self, value: Any) -> Hashable:
        if isinstance(value, list | tuple):
            return tuple(map(self._identity, value))
        if not isinstance(value, fx.Node):
            return repr(value)
        if value.op == "call_function":
            return value.target, self._identity((value.args, sorted(value.kwargs.items())))
        # All of it is read, so that whatever leads to packing again picks up even a write to one element.
        tensor = self._tensor(value)
        contents = _core.Fingerprint(_spans_of(tensor, fingerprints.whole))()
        return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype, contents


class _Entry(Generic[T]):
    made: T

    def __init__(self, tensors: list[Any], spans: list[fingerprints.Span], on_freed: Callable[[Any], object]) -> None:
        self._storages = [weakref.ref(tensor.untyped_storage(), on_freed) for tensor in tensors]
        self._identities = list(map(id, tensors))
        self._counted = [index for index, tensor in enumerate(tensors) if not tensor.is_inference()]
        self._versions = [tensors[index]._version for index in self._counted]
        self._fingerprint = _core.Fingerprint(spans)
        self._contents = self._fingerprint()

    def has_tensors(self, tensors: list[Any]) -> bool:
        return list(map(id, tensors)) == self._identities

    def is_current(self, tensors: list[Any]) -> bool:
        """The tensors are at the addresses that they had."""
        return (
            self.has_tensors(tensors)
            and [tensors[index]._version for index in self._counted] == self._versions
            and self._fingerprint() == self._contents
        )


def _spans_of(tensor: Any, spans: Callable[..., list[fingerprints.Span]]) -> list[fingerprints.Span]:
    return spans(tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.element_size())


def _ancestors(nodes: Iterable[fx.Node]) -> set[fx.Node]:
    found, waiting = set(), list(nodes)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += node.all_input_nodes
    return found


def _after_step(optimizer: Any, *_: object) -> None:
    """A fused optimizer counts no version either, and may leave alone the very elements that are sampled."""
    fused = [weight for group in optimizer.param_groups if group.get("fused") for weight in group["params"]]
    if changed := {weight.data_ptr() for weight in fused if type(weight) is torch.nn.Parameter}:
        for cache in list(_CACHES):
            cache.forget(changed)


register_optimizer_step_post_hook(_after_step)
