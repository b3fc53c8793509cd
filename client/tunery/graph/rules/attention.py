"""Attention, and what a decoder puts before it: the rotary embedding, and the cache of keys and values."""

from dataclasses import replace
from typing import Any

from tunery.graph import ops
from tunery.graph.builder import Builder
from tunery.graph.layers import Form, Layer
from tunery.graph.nodes import Node
from tunery.graph.rules.common import result
from tunery.graph.sizes import is_static
from tunery.graph.views import View, canonical, last_two_swapped
from tunery.primitives.attention import Attention
from tunery.primitives.errors import Unsupported
from tunery.primitives.layouts import PLAIN
from tunery.primitives.movement import Concat, Reorder
from tunery.primitives.rotary import Rotary

_HEADS_SIDE_BY_SIDE = "acbd"
# So that a longer cache begins with the shorter one, whatever the batch.
_TOKENS_FIRST = "cabd"
_TUNED_TOKENS = (64, 512)


def attention(builder: Builder, node: Node, op: ops.Attention) -> Layer:
    operands, mask = node.sources[:3], node.inputs[3]
    dtype = builder.type_of(*operands, node)
    query, key, value = map(builder.view, operands)
    if op.key_transposed:
        key = key.permuted(last_two_swapped(4))
    if key.shape != value.shape or key.shape[::3] != query.shape[::3]:
        raise Unsupported("its query, key and value differ in batch or width")
    views = {"query": query, "key": key, "value": value}
    layouts = {name: _width_last(view) for name, view in views.items()}
    batch, heads, queries, width = query.shape
    mask_shape = (1,) * (4 - len(mask.shape)) + mask.shape if mask else ()
    form = Form.of(
        Attention,
        batch=batch,
        heads=heads,
        kv_heads=key.shape[1],
        queries=queries,
        keys=key.shape[2],
        width=width,
        causal="top_left" if op.causal else "",
        scale=op.scale,
        mask_shape=mask_shape,
        mask_type=builder.type_of(mask) if mask else "",
        nan_if_hidden=bool(mask) and not op.empty_is_zero,
        type=dtype,
        dst_layout=_HEADS_SIDE_BY_SIDE,
        **{f"{name}_layout": layout for name, layout in layouts.items()},
    )
    if mask_shape[3:] in ((), (1,), key.shape[2:3]):
        form = form.over_cache(key.shape[2], (*query.shape, key.shape[1], *mask_shape[:3]))
    return builder.add(
        form.tuned_at(*(_at_length(form, tokens) for tokens in _TUNED_TOKENS)),
        result(node, _HEADS_SIDE_BY_SIDE),
        mask=builder.buffer(mask, PLAIN) if mask else None,
        **{name: builder.buffer(view, layouts[name]) for name, view in views.items()},
    )


def _width_last(view: View) -> str:
    return view.layout if view.order[-1] == 3 else PLAIN


def _at_length(form: Form, tokens: int) -> dict[str, Any]:
    wanted = {"batch": 1, "heads": form.fields["heads"], "queries": tokens, "keys": tokens}
    sizes = {name: form.fields[name] if is_static([form.fields[name]]) else size for name, size in wanted.items()}
    mask_shape = zip(form.fields["mask_shape"], sizes.values(), strict=False)
    return sizes | {"mask_shape": tuple(1 if own == 1 else size for own, size in mask_shape)}


def rotary(builder: Builder, node: Node, op: ops.Rotary) -> Layer:
    src, cos, sin = node.sources
    dtype = builder.type_of(src, cos, sin, node)
    layout = _HEADS_SIDE_BY_SIDE if builder.layout(src) == canonical(_HEADS_SIDE_BY_SIDE, src.shape) else PLAIN
    batched = len(cos.shape) == 4 and cos.shape[0] != 1
    form = Form.of(Rotary, shape=src.shape, batched_angles=batched, type=dtype, src_layout=layout, dst_layout=layout)
    angles = {"cos": builder.buffer(cos, PLAIN), "sin": builder.buffer(sin, PLAIN)}
    return builder.add(form, result(node, layout), src=builder.buffer(src, layout), **angles)


def append(builder: Builder, node: Node, op: ops.Append) -> Layer:
    *past, new = node.sources
    dtype = builder.type_of(*past, new, node)
    layout = _HEADS_SIDE_BY_SIDE if builder.layout(new) == canonical(_HEADS_SIDE_BY_SIDE, new.shape) else PLAIN
    added, dst = builder.buffer(new, layout), result(node, _TOKENS_FIRST)
    if not past:
        form = Form.of(Reorder, shape=new.shape, src_type=dtype, src_layout=layout, dst_layout=_TOKENS_FIRST)
        return builder.add(form, replace(dst, grows=True), src=added)
    old = builder.buffer(past[0], _TOKENS_FIRST)
    layouts = {"src_layouts": (_TOKENS_FIRST, layout), "dst_layout": _TOKENS_FIRST}
    form = Form.of(Concat, shapes=(old.shape, new.shape), axis=2, src_type=dtype, **layouts)
    form = form.over_cache(old.shape[2], (*new.shape, *old.shape[:2], old.shape[3]))
    return builder.add(form, replace(dst, grows=True, begins_with=old), src_0=old, src_1=added)
