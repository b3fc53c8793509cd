"""What makes one problem a good guide to another. The store keeps digests of it, so a change needs a migration."""

from typing import NamedTuple

Traits = tuple[object, ...]  # strings, numbers and tuples of them, whose `repr` never changes


class Likeness(NamedTuple):
    """Configs carry over between problems of one op, direction and `family`, best where `sizes` and `variant` agree."""

    sizes: tuple[int, int, int, int]
    family: Traits
    variant: Traits


def family(
    *,
    grouping: str = "dense",
    type: str | None = None,
    src_type: str | None = None,
    weights_type: str | None = None,
    kernel: tuple[int, ...] | None = None,
    stride: tuple[int, ...] | None = None,
) -> Traits:
    """The usual traits of a family, in their stored order."""
    return grouping, type, src_type, weights_type, kernel, stride


def variant(
    *,
    layout: str | None = None,
    src_layout: str | None = None,
    weights_layout: str | None = None,
    dst_layout: str | None = None,
    dst_type: str | None = None,
    algorithm: str | None = None,
    dilation: tuple[int, ...] | None = None,
    fpmath: str | None = None,
) -> Traits:
    """The usual traits of a variant, in their stored order."""
    return layout, src_layout, weights_layout, dst_layout, dst_type, algorithm, dilation, fpmath
