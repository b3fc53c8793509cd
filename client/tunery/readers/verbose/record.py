"""Cuts a verbose line into its fields, whichever version wrote it and whatever its decimal sign."""

import re
from typing import NamedTuple

_ENGINE = re.compile(r"[cg]pu")
_AUXILIARY = re.compile(r"(?:alg|flags|axis|num):")
_SIZES = re.compile(r"(?:mb|[gbmx])?[0-9*]")
_TIME = re.compile(r"(?>[0-9]{1,12}(?:[.,][0-9]{1,20})?(?:e[-+]?[0-9]{1,2})?)(?![x:][0-9]|[0-9])")
_ENDS_IN_PARAMETER = re.compile(r"(?:alpha:|beta:?|eltwise_\w{1,40}(?::[-0-9.e]{1,20})?:)-?[0-9]{1,20}$")
_FRACTION = re.compile(r"[0-9]+(?:e[-+][0-9]+)?")


class Head(NamedTuple):
    """All that a line says besides the sizes. The lines of many layers have the same."""

    kind: str
    implementation: str
    propagation: str
    descriptors: str
    attributes: str
    auxiliary: str


class Record(NamedTuple):
    head: Head
    sizes: str
    time: str  # in milliseconds, as written


def kind_of(text: str) -> str:
    """`text` is what follows `exec,`."""
    first, _, rest = text.partition(",")
    return rest.partition(",")[0] if _ENGINE.match(first) else first


def split_record(text: str) -> Record | None:
    """`text` is what follows `exec,`, with anything at all after the time. None means that it ends too soon."""
    fields = text.split(",", 100)
    if _ENGINE.match(fields[0]):
        del fields[0]
    if len(fields) < 7:
        return None
    (kind, implementation, propagation, descriptors), rest = fields[:4], fields[4:]
    has_attributes = not _AUXILIARY.match(rest[0]) and bool(rest[0] or not _SIZES.match(rest[1]))  # since 1.1
    attributes = rest.pop(0) if has_attributes else ""
    # The auxiliary field never starts with a digit, so what does is the rest of a number with a decimal comma.
    while attributes and rest and rest[0][:1].isdigit():
        attributes += f".{rest.pop(0)}"
    auxiliary = _mended(rest, fields_after=2)
    sizes = _mended(rest, fields_after=1)
    time = _TIME.match(",".join(rest).lstrip())
    if not time:
        return None
    return Record(Head(kind, implementation, propagation, descriptors, attributes, auxiliary), sizes, time[0])


def _mended(fields: list[str], fields_after: int) -> str:
    """Takes the next field, made whole again if it ends in an alpha or beta with a decimal comma."""
    text = fields.pop(0) if fields else ""
    while len(fields) > fields_after and _ENDS_IN_PARAMETER.search(text[-100:]):
        # A size, then a time with a decimal comma, could be taken for a fraction, a size and a time.
        ambiguous = len(fields) == fields_after + 1 and fields[-2].isdigit() and _FRACTION.fullmatch(fields[-1].strip())
        fraction = _FRACTION.match(fields[0])
        follows = fields[0][fraction.end() :][:1] if fraction else "x"
        if follows not in (" ", ":") and (follows or ambiguous):
            break
        text += f".{fields.pop(0)}"
    return text
