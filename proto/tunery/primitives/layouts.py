"""Memory layouts, written as oneDNN tags.

Letters name the logical axes, outermost in memory first: `abcd` is NCHW and `acdb` is NHWC. A capital marks an axis
that is cut into zero-padded blocks, and the blocks follow: `aBcd16b` is [N][ceil(C/16)][H][W][16].
"""

import functools
import math
import re
from dataclasses import dataclass

from tunery.primitives.errors import InvalidProblem, Unsupported

ANY = "any"
PLAIN = "abx"
CHANNELS_LAST = "axb"
CHANNEL_LAYOUTS = (CHANNELS_LAST, PLAIN, "aBx16b", "aBx8b")

_AXES = "abcdefghijkl"
_TAG = re.compile(r"([A-Za-z]{1,12})((?:[1-9]\d{0,3}[a-z]){0,6})")


@dataclass(frozen=True)
class Layout:
    """A parsed tag: the outer axes in memory order, then (axis, size) for each inner block."""

    order: tuple[int, ...]
    blocks: tuple[tuple[int, int], ...] = ()

    @functools.cached_property
    def tag(self) -> str:
        outer = (_AXES[axis].upper() if self.block(axis) > 1 else _AXES[axis] for axis in self.order)
        return "".join(outer) + "".join(f"{size}{_AXES[axis]}" for axis, size in self.blocks)

    def block(self, axis: int) -> int:
        return math.prod(size for blocked, size in self.blocks if blocked == axis) if self.blocks else 1

    def storage_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of the C-contiguous array that holds the tensor, padding included."""
        outer = (-(-shape[axis] // self.block(axis)) for axis in self.order)
        return (*outer, *(size for _, size in self.blocks))

    def strides(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Elements between neighbours on each logical axis; on a blocked axis, between its outer blocks."""
        return _strides(self.order, self.blocks, tuple(shape))


@functools.lru_cache(maxsize=1024)
def _strides(order: tuple[int, ...], blocks: tuple[tuple[int, int], ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    """Planning a kernel asks for the same ones many times."""
    storage = Layout(order, blocks).storage_shape(shape)
    return tuple(math.prod(storage[order.index(axis) + 1 :]) for axis in range(len(shape)))


@functools.lru_cache(maxsize=1024)
def parse_layout(tag: str, rank: int) -> Layout:
    """Reads a tag, also with `x` for the spatial axes or in named letters (`nhwc`, `nChw8c`, `hwio`)."""
    match = _TAG.fullmatch(tag)
    if not match or tag == ANY:
        raise InvalidProblem(f"{tag!r} is not a layout")
    outer, inner = match[1], re.findall(r"(\d+)([a-z])", match[2])
    letters = outer.lower()
    names = _AXES[:rank]
    if "n" in letters or "o" in letters:
        names = ("oi" if "o" in letters else "nc")[:rank] + "dhw"[max(0, 5 - rank) :]
    elif letters == "x":
        letters = names
    elif "x" in letters:
        letters = letters.replace("b", names[1:2]).replace("x", names[2:])
    if len(letters) != rank or sorted(letters) != sorted(names):
        raise InvalidProblem(f"layout {tag!r} does not fit a tensor with {rank} axes")
    blocked = {letter for _, letter in inner}
    if inner and (blocked != {letter.lower() for letter in outer if letter.isupper()} or blocked - set(names)):
        raise InvalidProblem(f"layout {tag!r} must give a block size for exactly its capital letters")
    blocks = tuple((names.index(letter), int(size)) for size, letter in inner if int(size) > 1)
    return Layout(tuple(names.index(letter) for letter in letters), blocks)


def canonical_layout(tag: str, shape: tuple[int, ...]) -> str:
    """One spelling for all tags that put this shape's elements at the same addresses, axes of size one aside."""
    if not isinstance(tag, str):
        raise InvalidProblem(f"{tag!r} is not a layout")
    return tag if tag == ANY else _canonical_layout(tag, tuple([size > 1 for size in shape]))


@functools.lru_cache(maxsize=4096)
def _canonical_layout(tag: str, varies: tuple[bool, ...]) -> str:
    """Sizes do not matter further, so a model that meets a new length in every call still finds its tags here."""
    rank = len(varies)
    layout = parse_layout(tag, rank)
    if layout.blocks:
        return layout.tag

    def significant(candidate: Layout) -> list[int]:
        return [axis for axis in candidate.order if varies[axis]]

    for usual in (parse_layout(PLAIN, rank), parse_layout(CHANNELS_LAST, rank)):
        if significant(usual) == significant(layout):
            return usual.tag
    return Layout((*(axis for axis in range(rank) if not varies[axis]), *significant(layout))).tag


def is_layout(tag: str, wanted: str, shape: tuple[int, ...]) -> bool:
    return canonical_layout(tag, shape) == canonical_layout(wanted, shape)


def channel_layout(name: str, tag: str, shape: tuple[int, ...]) -> str:
    """The canonical tag of an activation that must be `any`, plain, channels-last or blocked by 8 or 16 channels."""
    canonical = canonical_layout(tag, shape)
    if canonical != ANY and not any(is_layout(canonical, usual, shape) for usual in CHANNEL_LAYOUTS):
        raise Unsupported(f"{name} in layout {tag} is not supported; use one of {', '.join(CHANNEL_LAYOUTS)}")
    return canonical


def unblocked_layout(name: str, tag: str, shape: tuple[int, ...]) -> str:
    canonical = canonical_layout(tag, shape)
    if canonical != ANY and parse_layout(canonical, len(shape)).blocks:
        raise Unsupported(f"{name} in the blocked layout {tag} is not supported; use any, or an order of its axes")
    return canonical


def given_layout(op: str, tag: str) -> str:
    """Refuses `any` for an op that follows its producer's layout rather than choosing one."""
    if tag == ANY:
        raise InvalidProblem(f"{op} cannot choose a layout: pass its producer's layout instead of 'any'")
    return tag
