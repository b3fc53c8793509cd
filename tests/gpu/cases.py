"""Small, odd problems with configs that reach every path of the GPU kernels.

The tests run them in Triton's interpreter, and benchmarks/gpu runs them on a GPU.
"""

from dataclasses import replace

from tunery.native.registry import default_choice, solvers_for
from tunery.primitives.attributes import ACTIVATIONS, Activation, Binary, Quantization, Sum
from tunery.primitives.conv import Conv, Deconv
from tunery.primitives.eltwise import GRADIENTS_FROM_DST, Eltwise, Softmax
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.norm import BatchNorm, LayerNorm
from tunery.primitives.pool import POOL_ALGORITHMS, Pool
from tunery.primitives.problem import DIRECTIONS

SMALL = {"tile_m": 16, "tile_n": 16, "tile_k": 16, "warps": 1, "split": 1}
SPLIT = {"tile_k": 16, "split": 2}
ATOMIC = {**SPLIT, "sum": "atomic"}
INT8_SPLIT = {**SPLIT, "tile_k": 32}
NHWC = {"src_layout": "nhwc", "weights_layout": "ohwi", "dst_layout": "nhwc"}
DESCRIPTORS = {"loads": "descriptors"}
NARROW = {"warps": 1, "elements": 4}


def choice_for(problem, target, changes):
    default = default_choice(problem, target)
    whole = {"cut_ahead": "none"} if changes.get("dot") in ("f32", "tf32", "f16", "bf16") else {}
    return replace(default, config={**default.config, **whole, **changes})


def takes(problem, target, changes):
    """Whether this GPU has what the changes name. Only Hopper has descriptors, and gfx90a has no tf32."""
    space = solvers_for(problem, target)[0].space(problem, target)
    return all(changes[name] in space[name] for name in ("dot", "loads") if name in changes)


def cases(half):
    """Name -> (problem, changes to its default config). `half` is "f16" or "bf16"."""
    groups = (
        _convolutions,
        _products,
        _integers,
        _activations,
        _split_products,
        _shared_loads,
        _depthwise,
        _pools,
        _softmaxes,
        _norms,
    )
    return {name: case for group in groups for name, case in group(half).items()}


def past_32_bits():
    """These are only compiled."""
    images = {"batch": 1 << 12, "input": (128, 128), "kernel": 3, "padding": 1, "direction": "bwd_data"}
    return [
        Conv(in_channels=64, out_channels=64, groups=64, **images),
        Conv(in_channels=64, out_channels=64, **images),
        Pool(channels=64, **images),
        Softmax(shape=(4, 1 << 30)),
        BatchNorm(shape=(1 << 12, 64, 128, 128), training=True),
        LayerNorm(shape=(1 << 22, 1024), direction="bwd_weights", scale=True),
    ]


def _convolutions(half):
    found = {}
    usual = Conv(batch=2, in_channels=5, out_channels=19, input=(7, 6), kernel=(3, 2), stride=(2, 1), padding=(1, 0))
    hard = Conv(
        batch=1,
        in_channels=6,
        out_channels=4,
        groups=2,
        input=(9, 5),
        kernel=3,
        stride=(4, 2),
        dilation=(2, 1),
        padding=2,
    )
    upward = Deconv(
        batch=2, in_channels=3, out_channels=5, input=(3, 4), kernel=3, stride=2, padding=1, bias_type="f32"
    )
    for direction in DIRECTIONS:
        for layout, kind, changes in (("nhwc", half, SPLIT), ("nchw", "f32", {})):
            types = {"src_type": kind, "weights_type": kind, "dst_type": kind, "bias_type": kind}
            problem = replace(usual, direction=direction, src_layout=layout, dst_layout=layout, **types)
            found[f"conv {direction} {layout}"] = problem, changes
        found[f"conv {direction} grouped and dilated"] = replace(hard, direction=direction), {}
        found[f"deconv {direction}"] = replace(upward, direction=direction), {}
    volume = Conv(batch=1, in_channels=3, out_channels=2, input=(4, 3, 5), kernel=(2, 1, 3), stride=(1, 2, 1))
    skipping = Conv(direction="bwd_data", batch=2, in_channels=3, out_channels=5, input=(5, 4), kernel=1, stride=2)
    aligned = Conv(batch=2, in_channels=32, out_channels=16, input=(4, 4), kernel=(2, 1), padding=(1, 0), src_type=half)
    fused = (Binary("mul", half, 2), Sum(0.5), Activation("relu", 0.1), Binary("max", "f32", 15))
    return found | {
        "conv 3d": (volume, {}),
        "conv bwd_data phases together": (replace(hard, direction="bwd_data"), {"phases": "together"}),
        "conv bwd_data phases without taps": (skipping, {}),
        "conv aligned": (aligned, SMALL),
        "conv bwd_weights aligned": (
            replace(aligned, direction="bwd_weights", weights_type="f32"),
            {**SMALL, "split": 2},
        ),
        "conv bwd_weights atomic": (replace(usual, direction="bwd_weights", accumulation="relaxed"), ATOMIC),
        "conv bwd_data atomic": (replace(usual, direction="bwd_data", accumulation="any"), ATOMIC),
        "conv fused": (replace(usual, bias_type="f32", post_ops=fused, dst_layout="nchw"), {}),
        "deconv fused": (replace(upward, post_ops=fused), {}),
    }


