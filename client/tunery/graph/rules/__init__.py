"""The layers of each op that has a kernel. A rule returns its last layer, or raises InvalidProblem.

The last layer's result has the node's elements in their order, though perhaps in another shape.
"""

from collections.abc import Callable
from typing import Any

from tunery.graph import ops
from tunery.graph.builder import Builder
from tunery.graph.layers import Layer
from tunery.graph.nodes import Node
from tunery.graph.rules import attention, elementwise, integers, norms, products, reductions

RULES: dict[type[ops.Op], Callable[[Builder, Node, Any], Layer]] = {
    ops.Conv: products.convolution,
    ops.MatMul: products.matmul,
    ops.IntegerProduct: integers.product,
    ops.IntegerSum: integers.total,
    ops.Quantize: integers.quantize,
    ops.Rescale: integers.rescale,
    ops.Attention: attention.attention,
    ops.Rotary: attention.rotary,
    ops.Append: attention.append,
    ops.Pool: reductions.pool,
    ops.Reduce: reductions.reduction,
    ops.BatchNorm: norms.batch_norm,
    ops.LayerNorm: norms.layer_norm,
    ops.GroupNorm: norms.group_norm,
    ops.LRN: norms.lrn,
    ops.Softmax: norms.softmax,
    ops.Activate: elementwise.activation,
    ops.Arithmetic: elementwise.arithmetic,
    ops.Cast: elementwise.cast,
    ops.Concat: elementwise.concat,
}
