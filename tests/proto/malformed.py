"""Hypothesis strategies for messages that are well formed as protobuf and arbitrary otherwise."""

import copy

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from hypothesis import strategies as st

_WORDS = [
    "",
    "any",
    "abx",
    "axb",
    "aBx16b",
    "nhwc",
    "src",
    "dst",
    "weights",
    "relu",
    "add",
    "max",
    "\0",
    "%",
    "x" * 300,
]
_SMALL = st.integers(-2, 9)
_SCALARS = {
    FieldDescriptor.CPPTYPE_INT32: _SMALL | st.sampled_from([-(2**31), 2**31 - 1]),
    FieldDescriptor.CPPTYPE_INT64: _SMALL | st.sampled_from([-(2**63), 2**31 - 1, 2**31, 2**63 - 1]),
    FieldDescriptor.CPPTYPE_DOUBLE: st.floats(),
    FieldDescriptor.CPPTYPE_BOOL: st.booleans(),
    FieldDescriptor.CPPTYPE_ENUM: st.integers(-1, 8),
    FieldDescriptor.CPPTYPE_STRING: st.sampled_from(_WORDS) | st.text(max_size=6),
}


@st.composite
def damaged(draw, messages):
    """One of the valid messages with a few fields changed, at any depth."""
    message = copy.deepcopy(draw(st.sampled_from(messages)))
    for _ in range(draw(st.integers(1, 3))):
        _damage(draw, draw(st.sampled_from(list(_parts(message)))))
    return message


def _parts(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            inner = [value] if isinstance(value, Message) else value.values() if hasattr(value, "values") else value
            for part in inner:
                if isinstance(part, Message):
                    yield from _parts(part)


def _damage(draw, message):
    field = draw(st.sampled_from(list(message.DESCRIPTOR.fields)))
    value = getattr(message, field.name)
    if draw(st.integers(0, 4)) == 0:
        message.ClearField(field.name)
    elif isinstance(value, Message):
        value.SetInParent()
    elif hasattr(value, "values"):
        key, inner = draw(_SCALARS[FieldDescriptor.CPPTYPE_STRING]), field.message_type.fields_by_name["value"]
        if inner.message_type:
            value.get_or_create(key)
        else:
            value[key] = draw(_SCALARS[inner.cpp_type])
    elif field.message_type:
        value.add()
    elif isinstance(value, int | float | str):
        setattr(message, field.name, draw(_SCALARS[field.cpp_type]))
    else:
        value[draw(st.integers(0, len(value))) :] = draw(st.lists(_SCALARS[field.cpp_type], max_size=3))