def _products(half):
    layer = InnerProduct(batch=19, in_channels=7, out_channels=21, input=(2, 3), bias_type="f32")
    plain = Matmul(src_shape=(35, 41), weights_shape=(41, 19))
    halves = Matmul(src_shape=(19, 70), weights_shape=(70, 23), src_type=half, bias_type=half)
    broadcast = Matmul(src_shape=(2, 3, 1, 5, 7), weights_shape=(2, 1, 2, 7, 3), bias_type="f32", bias_mask=0b01010)
    return {f"ip {direction}": (replace(layer, direction=direction), {}) for direction in DIRECTIONS} | {
        "ip long bias gradient": (
            InnerProduct(direction="bwd_weights", batch=530, in_channels=3, out_channels=5, bias_type="f32"),
            {},
        ),
        "matmul one element": (Matmul(src_shape=(1, 1), weights_shape=(1, 1)), {}),
        "matmul ragged band": (Matmul(src_shape=(137, 3), weights_shape=(3, 17)), SMALL),
        "matmul transposed": (replace(plain, src_layout="ba", weights_layout="ab", dst_layout="ba"), {"band": 1}),
        "matmul broadcast": (broadcast, {}),
        "matmul tf32": (replace(plain, fpmath="tf32"), {"dot": "tf32"}),
        "matmul narrowed": (replace(plain, fpmath=half), {"dot": half}),
        "matmul gelu": (replace(halves, post_ops=(Activation("gelu_erf"),)), {}),
        "matmul sum split": (replace(halves, post_ops=(Sum(), Binary("div", "f32", 1))), {**SMALL, "split": 3}),
        "matmul sum atomic": (replace(halves, post_ops=(Sum(),), accumulation="relaxed"), ATOMIC),
    }


def _integers(half):
    raw = Matmul(src_shape=(19, 70), weights_shape=(70, 21), src_type="s8", dst_type="s32")
    scales = (Quantization("src"), Quantization("weights", 2), Quantization("dst"))
    zero_points = (Quantization("src"), Quantization("dst", 2))
    quantized = replace(raw, src_type="u8", dst_type="u8", bias_type="f32", scales=scales, zero_points=zero_points)
    per_channel = (Quantization("weights", 1),)
    layer = InnerProduct(batch=5, in_channels=45, out_channels=7, src_type="s8", scales=per_channel)
    padded = Conv(
        batch=1, in_channels=5, out_channels=3, input=(5, 4), kernel=3, padding=1, src_type="u8", dst_type="f32"
    )
    return {
        "int8 raw": (raw, {}),
        "int8 raw atomic": (raw, {**INT8_SPLIT, "sum": "atomic"}),
        "int8 rounded to s32": (replace(raw, scales=scales), {}),
        "int8 quantized": (replace(quantized, post_ops=(Activation("relu"),)), {}),
        "int8 quantized split": (quantized, INT8_SPLIT),
        "int8 ip sum": (replace(layer, post_ops=(Sum(0.5, 3, "u8"),)), {}),
        "int8 ip weights only": (replace(layer, src_type=half, dst_type=half), {}),
        "int8 conv padded": (replace(padded, scales=per_channel), {}),
    }


