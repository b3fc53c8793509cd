"""Facts about the nodes of a functional graph of ATen operators."""

import operator
from typing import Any

import torch
from torch.fx import Graph, Node

aten = torch.ops.aten

RESHAPES = (aten.view.default, aten._unsafe_view.default)
SPLITS = (aten.split, aten.split_with_sizes)


def operator_of(node: Node) -> Any:
    """The operator whatever its overload, such as `aten.add`, or None if the node is neither ATen's nor ours."""
    return node.target.overloadpacket if getattr(node.target, "namespace", None) in ("aten", "tunery") else None


def arguments(node: Node) -> dict[str, Any]:
    """By their names in the operator's schema, with its defaults."""
    schema = node.target._schema.arguments
    given = {argument.name: value for argument, value in zip(schema, node.args, strict=False)}
    return {argument.name: argument.default_value for argument in schema} | given | dict(node.kwargs)


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return operator_of(node) is not None and (node.target.is_view or node.target in RESHAPES)


def is_deterministic(node: Node) -> bool:
    """Whether equal inputs give an equal result, and nothing else happens."""
    if node.target is operator.getitem:
        return True
    return operator_of(node) is not None and torch.Tag.nondeterministic_seeded not in node.target.tags


def has_effects(node: Node) -> bool:
    """An operator from elsewhere may draw random numbers without saying so."""
    is_foreign = getattr(node.target, "namespace", "aten") not in ("aten", "prims", "tunery")
    return is_foreign or bool(node.is_impure())


def exposed(graph: Graph) -> set[Node]:
    """The nodes whose place in memory shows: to the caller, or to an operator that addresses the storage itself."""
    found: set[Node] = set()
    for node in reversed(graph.nodes):
        if node.op == "output" or operator_of(node) in (aten.as_strided, aten.as_strided_copy, aten.as_strided_scatter):
            found.update(node.all_input_nodes)
        elif node in found and is_view(node):
            found.add(node.args[0])
    return found


def is_mutation(node: Node) -> bool:
    return hasattr(node.target, "_schema") and bool(node.target._schema.is_mutable)
