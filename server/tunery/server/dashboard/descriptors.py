"""Reads descriptors that come from a visitor or from the store, and so may neither open files nor take long."""

from tunery import readers
from tunery.primitives.errors import Error


def keys_spelled(text: str) -> list[str]:
    """Of the problems in the text, in any syntax that tunery reads. Empty if it is no whole descriptor."""
    try:
        return [problem.key for problem in readers.parse_alone(text)]
    except Error:
        return []
