"""benchdnn's --gnorm driver."""

from tunery.primitives.group_norm import GroupNorm
from tunery.primitives.layouts import ANY, PLAIN
from tunery.primitives.spelling import BENCHDNN_EPSILON
from tunery.readers.benchdnn import attributes, shapes
from tunery.readers.benchdnn.attributes import Axes
from tunery.readers.benchdnn.fields import ACTIVATION_KEYS, FORWARD_ONLY, normalization, require_layout
from tunery.readers.benchdnn.settings import Settings, layout_tag


def group_norm(text: str, settings: Settings) -> GroupNorm:
    sizes = shapes.keyed(text, ("g", *ACTIVATION_KEYS, "eps"))
    shape = (settings.batch(sizes), sizes["ic"], *shapes.spatial(sizes))
    src_type, dst_type = settings.types(2)
    src_tag, _, dst_tag = settings.text("tag", PLAIN).partition(":")
    norm = GroupNorm(
        shape=shape,
        groups=sizes.get("g", 1),
        epsilon=sizes.get("eps", BENCHDNN_EPSILON),
        src_type=src_type,
        dst_type=dst_type,
        layout=layout_tag(src_tag, PLAIN),
        post_ops=attributes.post_ops(settings, Axes(len(shape))),
        **normalization("gnorm", settings, FORWARD_ONLY, "GCH"),
    )
    require_layout(norm, "dst", layout_tag(dst_tag or ANY, ANY))
    return norm
