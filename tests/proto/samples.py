"""Problems that between them set every field of every op, and made-up machines."""

from tunery.primitives.attention import Attention
from tunery.primitives.attributes import Activation, Binary, Quantization, Sum
from tunery.primitives.binary import BinaryOp
from tunery.primitives.conv import Conv, Deconv
from tunery.primitives.eltwise import Eltwise, Softmax
from tunery.primitives.group_norm import GroupNorm
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.movement import Concat, Reorder, Split
from tunery.primitives.norm import LRN, BatchNorm, LayerNorm
from tunery.primitives.pool import Pool
from tunery.primitives.reduction import Reduction
from tunery.primitives.rotary import Rotary
from tunery.primitives.target import Hardware, Target, Toolchain

HARDWARE = Hardware("cpu", "Test CPU", "avx512", 48 << 10, 2 << 20, 32 << 20)
OTHER_HARDWARE = Hardware("cpu", "Test CPU", "avx2", 48 << 10, 2 << 20, 32 << 20)
TARGET = Target(HARDWARE, 2)
TOOLCHAIN = Toolchain("gcc", "12.2.0", "aaaa", "0.1.0")
NEW_TOOLCHAIN = Toolchain("gcc", "12.2.0", "bbbb", "0.2.0")

_SHAPE = (2, 16, 5, 5)
PROBLEMS = [
    Conv(batch=1, in_channels=8, out_channels=8, input=(9, 9), kernel=3),
    Conv(
        direction="bwd_weights",
        batch=2,
        in_channels=8,
        out_channels=4,
        groups=2,
        input=(9, 8, 7),
        kernel=(3, 2, 1),
        stride=2,
        dilation=(2, 1, 1),
        padding=(1, 0, 0),
        algorithm="direct",
        bias_type="f32",
        src_layout="axb",
        weights_layout="abx",
        dst_layout="aBx8b",
        fpmath="bf16",
    ),
    Deconv(batch=1, in_channels=4, out_channels=4, input=(5,), kernel=3, stride=2, padding=1, padding_end=0),
    Matmul(
        src_shape=(3, 4, 64),
        weights_shape=(1, 64, 8),
        src_type="bf16",
        weights_type="s8",
        bias_type="f32",
        bias_mask=0,
        scales=(Quantization("weights", mask=6, groups=(32, 1), dtype="bf16"),),
        accumulation="relaxed",
    ),
    InnerProduct(
        batch=3,
        in_channels=4,
        out_channels=5,
        input=(2, 2),
        src_type="u8",
        dst_type="s8",
        scales=(Quantization("src", value=0.1),),
        zero_points=(Quantization("src", value=0), Quantization("dst", value=-3)),
        post_ops=(Sum(0.0, 2, "u8"), Activation("clip", -1, 0.3, 0.0), Binary("mul", "bf16", 3, "ba")),
    ),
    Eltwise(shape=_SHAPE, algorithm="linear", alpha=2, beta=1, type="f16", post_ops=(Activation("relu"),)),
    Eltwise(direction="bwd_data", shape=_SHAPE, algorithm="logistic", from_dst=True, layout="axb"),
    Softmax(shape=_SHAPE, axis=0, log=True, src_type="bf16", dst_type="f32"),
    Pool(batch=1, channels=3, input=(8, 8), kernel=2, stride=2, algorithm="avg_include_padding", src_type="u8"),
    BatchNorm(shape=_SHAPE, training=True, scale=True, shift=True, relu=True, epsilon=0.01),
    BatchNorm(direction="bwd_weights", shape=_SHAPE, global_stats=True, scale=True),
    LayerNorm(shape=(4, 8), rms=True, scale=True, epsilon=1e-12),
    LRN(shape=_SHAPE, size=3, alpha=0.0, beta=0.5, k=2, within=True),
    Concat(shapes=((2, 3), (4, 3)), axis=0, scales=(Quantization("src_1", value=2),)),
    Split(shape=_SHAPE, sizes=(1, 1), axis=0, type="s8"),
    Reorder(shape=_SHAPE, dst_type="s8", dst_layout="aBx16b", post_ops=(Sum(),), scales=(Quantization("dst", 2),)),
    BinaryOp(shapes=((3, 1), (4,)), algorithm="ge", src_types=("u8", "bf16"), scales=(Quantization("src_1"),)),
    Reduction(src_shape=_SHAPE, dst_shape=(2, 1, 5, 1), algorithm="norm_lp_sum", p=1, epsilon=0.5, post_ops=(Sum(),)),
    GroupNorm(shape=_SHAPE, groups=4, training=True, scale=True, epsilon=0, post_ops=(Activation("swish", 1),)),
    Attention(heads=4, kv_heads=2, queries=3, keys=5, width=8, causal="bottom_right", scale=0, key_layout="cabd"),
    Attention(batch=2, heads=4, queries=3, width=8, mask_shape=(2, 1, 1, 3), mask_type="u8", nan_if_hidden=True),
    Rotary(shape=(2, 3, 5, 8), batched_angles=True, type="bf16", src_layout="acbd"),
]


def matmul(m=8, k=8, n=8, **fields):
    return Matmul(src_shape=(m, k), weights_shape=(k, n), **fields)
