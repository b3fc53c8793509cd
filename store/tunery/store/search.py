"""Finds the problems that a person may mean by a text."""

import re

from sqlalchemy import ColumnElement, and_, or_, select

from tunery.proto.tuning_pb2 import ResultFilter
from tunery.store.tables import entries, problems

_MAX_TERMS = 32
_KEYED_SIZES = re.compile(r"(?:[a-z]{1,2}[0-9]+_?){2,}")  # such as ic64ih56


def matches(search: ResultFilter.Search) -> ColumnElement[bool]:
    """A condition on `problems`."""
    named = select(entries.c.key).where(entries.c.name != "", entries.c.name.icontains(search.text, autoescape=True))
    return or_(problems.c.key.in_(search.keys), problems.c.key.in_(named), _in_descriptor(search.text.lower()))


def _in_descriptor(text: str) -> ColumnElement[bool]:
    descriptor, words, sizes = problems.c.descriptor, [], []
    for word in text.split():
        if _KEYED_SIZES.fullmatch(word):
            sizes += re.findall("[a-z]+[0-9]+", word)
        else:
            words.append(word)
    as_typed = descriptor.icontains(text, autoescape=True)
    if not 1 < len(words + sizes) <= _MAX_TERMS:
        return as_typed
    present = [descriptor.icontains(term, autoescape=True) for term in words + sizes]
    if not sizes:
        return and_(*present)
    # ih56 is not ih560. Patterns are slow, so they come last.
    whole = and_(*(descriptor.regexp_match(f"{size}([^0-9]|$)") for size in sizes))
    return and_(*present, as_typed | whole)
