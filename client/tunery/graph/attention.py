"""Attention as two matmuls and a softmax, which read the heads where the projections left them."""

import numpy as np

from tunery.graph import ops
from tunery.graph.builder import Builder
from tunery.graph.constants import Constant
from tunery.graph.layers import Form, Layer
from tunery.graph.nodes import Node
from tunery.graph.sizes import product, size_at
from tunery.graph.views import Buffer, View, canonical
from tunery.primitives.attributes import Binary, Quantization
from tunery.primitives.eltwise import Softmax
from tunery.primitives.errors import Unsupported
from tunery.primitives.layouts import PLAIN
from tunery.primitives.matmul import Matmul

# Past this the scores leave the caches, and the framework's operator, which never stores them all, is the better one.
_MAX_SCORES = 1 << 22
_HEADS_SIDE_BY_SIDE = "acbd"


def attention(builder: Builder, node: Node, op: ops.Attention) -> Layer:
    operands, mask = node.sources[:3], node.inputs[3]
    dtype = builder.type_of(*operands, node)
    query, key, value = map(builder.view, operands)
    shape = (*query.shape[:3], key.shape[3])
    if op.causal or (mask and op.empty_is_zero) or not query.shape[:2] == key.shape[:2] == value.shape[:2]:
        raise Unsupported("causal and grouped attention are not supported")
    if size_at(product(shape), builder.graph.example) > _MAX_SCORES:
        raise Unsupported(f"it has more than {_MAX_SCORES:,} scores")
    post_ops, added = (), None
    if mask:
        varying = sum(1 << axis for axis, size in enumerate(mask.shape, 4 - len(mask.shape)) if size != 1)
        post_ops, added = (Binary("add", builder.type_of(mask), varying, PLAIN),), builder.buffer(mask, PLAIN)
    scoring = _matmul(query, key, dst_type="f32", dst_layout=PLAIN, scales=(Quantization("src"),), post_ops=post_ops)
    scale = Constant(np.array, (op.scale, "float32"))
    scores = Buffer(shape, "f32", canonical(PLAIN, shape))
    builder.add(scoring, scores, src=query.buffer, weights=key.buffer, src_scales=scale, post_0=added)
    shares = Buffer(shape, dtype, scores.layout)
    builder.add(Form.of(Softmax, shape=shape, dst_type=dtype), shares, src=scores)
    mixing = _matmul(View.of(shares), value, dst_layout=_HEADS_SIDE_BY_SIDE, post_ops=())
    dst = Buffer(node.shape, dtype, canonical(_HEADS_SIDE_BY_SIDE, node.shape))
    return builder.add(mixing, dst, src=shares, weights=value.buffer)


def _matmul(src: View, weights: View, **fields: object) -> Form:
    layouts = {"src_layout": src.layout, "weights_layout": weights.layout}
    return Form.of(
        Matmul, src_shape=src.shape, weights_shape=weights.shape, src_type=src.buffer.type, **layouts, **fields
    )
