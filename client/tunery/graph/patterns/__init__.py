"""Recognizes what a model spells out in small steps.

A recognizer looks back from a node, and returns the op and inputs that compute the same in one step. The steps in
between stay in the graph for whoever else reads them, and are dropped if nobody does.
"""

from tunery.graph.nodes import Graph
from tunery.graph.patterns import activations, attention, integers, norms, products
from tunery.graph.patterns.matching import Recognizer

_RECOGNIZERS: tuple[Recognizer, ...] = (
    activations.gated,
    norms.normalization,
    norms.scale_or_shift,
    products.padded_convolution,
    products.batched_product,
    products.batched_transpose,
    products.split_projection,
    integers.integer_product,
    integers.residual,
    integers.integer_sum,
    integers.same_integers,
    attention.spelled_out,
    attention.grouped_heads,
    attention.rotary,
)


def recognize(graph: Graph) -> None:
    readers = graph.readers()
    for node in graph.nodes:
        if node.type and node in readers and not node.constant:
            for recognizer in _RECOGNIZERS:
                node.op, node.inputs = recognizer(node, readers) or (node.op, node.inputs)
            if graph.may_grow_caches:
                attention.mark_caches(node, readers)
