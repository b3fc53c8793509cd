"""Computes constants from a model's weights, and keeps what was packed from them until they change.

Weights are inputs of the graph, and one graph serves every module of the same structure. So there is an entry for each
set of weights, which lives as long as their memory does.
"""

import ctypes
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

import torch
from torch.fx import GraphModule, Interpreter, Node, map_arg
from torch.optim.optimizer import register_optimizer_step_post_hook

from tunery.integrations.pytorch.aten import arguments, operator_of
from tunery.integrations.pytorch.layers import Constant
from tunery.integrations.pytorch.regions import Evaluate

T = TypeVar("T")

_CACHES: "weakref.WeakSet[WeightCache[Any]]" = weakref.WeakSet()


class WeightCache(Generic[T]):
    """`pack` makes an entry. It must not refer to the weights' memory, or they would never be freed."""

    def __init__(self, source: GraphModule, constants: Iterable[Constant], pack: Callable[[Evaluate], T]) -> None:
        self._source, self._pack = source, pack
        self._placeholders = source.graph.find_nodes(op="placeholder")
        used = _ancestors(node for constant in constants for node in constant.nodes())
        self._weights = [index for index, node in enumerate(self._placeholders) if node in used]
        statistics = _ancestors(_running_statistics(source)) & used
        self._statistics = [index for index, node in enumerate(self._placeholders) if node in statistics]
        self._entries: dict[tuple[int, ...], _Entry[T]] = {}
        self._lock = threading.Lock()
        _CACHES.add(self)

    def get(self, inputs: Sequence[Any]) -> T:
        weights = [inputs[index] for index in self._weights]
        addresses = tuple(map(torch.Tensor.data_ptr, weights))
        entry = self._entries.get(addresses)
        if entry is None or not entry.is_current(weights):
            with self._lock:
                entry = self._entries.get(addresses)
                if entry is None or not entry.is_current(weights):
                    entry = self._entries[addresses] = self._new_entry(inputs, weights, addresses)
        return entry.packed

    def forget(self, changed: set[int]) -> None:
        for addresses in list(self._entries):
            if not changed.isdisjoint(addresses):
                self._entries.pop(addresses, None)

    def _new_entry(self, inputs: Sequence[Any], weights: list[Any], addresses: tuple[int, ...]) -> "_Entry[T]":
        entries = self._entries
        entries.pop(addresses, None)
        entry: _Entry[T] = _Entry(
            weights, [inputs[i] for i in self._statistics], lambda _: entries.pop(addresses, None)
        )
        with torch.inference_mode(False), torch.no_grad():
            entry.packed = self._pack(_Evaluator(self._source, dict(zip(self._placeholders, inputs, strict=True))))
        return entry


class _Evaluator:
    """It remembers nothing, so folded weights are freed as soon as they are packed."""

    def __init__(self, source: GraphModule, inputs: dict[Node, Any]) -> None:
        self._interpreter, self._inputs = Interpreter(source), inputs

    def __call__(self, source: Node | Constant | None) -> Any:
        if source is None:
            return None
        if isinstance(source, Constant):
            return source.compute(*map(self, source.sources))
        if source in self._inputs:
            return self._inputs[source].detach()
        return getattr(self._interpreter, source.op)(source.target, *map_arg((source.args, source.kwargs), self))


class _Entry(Generic[T]):
    packed: T

    def __init__(self, weights: list[Any], statistics: list[Any], on_freed: Callable[[Any], object]) -> None:
        self._storages = [weakref.ref(weight.untyped_storage(), on_freed) for weight in weights]
        self._identities = list(map(id, weights))
        self._counted = [index for index, weight in enumerate(weights) if not weight.is_inference()]
        self._versions = [weights[index]._version for index in self._counted]
        # Batch norm updates its statistics without counting a version, so they are compared whole.
        self._statistics = [(ctypes.c_char * _span(tensor)).from_address(tensor.data_ptr()) for tensor in statistics]
        self._snapshot = b"".join(self._statistics)

    def is_current(self, weights: list[Any]) -> bool:
        return (
            list(map(id, weights)) == self._identities
            and [weights[index]._version for index in self._counted] == self._versions
            and b"".join(self._statistics) == self._snapshot
        )


def _span(tensor: Any) -> int:
    """Bytes from the first element to the end of the last."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return int((last + 1) * tensor.element_size())


def _running_statistics(source: GraphModule) -> list[Node]:
    given = [arguments(node) for node in source.graph.nodes if operator_of(node)]
    return [each[name] for each in given for name in ("running_mean", "running_var") if each.get(name)]


def _ancestors(nodes: Iterable[Node]) -> set[Node]:
    found, waiting = set(), list(nodes)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += node.all_input_nodes
    return found


def _after_step(optimizer: Any, *_: object) -> None:
    """A fused optimizer, too, writes without counting a version."""
    fused = [weight for group in optimizer.param_groups if group.get("fused") for weight in group["params"]]
    if changed := {weight.data_ptr() for weight in fused if type(weight) is torch.nn.Parameter}:
        for cache in list(_CACHES):
            cache.forget(changed)


register_optimizer_step_post_hook(_after_step)
