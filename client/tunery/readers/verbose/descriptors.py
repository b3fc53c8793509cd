"""The memory descriptors of a verbose line: each tensor's type and layout."""

import re
from typing import NamedTuple

from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.readers.benchdnn.settings import TYPE
from tunery.readers.benchdnn.weights import outer_letters

# src_f32:a:blocked:abcd::f0, or src:f32:... from 3.6. The slot for strides came in 3.3.
_SINCE_1_0 = re.compile(
    rf"(?P<name>\w+?)[_:](?P<type>undef|{TYPE.pattern}):(?P<properties>\w*):(?P<kind>\w+):(?P<tag>[^:]*)"
    r"(?::(?P<strides>[0-9*x]*))?(?::f(?P<flags>[0-9a-f]+).*?)?:*(?:_mask(?P<mask>[0-9]+))?"
)
# fsrc:nchw, or in:f32_nchw in a reorder.
_BEFORE_1_0 = re.compile(r"f(?P<name>\w+):(?P<tag>\w+)|(?P<side>in|out):(?P<type>\w+?)_(?P<typed_tag>\w+)")


class Descriptor(NamedTuple):
    name: str
    type: str  # empty before 1.0
    tag: str
    chosen: bool = False  # oneDNN was free to choose the layout
    obstacle: str = ""  # why the tag alone does not say where the elements are
    mask: str = ""

    @property
    def rank(self) -> int:
        return len(outer_letters(self.tag))

    @property
    def is_blocked(self) -> bool:
        return any(letter.isdigit() for letter in self.tag)

    @property
    def layout(self) -> str:
        if self.obstacle:
            raise Unsupported(f"{self.name} {self.obstacle} is not supported")
        return self.tag


def descriptors(text: str) -> list[Descriptor]:
    """Those of the tensors that are present."""
    found = map(_descriptor, text.split())
    return [descriptor for descriptor in found if "undef" not in (descriptor.type, descriptor.tag)]


def _descriptor(text: str) -> Descriptor:
    if new := _SINCE_1_0.fullmatch(text[:200]):
        obstacle = ""
        if new["kind"] != "blocked":
            obstacle = f"in the {new['kind']} format"
        elif new["strides"] or new["tag"] == "*":
            obstacle = f"with the strides {new['strides'] or '*'}"
        elif (new["flags"] or "").strip("0"):
            obstacle = "with oneDNN's compensation terms"
        return Descriptor(new["name"], new["type"], new["tag"], "a" in new["properties"], obstacle, new["mask"] or "")
    if old := _BEFORE_1_0.fullmatch(text[:200]):
        name = old["name"] or {"in": "src", "out": "dst"}[old["side"]]
        tag = old["tag"] or old["typed_tag"]
        opaque = tag in ("blocked", "any") or "_" in tag
        # Sequences: time, batch and channels.
        tag = {"tnc": "abc", "ntc": "bac"}.get(tag, tag)
        return Descriptor(name, old["type"] or "", tag, obstacle=f"in the format {tag}" if opaque else "")
    raise InvalidProblem(f"cannot read the memory descriptor {text!r}")
