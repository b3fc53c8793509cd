"""Small, odd problems with configs that reach every path of the GPU kernels.

The tests run them in Triton's interpreter, and benchmarks/gpu.py runs them on a GPU.
"""

from dataclasses import replace

from tunery.native.registry import default_choice
from tunery.primitives.attributes import ACTIVATIONS, Activation, Binary, Quantization, Sum
from tunery.primitives.conv import Conv, Deconv
from tunery.primitives.eltwise import GRADIENTS_FROM_DST, Eltwise
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.problem import DIRECTIONS

SMALL = {"tile_m": 16, "tile_n": 16, "tile_k": 16, "warps": 1, "split": 1}
SPLIT = {"tile_k": 16, "split": 2}
ATOMIC = {**SPLIT, "sum": "atomic"}
INT8_SPLIT = {**SPLIT, "tile_k": 32}


def choice_for(problem, target, changes):
    default = default_choice(problem, target)
    return replace(default, config={**default.config, **changes})


def cases(half):
    """Name -> (problem, changes to its default config). `half` is "f16" or "bf16"."""
    return {**_convolutions(half), **_products(half), **_integers(half), **_activations(half)}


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
