"""--attention and --rotary, which are tunery's own drivers in benchdnn's style."""

from tunery.primitives.attention import CAUSAL_CORNERS, Attention
from tunery.primitives.errors import InvalidProblem
from tunery.primitives.layouts import PLAIN
from tunery.primitives.rotary import Rotary
from tunery.readers.benchdnn import shapes
from tunery.readers.benchdnn.settings import Settings, data_type, layout_tag

_CORNERS = {"none": ""} | {corner: corner for corner in CAUSAL_CORNERS}


def attention(text: str, settings: Settings) -> Attention:
    query, *others = shapes.dims(text, None)
    key = others[0] if others else query
    if len(others) > 2 or len(query) != 4 or len(key) != 4 or 0 in key or query[::3] != key[::3]:
        raise InvalidProblem(
            f"{text} is not BATCHxHEADSxQUERIESxWIDTH:BATCHxKV_HEADSxKEYSxWIDTH, which the mask's shape may follow"
        )
    tags = [layout_tag(tag, PLAIN) for tag in settings.text("tag", PLAIN).split(":")]
    if len(tags) not in (1, 4):
        raise InvalidProblem(f"attention takes one tag, or those of query, key, value and dst, not {len(tags)}")
    query_layout, key_layout, value_layout, dst_layout = tags * (4 // len(tags))
    mask_type = settings.text("mask-dt")
    return Attention(
        batch=query[0],
        heads=query[1],
        kv_heads=key[1],
        queries=query[2],
        keys=key[2],
        width=query[3],
        causal=settings.named("causal", _CORNERS),
        scale=settings.real("scale", 1) if settings.text("scale") else None,
        mask_shape=others[1] if others[1:] else (),
        mask_type=data_type(mask_type) if mask_type and others[1:] else "",
        nan_if_hidden=settings.named("hidden", {"zero": False, "nan": True}),
        type=settings.types(1)[0],
        query_layout=query_layout,
        key_layout=key_layout,
        value_layout=value_layout,
        dst_layout=dst_layout,
    )


def rotary(text: str, settings: Settings) -> Rotary:
    shape, *angles = shapes.dims(text, (1, 2))
    problem = Rotary(
        shape=shape,
        batched_angles=bool(angles) and angles[0][0] > 1,
        type=settings.types(1)[0],
        src_layout=settings.tag("stag", PLAIN),
        dst_layout=settings.tag("dtag", PLAIN),
    )
    if angles and angles[0] != problem.angles_shape:
        raise InvalidProblem(f"the angles in {text} must be 1x1xTOKENSxWIDTH or BATCHx1xTOKENSxWIDTH")
    return problem