def _activations(half):
    found = {}
    for algorithm in ACTIVATIONS:
        problem = Eltwise(shape=(3, 5, 37), algorithm=algorithm, alpha=0.25, beta=0.5)
        backward = replace(problem, direction="bwd_data", algorithm=algorithm)
        found |= {f"{algorithm} fwd": (problem, {}), f"{algorithm} bwd": (backward, {})}
        if algorithm in GRADIENTS_FROM_DST:
            found[f"{algorithm} bwd from dst"] = replace(backward, from_dst=True), {}
    chain = (Binary("add", "f32", 2), Binary("min", half, 7, "abc"), Sum(), Binary("sub", "s8"))
    halves = Eltwise(shape=(3, 5, 37), algorithm="logistic", type=half, layout="acb")
    return found | {
        "logistic half chain": (replace(halves, post_ops=chain), {"warps": 2}),
        "gelu half bwd": (replace(halves, direction="bwd_data", algorithm="gelu_erf"), {"vectors": 4}),
    }


def _split_products(half):
    """Those with a tile of 64 rows run on Hopper's largest instructions."""
    layer = Conv(batch=4, in_channels=16, out_channels=64, input=(3, 2), kernel=(2, 1), padding=(1, 0), **NHWC)
    odd = Conv(batch=2, in_channels=5, out_channels=3, input=(5, 4), kernel=2, stride=2, padding=1, bias_type="f32")
    plain = Matmul(src_shape=(35, 41), weights_shape=(41, 19), post_ops=(Activation("relu"),))
    six = {"dot": "bf16x6", "tile_k": 16, "split": 1}
    gradient, tall = replace(layer, direction="bwd_weights"), {**six, "tile_m": 64, "tile_n": 16, "warps": 4}
    found = {
        f"pieces {direction}": (replace(odd, direction=direction), {**six, "cut_ahead": cut})
        for direction, cut in zip(DIRECTIONS, ("right", "both", "none"), strict=True)
    }
    return found | {
        "pieces in boxes": (gradient, {**tall, "cut_ahead": "right", "loads": "boxes", "split": 2}),
        "pieces by descriptors": (gradient, {**tall, **DESCRIPTORS, "cut_ahead": "right"}),
        "pieces all by descriptors": (gradient, {**tall, **DESCRIPTORS, "cut_ahead": "both"}),
        "pieces phases without taps": (
            Conv(direction="bwd_data", batch=1, in_channels=3, out_channels=5, input=(5,), kernel=1, stride=2),
            {**six, "cut_ahead": "right"},
        ),
        "pieces matmul": (plain, {**six, "cut_ahead": "none", "split": 3}),
        "pieces matmul two": (replace(plain, fpmath="tf32"), {**six, "dot": "bf16x3", "cut_ahead": "both"}),
        "pieces matmul atomic": (replace(plain, accumulation="any"), {**six, **ATOMIC, "cut_ahead": "right"}),
    }


def _shared_loads(half):
    layer = Conv(
        batch=4, in_channels=32, out_channels=64, input=(2, 4), kernel=(1, 3), padding=(0, 1), src_type=half, **NHWC
    )
    gradient = replace(layer, direction="bwd_weights")
    strided = replace(gradient, batch=16, in_channels=16, input=(1, 4), stride=(1, 2), padding_end=(0, 0))
    upward = Deconv(
        direction="bwd_weights", batch=2, in_channels=3, out_channels=5, input=(3, 3), kernel=3, src_type=half
    )
    linear = InnerProduct(batch=70, in_channels=40, out_channels=184, src_type=half, bias_type=half)
    tall = {"tile_m": 64, "tile_n": 32, "tile_k": 16, "warps": 4, "split": 1, "stages": 2}
    flat = {"tile_m": 16, "tile_n": 16, "tile_k": 16, "warps": 1, "split": 1}
    panels = {**tall, "tile_n": 96, "tile_k": 32}
    return {
        "boxes": (gradient, {**tall, "loads": "boxes"}),
        "boxes of panels": (gradient, {**panels, "loads": "boxes"}),
        "boxes of strips": (replace(gradient, batch=8), {**tall, "loads": "boxes", "strip": 2, "split": 2}),
        "strips strided": (strided, {**flat, "strip": 2}),
        "strips transposed": (upward, {**flat, "strip": 3}),
        "strips atomic": (replace(upward, batch=7, accumulation="any"), {**flat, **ATOMIC, "strip": 3}),
        "panels in turns": (replace(linear, post_ops=(Sum(),)), {**panels, "turns": 2}),
        "descriptors fwd": (replace(layer, batch=8), {**tall, **DESCRIPTORS}),
        "descriptors bwd_data": (
            replace(layer, direction="bwd_data"),
            {**tall, **DESCRIPTORS, "tile_m": 32, "warps": 2},
        ),
        "descriptors split unevenly": (replace(gradient, batch=6), {**tall, **DESCRIPTORS, "split": 2}),
        "descriptors strided strips": (strided, {**tall, **DESCRIPTORS, "tile_n": 16, "strip": 2}),
        "descriptors of panels in turns": (linear, {**panels, **DESCRIPTORS, "turns": 2}),
        "descriptors int8": (
            Matmul(src_shape=(2, 19, 48), weights_shape=(2, 48, 21), src_type="u8", dst_type="s32"),
            {**flat, **DESCRIPTORS, "tile_m": 32, "tile_n": 32, "tile_k": 32},
        ),
    }


