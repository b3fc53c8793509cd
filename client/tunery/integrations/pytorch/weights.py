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
        used = set(_ancestors(constants))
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
        steps = _ancestors([node.origin])
        last_readers = {source: step for step in steps for source in step.all_input_nodes}
        values: dict[fx.Node, Any] = {}
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            for step in steps:
                arguments, keywords = fx.map_arg((step.args, step.kwargs), values.__getitem__)
                values[step] = step.target(*arguments, **keywords) if step.op == "call_function" else self._tensor(step)
                values = {each: value for each, value in values.items() if last_readers.get(each) is not step}
            return as_array(values[node.origin])  # type: ignore[no-any-return]

    def identity(self, node: Node) -> Hashable:
        """The steps that compute it, each naming its operands by their places among them."""
        places = {step: f"%{place}" for place, step in enumerate(_ancestors([node.origin]))}
        return tuple(
            (step.target, repr(fx.map_arg((step.args, step.kwargs), places.__getitem__)))
            if step.op == "call_function"
            else _identity(self._tensor(step))
            for step in places
        )

    def _tensor(self, node: fx.Node) -> Any:
        return operator.attrgetter(node.target)(self._source) if node.op == "get_attr" else self._given(node).detach()


def _identity(tensor: Any) -> Hashable:
    """All of it is read, so that whatever leads to packing again picks up even a write to one element."""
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


def _ancestors(nodes: Iterable[fx.Node]) -> list[fx.Node]:
    """With the nodes themselves, in the graph's order."""
    found, waiting = set(), list(nodes)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += node.all_input_nodes
    return sorted(found)


def _after_step(optimizer: Any, *_: object) -> None:
    """A fused optimizer counts no version either, and may leave alone the very elements that are sampled."""
    fused = [weight for group in optimizer.param_groups if group.get("fused") for weight in group["params"]]
    if changed := {weight.data_ptr() for weight in fused if type(weight) is torch.nn.Parameter}:
        for cache in list(_CACHES):
            cache.forget(changed)


register_optimizer_step_post_hook(_after_step)
