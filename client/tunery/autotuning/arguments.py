"""Makes a call's arguments from the words that describe it, for a worker that has only those."""

import ast
import contextlib
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tunery.autotuning.arrays import Array, usual_tolerance
from tunery.primitives.errors import InvalidProblem
from tunery.workers.devices.memory import free_host_bytes

_ARRAY = re.compile(r"(?P<type>[a-z]\w*)\[(?P<shape>(?:\d+(?:,\d+)*)?)\](?:/(?P<strides>-?\d+(?:,-?\d+)*))?")
_COPIES = 4  # of each array, that tuning may hold at once
_INTEGERS = 100


def arguments_of(words: Sequence[str]) -> dict[str, Any]:
    """Python's literals are themselves, `float32[64,8]` is an array of random values, and the rest is text."""
    random, arguments = np.random.default_rng(0), {}
    for name, _, text in (word.partition("=") for word in words):
        if name in arguments:
            raise InvalidProblem(f"the argument {name} is given twice")
        arguments[name] = _draw(name, found, random) if (found := _ARRAY.fullmatch(text)) else _literal(text)
    return arguments


def _literal(text: str) -> Any:
    with contextlib.suppress(SyntaxError, TypeError, ValueError):
        return ast.literal_eval(text)
    return text


def _draw(name: str, spelled: re.Match[str], random: np.random.Generator) -> Array:
    dtype = np.dtype(np.sctypeDict.get(spelled["type"], object))
    if dtype.kind not in "biu" and not usual_tolerance(dtype):
        raise InvalidProblem(f"{name} cannot be an array of {spelled['type']}; write a type such as float32 or int64")
    shape = [int(extent) for extent in spelled["shape"].split(",") if extent]
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    if spelled["strides"]:
        strides = [int(stride) for stride in spelled["strides"].split(",")]
    if len(strides) != len(shape):
        raise InvalidProblem(f"{name} needs a stride for each of its {len(shape)} axes")
    reaches = [max(extent - 1, 0) * stride for extent, stride in zip(shape, strides, strict=True)]
    span, start = 1 + sum(map(abs, reaches)), -sum(min(reach, 0) for reach in reaches)
    if _COPIES * max(span, math.prod(shape)) * max(dtype.itemsize, 4) > free_host_bytes():
        raise InvalidProblem(f"{name} is too large for the worker's memory")
    if dtype.kind in "biu":
        memory = random.integers(2 if dtype.kind == "b" else _INTEGERS, size=span, dtype=dtype)
    else:
        memory = random.standard_normal(span, np.float32).astype(dtype, copy=False)
    return np.lib.stride_tricks.as_strided(memory[start:], shape, [stride * dtype.itemsize for stride in strides])
