"""Random small problems of every kind, with every attribute. Each function draws one from a `random.Random`."""

import random

from tunery.primitives.attention import CAUSAL_CORNERS, Attention
from tunery.primitives.attributes import ACTIVATIONS, BINARY_ALGORITHMS, Activation, Binary, Quantization, Sum
from tunery.primitives.binary import COMPARISONS, BinaryOp
from tunery.primitives.conv import Conv, Deconv
from tunery.primitives.dtypes import ALL_TYPES, FLOAT_TYPES, INT8_TYPES
from tunery.primitives.eltwise import Eltwise, Softmax
from tunery.primitives.errors import InvalidProblem
from tunery.primitives.group_norm import GroupNorm
from tunery.primitives.layouts import ANY, CHANNEL_LAYOUTS
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.movement import Concat, Reorder, Split
from tunery.primitives.norm import LRN, BatchNorm, LayerNorm
from tunery.primitives.pool import POOL_ALGORITHMS, Pool
from tunery.primitives.problem import DIRECTIONS, FORWARD
from tunery.primitives.reduction import REDUCTION_ALGORITHMS, Reduction
from tunery.primitives.rotary import Rotary

EDGES = (1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 97)
_MOST_BYTES, _MOST_FLOPS = 8 << 20, 300e6


class _Chance(random.Random):
    large = False

    def stretched(self, size):
        return (
            size * self.choice((2, 3, 4, 8, 16)) + self.choice((0, 0, 1))
            if self.large and self.random() < 0.4
            else size
        )


def _size(chance, most=100):
    size = chance.choice([size for size in EDGES if size <= most])
    return chance.stretched(size) if most > 2 else size


def _shape(chance, least_rank=1, most_rank=5):
    rank = chance.randint(least_rank, most_rank)
    most = {1: 100, 2: 100, 3: 33, 4: 9, 5: 5}[rank]
    return tuple(_size(chance, 65 if axis == 1 else 5 if axis == 0 and rank > 2 else most) for axis in range(rank))


def _flags(chance, *names):
    return {name: chance.random() < 0.5 for name in names}


def _order(chance, rank):
    return "".join(chance.sample("abcdef"[:rank], rank))


def _any_layout(chance, rank):
    order = _order(chance, rank)
    blocks = [(chance.choice((2, 3, 4, 8, 16)), chance.choice(order)) for _ in range(chance.choice((0, 0, 1, 2, 3)))]
    outer = "".join(letter.upper() if letter in {axis for _, axis in blocks} else letter for letter in order)
    return outer + "".join(f"{size}{axis}" for size, axis in blocks)


def _function(chance):
    algorithm = chance.choice(list(ACTIVATIONS))
    alpha, beta = chance.choice((0, 0.1, 1 / 6, 1, -0.5, 3)), chance.choice((0, 0.5, 6, -1))
    return {"algorithm": algorithm, "alpha": alpha, "beta": max(alpha, beta) if "clip" in algorithm else beta}


def _post_op(chance, rank, dst_type):
    kind = chance.randrange(3)
    if kind == 0:
        dtype = chance.choice((None, *INT8_TYPES)) if dst_type in INT8_TYPES else None
        return Sum(chance.choice((1, 1, 0.5, -0.3, 2)), chance.choice((0, 0, 3)), dtype)
    if kind == 1:
        return Activation(**_function(chance), scale=chance.choice((1, 1, 0.7)))
    mask = chance.choice((0, 2, 2**rank - 1, chance.randrange(2**rank))) % 2**rank
    layout = chance.choice((ANY, ANY, "abx", "axb"))
    return Binary(chance.choice(BINARY_ALGORITHMS), chance.choice(("f32", *ALL_TYPES)), mask, layout)


def _post_ops(chance, rank, dst_type):
    return tuple(_post_op(chance, rank, dst_type) for _ in range(chance.choice((0, 0, 1, 1, 2, 4))))


