"""The layers that are tuned and timed."""

from dataclasses import dataclass, replace

import tunery
from tunery.primitives.attributes import Activation, Quantization
from tunery.primitives.problem import Problem

# ResNet-50 v1.5: in channels, out channels, input, kernel, stride, and how often the layer occurs.
RESNET_50 = (
    (3, 64, 224, 7, 2, 1), (64, 64, 56, 1, 1, 1), (64, 64, 56, 3, 1, 3), (64, 256, 56, 1, 1, 4),
    (256, 64, 56, 1, 1, 2), (256, 128, 56, 1, 1, 1), (128, 128, 56, 3, 2, 1), (128, 512, 28, 1, 1, 4),
    (256, 512, 56, 1, 2, 1), (512, 128, 28, 1, 1, 3), (128, 128, 28, 3, 1, 3), (512, 256, 28, 1, 1, 1),
    (256, 256, 28, 3, 2, 1), (256, 1024, 14, 1, 1, 6), (512, 1024, 28, 1, 2, 1), (1024, 256, 14, 1, 1, 5),
    (256, 256, 14, 3, 1, 5), (1024, 512, 14, 1, 1, 1), (512, 512, 14, 3, 2, 1), (512, 2048, 7, 1, 1, 3),
    (1024, 2048, 14, 1, 2, 1), (2048, 512, 7, 1, 1, 2), (512, 512, 7, 3, 1, 2),
)  # fmt: skip


@dataclass(frozen=True)
class Group:
    """Goals are the baseline's time over ours: in total, and on each problem. `effort` weighs each one's budget."""

    name: str
    counts: dict[Problem, int]
    goal: float | None = None
    goal_of_each: float | None = None
    effort: float = 1


def gradient(in_channels: int, out_channels: int, size: int, kernel: int, stride: int, padding: int) -> tunery.Conv:
    return tunery.Conv(
        direction="bwd_weights",
        batch=128,
        in_channels=in_channels,
        out_channels=out_channels,
        input=(size, size),
        kernel=kernel,
        stride=stride,
        padding=padding,
        src_type="bf16",
        src_layout="nhwc",
        weights_layout="ohwi",
        dst_layout="nhwc",
    )


def real_groups() -> list[Group]:
    """The most important first. BERT-base has 32 sequences of 128 tokens here."""
    example = gradient(128, 256, 14, 3, 1, 0)
    in_f32 = replace(example, src_type="f32", weights_type="f32", dst_type="f32")
    linear = tunery.InnerProduct(batch=4096, in_channels=768, out_channels=768, src_type="bf16", bias_type="bf16")
    wide = replace(linear, out_channels=3072)
    bert = {linear: 4, replace(wide, post_ops=(Activation("gelu_erf"),)): 1, replace(linear, in_channels=3072): 1}
    resnet = {gradient(*layer, layer[3] // 2): count for *layer, count in RESNET_50}
    others: list[Problem] = [
        *(replace(each, direction=direction) for each in (example, in_f32) for direction in ("fwd", "bwd_data")),
        replace(example, src_layout="nchw", weights_layout="oihw", dst_layout="nchw"),
        tunery.Matmul(src_shape=(4096, 768), weights_shape=(768, 3072)),
        replace(wide, src_type="s8", weights_type="s8", scales=(Quantization("weights", 1),)),
    ]
    return [
        Group("Composable Kernel's backward weights, f32", {in_f32: 1}, goal=1.3, effort=5),
        Group("The same in bf16", {example: 1}, goal=1.2, effort=3),
        Group("BERT's fully-connected layers", bert, goal=1.0, effort=2),
        Group("ResNet-50's backward weights", resnet, goal=1.2, goal_of_each=1.0),
        Group("Other directions, layouts and types", dict.fromkeys(others, 1)),
        Group("The rest of a training step", dict.fromkeys(_streaming(), 1), effort=0.5),
    ]


def _streaming() -> list[Problem]:
    """From MobileNetV2, ResNet-50 and BERT-base."""
    depthwise = replace(gradient(384, 384, 14, 3, 1, 1), groups=384, weights_layout="any")
    batch = tunery.BatchNorm(
        shape=(128, 256, 14, 14), training=True, scale=True, shift=True, relu=True, type="bf16", layout="nhwc"
    )
    pool = tunery.Pool(
        batch=32, channels=64, input=(112, 112), kernel=3, stride=2, padding=1, src_type="bf16", layout="nhwc"
    )
    softmax = tunery.Softmax(shape=(32, 12, 128, 128), src_type="bf16")
    layer = tunery.LayerNorm(shape=(4096, 768), training=True, scale=True, shift=True, src_type="bf16")
    return [
        *(replace(depthwise, direction=direction) for direction in depthwise.directions),
        *(
            replace(each, direction=way)
            for each in (batch, pool, softmax, layer)
            for way in ("fwd", each.directions[-1])
        ),
        tunery.Eltwise(shape=(4096, 3072), algorithm="logistic", type="bf16"),
        tunery.Eltwise(shape=(4096, 3072), algorithm="gelu_erf", type="bf16", direction="bwd_data"),
    ]
