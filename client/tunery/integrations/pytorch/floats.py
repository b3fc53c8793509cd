"""Keeps a model's own floats, such as a norm's epsilon, constant in a graph with dynamic sizes.

Under `dynamic=True` Dynamo makes every float that the model reads an input of the graph. No pattern could then be
recognized. Floats that the caller passes stay inputs, since they may well differ from call to call.
"""

from typing import Any

import torch
from torch._dynamo.exc import TensorifyScalarRestartAnalysis
from torch._dynamo.source import AttrSource, LocalSource
from torch._dynamo.symbolic_convert import TensorifyState
from torch.fx import GraphModule


def fix_own_floats(module: GraphModule) -> None:
    """Makes Dynamo start again if it has to, as PyTorch's own compiler does for a float that it cannot vary."""
    if torch._dynamo.config.assume_static_by_default:  # then a float is an input only once it was seen to change
        return
    names = []
    for node in module.graph.find_nodes(op="placeholder"):
        argument, number = node.meta.get("grapharg"), getattr(node.meta.get("example_value"), "item_memo", None)
        if isinstance(number, torch.SymFloat) and argument and not _is_passed(argument.source):
            names.append(str(number.node._expr))
    if fresh := [name for name in names if not TensorifyState.should_specialize(name)]:
        for name in fresh:
            TensorifyState.specialize(name)
        raise TensorifyScalarRestartAnalysis


def _is_passed(source: Any) -> bool:
    """An argument, or an item of one."""
    while hasattr(source, "base") and not isinstance(source, AttrSource):
        source = source.base
    return isinstance(source, LocalSource)