def _quantization(chance, masks, types):
    return tuple(
        Quantization(tensor, chance.choice(options), dtype=chance.choice(types))
        for tensor, options in masks.items()
        if chance.random() < 0.5
    )


def _contraction(chance, direction, rank, src_mask, weights_masks, dst_mask):
    """Types and attributes. `weights_masks` are the bits of the weights' outputs and inputs."""
    floating = chance.choice(("f32", *FLOAT_TYPES))
    fields = {
        "direction": direction,
        "accumulation": chance.choice(("strict",) * 6 + ("relaxed", "any", "f16")),
        "fpmath": chance.choice(("strict",) * 6 + ("bf16", "any", "tf32", "f16")),
    }
    if direction != FORWARD:
        result = "src_type" if direction == "bwd_data" else "weights_type"
        types = dict.fromkeys(("src_type", "weights_type", "dst_type"), floating)
        types[result] = chance.choice((floating, "f32"))
        return fields | types | {"bias_type": chance.choice((None, "f32", floating))}
    src = chance.choice((floating, floating, *INT8_TYPES))
    weights = "s8" if src in INT8_TYPES else chance.choice((src, src, src, *INT8_TYPES))
    dst = chance.choice(ALL_TYPES if src in INT8_TYPES else (src,) * 6 + ALL_TYPES)
    fields |= {"src_type": src, "weights_type": weights, "dst_type": dst, "post_ops": _post_ops(chance, rank, dst)}
    if weights in INT8_TYPES or chance.random() < 0.2:
        outputs, inputs = weights_masks
        varying = (0, outputs, *((outputs | inputs, inputs) if src in FLOAT_TYPES and weights in INT8_TYPES else ()))
        zero_points = {"src": (0, src_mask)} if src in INT8_TYPES else {}
        zero_points |= {"weights": varying} if weights in INT8_TYPES else {}
        scales = {"src": (0,), "weights": varying, "dst": (0, dst_mask)}
        fields["scales"] = _quantization(chance, scales, ("f32", "f32", *FLOAT_TYPES))
        fields["zero_points"] = _quantization(chance, zero_points | {"dst": (0, dst_mask)}, ("s32", "s32", "s8", "u8"))
    return fields | {"bias_type": chance.choice((None,) * 4 + ("f32",) * 3 + ALL_TYPES)}


