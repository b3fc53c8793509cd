"""Pooling and reductions."""

from typing import Any

from tunery.graph import ops
from tunery.graph.builder import Builder
from tunery.graph.layers import Form, Layer
from tunery.graph.nodes import Node
from tunery.graph.rules.common import image_layout, require_at_hand, result
from tunery.graph.sizes import Shape
from tunery.primitives.pool import Pool
from tunery.primitives.reduction import Reduction


def pool(builder: Builder, node: Node, op: ops.Pool) -> Layer:
    return _add_pool(builder, node, node.shape, algorithm=op.algorithm, **vars(op.window))


def reduction(builder: Builder, node: Node, op: ops.Reduce) -> Layer:
    src = node.input()
    kept = tuple(1 if axis in op.axes else size for axis, size in enumerate(src.shape))
    if op.algorithm != "sum" and 4 <= len(kept) <= 5 and op.axes == tuple(range(2, len(kept))):
        algorithm = "max" if op.algorithm == "max" else "avg_exclude_padding"
        return _add_pool(builder, node, kept, algorithm=algorithm, kernel=src.shape[2:])
    dtype, layout = builder.type_of(src, node), builder.layout(src)
    require_at_hand(builder, src)
    shapes = {"src_shape": src.shape, "dst_shape": kept}
    form = Form.of(
        Reduction, **shapes, algorithm=op.algorithm, src_type=dtype, src_layout=layout, dst_layout=layout, post_ops=()
    )
    return builder.add(form, result(node, layout, kept), src=builder.buffer(src, layout))


def _add_pool(builder: Builder, node: Node, shape: Shape, **window: Any) -> Layer:
    src = node.input()
    dtype, layout = builder.type_of(src, node, integers=window["algorithm"] == "max"), image_layout(builder, src)
    batch, channels, *extents = src.shape
    form = Form.of(Pool, batch=batch, channels=channels, input=tuple(extents), src_type=dtype, layout=layout, **window)
    return builder.add(form, result(node, layout, shape), src=builder.buffer(src, layout))
