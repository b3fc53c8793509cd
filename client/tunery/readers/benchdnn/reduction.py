"""benchdnn's --reduction driver."""

from tunery.primitives.layouts import ANY, PLAIN
from tunery.primitives.reduction import REDUCTION_ALGORITHMS, Reduction
from tunery.readers.benchdnn import attributes, shapes
from tunery.readers.benchdnn.attributes import Axes
from tunery.readers.benchdnn.settings import Settings

_ALGORITHMS = {prefix + name: name for prefix in ("", "reduction_") for name in REDUCTION_ALGORITHMS}


def reduction(text: str, settings: Settings) -> Reduction:
    src, dst = shapes.same_rank(shapes.dims(text, (2,)))
    return Reduction(
        src_shape=src,
        dst_shape=dst,
        algorithm=settings.named("alg", _ALGORITHMS),
        p=settings.real("p", 1),
        epsilon=settings.real("eps", 0),
        src_type=settings.type("sdt"),
        dst_type=settings.type("ddt"),
        src_layout=settings.tag("stag", PLAIN),
        dst_layout=settings.tag("dtag", ANY),
        post_ops=attributes.post_ops(settings, Axes(len(dst))),
    )