def _window(chance):
    rank = chance.choice((1, 2, 2, 2, 3))

    def each(*values):
        return tuple(chance.choice(values) for _ in range(rank))

    sizes = tuple(map(chance.stretched, each(*(size for size in EDGES if size <= (65, 17, 7)[rank - 1]))))
    if chance.random() < 0.3:
        kernel = chance.choice((1, 3, 3))
        return {"input": sizes, "kernel": kernel, "padding": chance.choice((0, kernel // 2))}
    return {
        "input": sizes,
        "kernel": each(1, 2, 3, 3, 5),
        "stride": each(1, 1, 2, 3),
        "dilation": each(1, 1, 1, 2, 3),
        "padding": each(0, 0, 1, 1, 2, 4, -1),
        "padding_end": each(0, 0, 1, 1, 2, 4, -1),
    }


def _channel_layouts(chance, rank):
    activations = (ANY, *CHANNEL_LAYOUTS)
    src = chance.choice(activations)
    return {
        "src_layout": src,
        "dst_layout": chance.choice((src, src, chance.choice(activations))),
        "weights_layout": chance.choice((ANY, ANY, "abx", "axb", _order(chance, rank))),
    }


def conv(chance, kind=Conv):
    window = _window(chance)
    rank = len(window["input"]) + 2
    groups, most = chance.choice(((1, 65), (1, 65), (1, 65), (chance.randint(2, 4), 17), (_size(chance, 65), 1)))
    return kind(
        **window,
        **_contraction(chance, chance.choice((FORWARD, *DIRECTIONS)), rank, 2, (1, 0), 2),
        **_channel_layouts(chance, rank),
        batch=_size(chance, 3),
        groups=groups,
        in_channels=groups * _size(chance, most),
        out_channels=groups * _size(chance, chance.choice((most, most, 2))),
    )


def deconv(chance):
    return conv(chance, Deconv)


def ip(chance):
    spatial = tuple(_size(chance, 3) for _ in range(chance.choice((0, 0, 0, 1, 2, 3))))
    return InnerProduct(
        **_contraction(chance, chance.choice((FORWARD, *DIRECTIONS)), 2, 2, (1, 0 if spatial else 2), 2),
        **_channel_layouts(chance, len(spatial) + 2),
        batch=_size(chance),
        in_channels=_size(chance),
        out_channels=_size(chance),
        input=spatial,
    )


def matmul(chance):
    batch = [_size(chance, 3) for _ in range(chance.choice((0, 0, 1, 1, 2)))]
    rank = len(batch) + 2
    m, n, k = _size(chance), _size(chance), _size(chance) * chance.choice((1, 1, 4))
    last = 1 << rank - 1
    fields = _contraction(chance, FORWARD, rank, last, (last, last >> 1), last)
    if fields["src_type"] in FLOAT_TYPES and fields["weights_type"] in INT8_TYPES and chance.random() < 0.5:
        for kind in ("scales", "zero_points"):
            groups = tuple(chance.choice([d for d in (1, 2, 3, 4, 16, 32) if size % d == 0]) for size in (k, n))
            fields[kind] = (Quantization("weights", last | last >> 1, groups=groups),)
    return Matmul(
        **fields,
        src_shape=(*(chance.choice((size, size, 1)) for size in batch), m, k),
        weights_shape=(*(chance.choice((size, 1)) for size in batch), k, n),
        bias_mask=chance.choice((None, chance.randrange(2**rank))),
        **{f"{name}_layout": chance.choice((ANY, "abx", _order(chance, rank))) for name in ("src", "weights", "dst")},
    )


def eltwise(chance):
    shape, dtype, backward = _shape(chance), chance.choice(FLOAT_TYPES), chance.random() < 0.5
    return Eltwise(
        shape=shape,
        **_function(chance),
        **({"direction": "bwd_data"} if backward else {"post_ops": _post_ops(chance, len(shape), dtype)}),
        from_dst=chance.random() < 0.4,
        type=dtype,
        layout=chance.choice((*CHANNEL_LAYOUTS, _any_layout(chance, len(shape)))),
    )


def softmax(chance):
    shape = _shape(chance)
    types = {name: chance.choice(FLOAT_TYPES) for name in ("src_type", "dst_type")}
    layout = chance.choice(CHANNEL_LAYOUTS)
    return Softmax(shape=shape, axis=chance.randrange(len(shape)), **_flags(chance, "log"), **types, layout=layout)


def pool(chance):
    types = FLOAT_TYPES + INT8_TYPES
    return Pool(
        **_window(chance),
        batch=_size(chance, 3),
        channels=_size(chance, 65),
        algorithm=chance.choice(POOL_ALGORITHMS),
        src_type=chance.choice(types),
        dst_type=chance.choice(("", "", chance.choice(types))),
        layout=chance.choice(CHANNEL_LAYOUTS),
    )


def bnorm(chance):
    return BatchNorm(
        shape=_shape(chance, 2),
        direction=chance.choice((FORWARD, *DIRECTIONS)),
        **_flags(chance, "training", "global_stats", "scale", "shift", "relu"),
        epsilon=chance.choice((1e-5, 1 / 16, 0)),
        type=chance.choice(FLOAT_TYPES),
        layout=chance.choice(CHANNEL_LAYOUTS),
    )


def lnorm(chance):
    return LayerNorm(
        shape=_shape(chance, 2, 4),
        **_flags(chance, "training", "global_stats", "scale", "shift", "rms"),
        epsilon=chance.choice((1e-5, 1 / 16)),
        src_type=chance.choice(FLOAT_TYPES),
        dst_type=chance.choice(("", *FLOAT_TYPES)),
    )


def lrn(chance):
    return LRN(
        shape=_shape(chance, 2),
        direction=chance.choice(DIRECTIONS[:2]),
        size=chance.choice((1, 2, 3, 4, 5, 5, 9, 35)),
        alpha=chance.choice((1e-4, 0.5, 0)),
        beta=chance.choice((0.75, 0.75, 1, 0.5, 0.3, -0.4, 2.5)),
        k=chance.choice((1, 2, 0.01)),
        **_flags(chance, "within"),
        type=chance.choice(FLOAT_TYPES),
        layout=chance.choice(CHANNEL_LAYOUTS),
    )


def _parts(chance):
    shape = _shape(chance)
    axis = chance.choice((1, chance.randrange(len(shape)))) % len(shape)
    sizes = tuple(_size(chance, 33) for _ in range(chance.randint(1, 4)))
    return [(*shape[:axis], size, *shape[axis + 1 :]) for size in (sum(sizes), *sizes)], axis, sizes


def concat(chance):
    (_, *shapes), axis, _ = _parts(chance)
    scaled = {f"src_{index}": (0,) for index in range(len(shapes))} if chance.random() < 0.3 else {}
    return Concat(
        shapes=tuple(shapes),
        axis=axis,
        src_type=chance.choice(ALL_TYPES),
        dst_type=chance.choice(("", chance.choice(ALL_TYPES))),
        src_layouts=tuple(chance.choice(CHANNEL_LAYOUTS) for _ in range(chance.choice((1, 1, len(shapes))))),
        dst_layout=chance.choice((ANY, chance.choice(CHANNEL_LAYOUTS))),
        scales=_quantization(chance, scaled, ("f32",)),
    )


def split(chance):
    (shape, *_), axis, sizes = _parts(chance)
    layout = chance.choice(CHANNEL_LAYOUTS)
    return Split(shape=shape, sizes=sizes, axis=axis, type=chance.choice(ALL_TYPES), layout=layout)


def reorder(chance):
    shape, dst = _shape(chance), chance.choice(ALL_TYPES)
    rank = len(shape)
    masks = {name: (0, chance.randrange(2**rank)) for name in ("src", "dst")} if chance.random() < 0.5 else {}
    return Reorder(
        shape=shape,
        src_type=chance.choice((dst, *ALL_TYPES)),
        dst_type=dst,
        src_layout=chance.choice((*CHANNEL_LAYOUTS, _any_layout(chance, rank), _any_layout(chance, rank))),
        dst_layout=chance.choice((*CHANNEL_LAYOUTS, _any_layout(chance, rank), _any_layout(chance, rank))),
        post_ops=tuple(post_op for post_op in _post_ops(chance, rank, dst) if isinstance(post_op, Sum))[:1],
        scales=_quantization(chance, masks, ("f32", *FLOAT_TYPES)),
        zero_points=_quantization(chance, masks, ("s32", "s8", "u8")),
    )


def binary(chance):
    shape, src = _shape(chance), chance.choice(("f32", *FLOAT_TYPES, *ALL_TYPES))
    rank, dst = len(shape), chance.choice((src, src, *chance.sample(ALL_TYPES, 1)))
    shapes = [tuple(1 if chance.random() < share else size for size in shape) for share in (0.1, 0.4)]
    layouts = [chance.choice((*CHANNEL_LAYOUTS, _any_layout(chance, rank))) for _ in range(chance.choice((1, 1, 2)))]
    return BinaryOp(
        shapes=tuple(chance.sample(shapes, 2)),
        algorithm=chance.choice(BINARY_ALGORITHMS * 2 + COMPARISONS),
        src_types=(src, chance.choice((src, src, *chance.sample(ALL_TYPES, 1)))),
        dst_type=dst,
        src_layouts=tuple(layouts),
        dst_layout=chance.choice((ANY, ANY, _any_layout(chance, rank))),
        post_ops=_post_ops(chance, rank, dst) if chance.random() < 0.5 else (),
        scales=_quantization(chance, {"src_0": (0,), "src_1": (0,)} if chance.random() < 0.3 else {}, FLOAT_TYPES),
    )


def reduction(chance):
    shape, dst = _shape(chance), chance.choice(("f32", *ALL_TYPES))
    return Reduction(
        src_shape=shape,
        dst_shape=tuple(chance.choice((1, size)) for size in shape),
        algorithm=chance.choice(REDUCTION_ALGORITHMS),
        p=chance.choice((1, 2)),
        epsilon=chance.choice((0, 0.5, 30)),
        src_type=chance.choice(("f32", *ALL_TYPES)),
        dst_type=dst,
        src_layout=chance.choice((*CHANNEL_LAYOUTS, _any_layout(chance, len(shape)))),
        dst_layout=chance.choice((ANY, ANY, _any_layout(chance, len(shape)))),
        post_ops=_post_ops(chance, len(shape), dst),
    )


def gnorm(chance):
    shape = _shape(chance, 2)
    return GroupNorm(
        shape=shape,
        groups=chance.choice([groups for groups in range(1, shape[1] + 1) if shape[1] % groups == 0]),
        **_flags(chance, "training", "global_stats", "scale", "shift"),
        epsilon=chance.choice((1e-5, 1 / 16)),
        src_type=chance.choice(FLOAT_TYPES),
        dst_type=chance.choice(("", *FLOAT_TYPES)),
        layout=chance.choice(CHANNEL_LAYOUTS),
        post_ops=tuple(post_op for post_op in _post_ops(chance, len(shape), "f32") if isinstance(post_op, Activation)),
    )


def attention(chance):
    batch, kv_heads, group = _size(chance, 2), _size(chance, 3), chance.choice((1, 1, 2, 3, 4, 7))
    queries, keys = chance.choice((1, _size(chance), _size(chance))), _size(chance)
    mask_shape = tuple(chance.choice((1, size, size)) for size in (batch, kv_heads * group, queries, keys))
    return Attention(
        batch=batch,
        heads=kv_heads * group,
        kv_heads=kv_heads,
        queries=queries,
        keys=keys,
        width=_size(chance),
        causal=chance.choice(("", *CAUSAL_CORNERS)),
        scale=chance.choice((None, 1, -0.3)),
        type=chance.choice(("f32", *FLOAT_TYPES)),
        **chance.choice(({}, {"mask_shape": mask_shape, "mask_type": chance.choice(("", "f32", "u8"))})),
        **_head_layouts(chance, "query", "key", "value", "dst"),
    )


def rotary(chance):
    return Rotary(
        shape=(_size(chance, 3), _size(chance, 9), _size(chance, 9), 2 * _size(chance, 65)),
        **_flags(chance, "batched_angles"),
        type=chance.choice(FLOAT_TYPES),
        **_head_layouts(chance, "src", "dst"),
    )


def _head_layouts(chance, *names):
    return {f"{name}_layout": chance.choice(("abcd", "acbd", "cabd")) for name in names}


_PRODUCTS = (conv, deconv, ip, matmul)
_STREAMING = (eltwise, softmax, pool, bnorm, lnorm, lrn, concat, split, reorder, binary, reduction, gnorm)
DRAWS = {draw.__name__: draw for draw in (*_PRODUCTS, *_STREAMING, attention, rotary)}


def random_problem(op, seed, large=False):
    """The first valid problem that this seed draws. A `large` one spans several cache blocks."""
    chance = _Chance(f"{op} {seed}")
    chance.large = large
    while True:
        try:
            problem = DRAWS[op](chance)
        except InvalidProblem:
            continue
        if not large or (problem.nbytes < _MOST_BYTES and problem.flops < _MOST_FLOPS):
            return problem
