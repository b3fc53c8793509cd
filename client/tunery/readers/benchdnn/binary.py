"""benchdnn's --binary driver."""

from tunery.primitives.attributes import BINARY_ALGORITHMS
from tunery.primitives.binary import BENCHDNN_SOURCES, COMPARISONS, BinaryOp
from tunery.primitives.errors import Unsupported
from tunery.primitives.layouts import ANY, PLAIN
from tunery.readers.benchdnn import attributes, shapes
from tunery.readers.benchdnn.attributes import Axes
from tunery.readers.benchdnn.settings import Settings, data_type, layout_tag

_ALGORITHMS = {prefix + name: name for prefix in ("", "binary_") for name in BINARY_ALGORITHMS + COMPARISONS}
_TENSORS = {"src0": "src_0"} | {theirs: ours for ours, theirs in BENCHDNN_SOURCES.items()}


def binary(text: str, settings: Settings) -> BinaryOp:
    if settings.text("alg").lower().endswith("select"):
        raise Unsupported("binary with the algorithm select is not supported")
    sources = shapes.same_rank(shapes.dims(text, (2,)))
    tags = [layout_tag(tag, ANY) for tag in settings.text("stag", PLAIN).split(":")]
    given = next((tag for tag in tags if tag != ANY), PLAIN)
    axes = Axes(len(sources[0]), tensors=_TENSORS)
    return BinaryOp(
        shapes=tuple(sources),
        algorithm=settings.named("alg", _ALGORITHMS),
        src_types=tuple(map(data_type, settings.text("sdt", settings.text("dt", "f32")).split(":"))),
        dst_type=settings.type("ddt"),
        src_layouts=tuple(given if tag == ANY else tag for tag in tags),
        dst_layout=settings.tag("dtag", ANY),
        post_ops=attributes.post_ops(settings, axes),
        scales=attributes.scales(settings, axes),
    )