def _depthwise(half):
    usual = Conv(batch=2, in_channels=19, out_channels=19, groups=19, input=(4, 6), kernel=(2, 3), padding=(0, 1))
    usual = replace(usual, src_type=half, weights_type=half, dst_type=half, bias_type=half)
    plain = {"src_layout": "nchw", "weights_layout": "oihw", "dst_layout": "nchw"}
    hard = Conv(
        batch=2,
        in_channels=3,
        out_channels=6,
        groups=3,
        input=(7, 9),
        kernel=(3, 2),
        stride=(3, 2),
        dilation=(1, 2),
        padding=1,
        **plain,
    )
    upward = Deconv(batch=1, in_channels=5, out_channels=5, groups=5, input=(3, 4), kernel=(1, 3), stride=2)
    found = {}
    for direction in DIRECTIONS:
        found[f"depthwise {direction}"] = replace(usual, direction=direction), {}
        found[f"depthwise {direction} plain and strided"] = replace(hard, direction=direction), NARROW
    return found | {
        "depthwise transposed": (replace(upward, post_ops=(Sum(), Activation("relu"))), {"strip": 2}),
        "depthwise in parts": (
            replace(usual, direction="bwd_weights", bias_type=None),
            {**NARROW, "width": 16, "waves": 8},
        ),
    }


def _pools(half):
    usual = Pool(batch=2, channels=5, input=(7, 6), kernel=(3, 2), stride=(2, 1), padding=(1, 0))
    hard = Pool(
        batch=1, channels=19, input=(9,), kernel=3, stride=4, dilation=2, padding=2, src_type=half, layout="axb"
    )
    found = {
        f"pool {algorithm} {direction}": (replace(usual, algorithm=algorithm, direction=direction), {})
        for algorithm in POOL_ALGORITHMS
        for direction in Pool.directions
    }
    return found | {
        "pool dilated": (hard, NARROW),
        "pool dilated bwd": (replace(hard, direction="bwd_data"), NARROW),
        "pool int8": (replace(hard, algorithm="avg_exclude_padding", src_type="s8", dst_type="s8"), {}),
    }


def _softmaxes(half):
    found = {}
    for direction in Softmax.directions:
        rows = Softmax(direction=direction, shape=(3, 5, 37))
        found[f"softmax {direction}"] = rows, {}
        found[f"softmax {direction} log in chunks"] = replace(rows, log=True, src_type=half), {"width": 16}
        found[f"softmax {direction} outer"] = (
            replace(rows, axis=1, src_type=half, dst_type=half),
            {**NARROW, "width": 4},
        )
    return found


def _norms(half):
    batch = BatchNorm(shape=(3, 19, 5, 3), training=True, scale=True, shift=True, relu=True, type=half, layout="nhwc")
    layer = LayerNorm(shape=(3, 7, 37), training=True, scale=True, shift=True, src_type=half)
    parts = {**NARROW, "width": 16}
    found = {}
    for direction in DIRECTIONS:
        weights = direction == "bwd_weights"
        plain = BatchNorm(direction=direction, shape=(5, 3, 7), shift=weights)
        found[f"bnorm {direction}"] = replace(batch, direction=direction), {**parts, "waves": 2}
        found[f"bnorm {direction} plain"] = plain, {}
        found[f"bnorm {direction} global"] = replace(plain, global_stats=True, scale=True), {}
        found[f"lnorm {direction}"] = replace(layer, direction=direction), {}
        found[f"lnorm {direction} rms in chunks"] = replace(layer, direction=direction, rms=True, dst_type="f32"), parts
        found[f"lnorm {direction} global"] = (
            LayerNorm(direction=direction, shape=(1, 9), global_stats=True, shift=weights),
            {},
        )
    return found
