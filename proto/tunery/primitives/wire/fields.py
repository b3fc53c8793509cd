"""Checks of single fields of a message, and the names of enum values."""

import functools
from typing import Any, TypeVar

from google.protobuf.descriptor import EnumDescriptor

from tunery.primitives.errors import Error

MAX_NAME = 200
MAX_TEXT = 2000
MAX_NUMBER = 1e30

N = TypeVar("N", int, float)


class InvalidMessage(Error, ValueError):
    """A message lacks a field, or has one out of range."""


def name(what: str, value: str, *, required: bool = True) -> str:
    if required and not value:
        raise InvalidMessage(f"{what} is missing")
    if len(value) > MAX_NAME or not value.isprintable():
        raise InvalidMessage(f"{what} must be at most {MAX_NAME} printable characters")
    return value


def one_line(text: str, most: int = MAX_TEXT) -> str:
    """Free text, such as a reason for a failure, made fit for a column and a terminal."""
    return "".join(char if char.isprintable() else " " for char in text[:most])


def number(what: str, value: N, least: float = 0, most: float = MAX_NUMBER) -> N:
    if not least <= value <= most:
        raise InvalidMessage(f"{what} must be between {least:g} and {most:g}, not {value}")
    return value


@functools.cache
def enum_name(enum: Any, value: int) -> str:
    """`enum_name(State, STATE_QUEUED)` is "queued"; the unspecified value is ""."""
    descriptor: EnumDescriptor = getattr(enum, "DESCRIPTOR", enum)
    if value not in descriptor.values_by_number:
        raise InvalidMessage(f"{value} is not a {descriptor.name} that this version of tunery knows")
    return str(descriptor.values_by_number[value].name).removeprefix(_prefix(descriptor)).lower() if value else ""


def enum_number(enum: Any, text: str) -> Any:
    """The inverse of `enum_name`."""
    descriptor: EnumDescriptor = getattr(enum, "DESCRIPTOR", enum)
    value = descriptor.values_by_name.get(_prefix(descriptor) + (text or "unspecified").upper())
    if value is None:
        known = ", ".join(enum_name(descriptor, value.number) for value in list(descriptor.values)[1:])
        raise InvalidMessage(f"{text!r} is not one of {known}")
    return value.number


def _prefix(descriptor: EnumDescriptor) -> str:
    return str(descriptor.values_by_number[0].name).removesuffix("UNSPECIFIED")
